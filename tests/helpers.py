"""Small models for the tests."""

import io
import sys

import numpy as np
from keras import ops

import kseq
from kseq.cli.main import run
from kseq.networks import BertEncoder, TransformerDecoder, TransformerEncoder
from kseq.tasks.seq2seq.data.passes import passes_of
from kseq.testing.number_words import number_words

LIMITS = {"max_source_length": 16, "max_target_length": 16}


def numbers_tokenizer():
    sources, targets = number_words(50)
    return kseq.Tokenizer.learn(sources + targets, "word")


def small_model(units=16, dropout=0.0, **options):
    tokenizer = numbers_tokenizer()
    return kseq.Seq2Seq(
        TransformerEncoder(units, 1, 2, dropout=dropout),
        TransformerDecoder(tokenizer.vocabulary_size, units, 1, 2, dropout=dropout),
        tokenizer,
        tokenizer,
        **{**LIMITS, **options},
    )


def run_command(line, monkeypatch, capsys, stdin=b""):
    """The status, the output and the messages of `kseq`."""
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
    return run(line.split()), *capsys.readouterr()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def randomise(layer):
    """Biases start at zero and scales at one, which would hide their misuse."""
    weights = layer.get_weights()
    layer.set_weights([0.4 * normal(*one.shape, seed=seed) for seed, one in enumerate(weights)])


def assert_close(actual, expected, atol=1e-5):
    np.testing.assert_allclose(
        ops.convert_to_numpy(actual), ops.convert_to_numpy(expected), rtol=1e-4, atol=atol
    )


def sentence_ids(codec, sources):
    """The ids of each sentence of each source."""
    return [passes_of(codec).sentence_ids(source, 1) for source in sources]


def small_embedder(units=16, max_length=15, tokenizer=None, pooling="mean"):
    """A random BERT on the number words, in place of a checkpoint."""
    tokenizer = tokenizer or numbers_tokenizer()
    ids = {"start_id": tokenizer.special_ids.start, "end_id": tokenizer.special_ids.end}
    settings = {"max_length": max_length, "dropout": 0.0, "pooling": pooling, **ids}
    size = tokenizer.vocabulary_size
    encoder = BertEncoder(size, units, 1, 2, 2 * units, **settings)
    model = kseq.Embedder(encoder, tokenizer)
    model.ensure_built()
    return model
