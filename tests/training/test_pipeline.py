"""The tokenizers in a graph, and keras-nlp's, against the device's."""

import io
import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

import kseq
from kseq.data import as_tokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.testing.fresh import in_fresh_process
from kseq.testing.number_words import number_words
from kseq.training import PairEncoder

LINES = list(itertools.chain(*number_words(200)))
PARTS = [
    "one",
    "fünf",
    "fu\u0308nf",
    " ",
    "  ",
    "\t",
    "\xa0",
    "\u2003",
    "▁",
    "猫",
    "</s>",
    "x",
    ".",
]
PARTS += ["To French:", "to German: ", ">>fra<<", "\x1c", "ß", "Zwei"]


def texts(count, seed):
    chance = random.Random(seed)
    return ["".join(chance.choices(PARTS, k=chance.randint(0, 7))) for _ in range(count)]


def stock_sentencepiece():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES), model_writer=model, vocab_size=26, minloglevel=2
    )
    return model.getvalue()


def tokenizer_of(kind):
    if kind == "imported":
        return PretrainedTokenizer(stock_sentencepiece(), SpecialIds(1, 1, 2))
    if kind == "renumbered":
        own = tokenizer_of("imported")
        pieces = [*own.vocabulary()[::-1], ">>fra<<", "x"]
        return PretrainedTokenizer(own.model, SpecialIds(24, 24, 23), pieces)
    return Tokenizer.learn(LINES, kind)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["subword", "word", "character", "imported", "renumbered"])
@pytest.mark.parametrize("prefix", ["", "to German:"])
def test_the_graph_gives_the_ids_of_the_device(kind, prefix):
    tokenizer, sources, targets = tokenizer_of(kind), texts(500, 0), texts(500, 1)
    sides = {"tokenizer": tokenizer, "vocabulary_size": 999}
    codec = Codec(
        **{f"{side}_{name}": one for side in ("source", "target") for name, one in sides.items()},
        special_ids=tokenizer.special_ids,
        max_source_length=999,
        max_target_length=999,
        source_prefix=prefix,
        translation_prefixes=["to French:"] if prefix else [],
    )
    pairs = tf.data.Dataset.from_tensor_slices((sources, targets))
    encoder = PairEncoder(SimpleNamespace(codec=codec))
    ((source_ids, target_ids),) = pairs.batch(500).map(encoder)
    assert source_ids.to_list() == [codec._encode("source", one, 1) for one in sources]
    assert target_ids.to_list() == [codec._encode("target", one, 1) for one in targets]
    single = [ids.tolist() for ids, _ in pairs.take(5).map(encoder).as_numpy_iterator()]
    assert single == source_ids.to_list()[:5]


def test_a_model_takes_the_pipelines_ids_as_it_takes_the_text(numbers_model):
    data = number_words(40, seed=3)
    pairs = tf.data.Dataset.from_tensor_slices(data).batch(16).map(PairEncoder(numbers_model))
    loss = numbers_model.evaluate(*data, verbose=0)
    assert numbers_model.evaluate(pairs, verbose=0) == pytest.approx(loss, rel=1e-5)


def keras_nlp_tokenizer(kind):
    from keras_nlp import tokenizers as theirs

    if kind == "sentencepiece":
        return theirs.SentencePieceTokenizer(stock_sentencepiece(), add_bos=True)
    if kind == "wordpiece":
        letters = sorted(set("".join(LINES)) - {" "} | set("su."))
        pieces = ["[PAD]", "[UNK]", "one", "zwei", *letters, *(f"##{one}" for one in letters)]
        return theirs.WordPieceTokenizer(pieces, lowercase=True, strip_accents=True)
    from tokenizers.pre_tokenizers import ByteLevel

    pieces = [*sorted(ByteLevel.alphabet()), "ei", "Ġf", "ne", "<|endoftext|>"]
    ids = {piece: token for token, piece in enumerate(pieces)}
    return theirs.BytePairTokenizer(ids, ["e i", "Ġ f", "n e"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sentencepiece", "wordpiece", "byte pair"])
def test_a_keras_nlp_tokenizer_keeps_its_ids_in_a_saved_model(kind, tmp_path):
    theirs, lines = keras_nlp_tokenizer(kind), [one for one in texts(200, 2) if one.strip()]
    kseq.Seq2Seq.for_data(*number_words(20), "gru", tokenizer=theirs).save(tmp_path / "m.keras")
    ours = kseq.load_model(tmp_path / "m.keras").codec.target_tokenizer
    if kind == "wordpiece":  # A known difference: kseq folds before it splits, and so splits here.
        lines = [one for one in lines if not {"\u2003", "\xa0"} & set(one)]
    skipped = kind == "sentencepiece"
    assert [ours.encode(one) for one in lines] == [
        np.asarray(theirs(one)).tolist()[skipped:] for one in lines
    ]
    assert ours.decode(ours.encode("one zwei drei")) == "one zwei drei"
    assert not set(vars(ours.special_ids).values()) & set(ours.encode("[PAD] </s> <|endoftext|> !"))


@pytest.mark.exhaustive
def test_a_keras_nlp_tokenizer_runs_on_a_device_without_keras(tmp_path):
    sources, targets = number_words(300)
    model = kseq.Seq2Seq.for_data(
        sources, targets, "gru", tokenizer=keras_nlp_tokenizer("byte pair")
    )
    model.fit(sources, targets, steps=60, batch_size=32, verbose=0)
    kseq.export.to_tflite(model, tmp_path / "m.tflite", "none")
    code = "import kseq; result = kseq.runtime.load(path).predict(['one', 'two'], strict=False)"
    found = in_fresh_process(code, ["keras", "tensorflow"], path=tmp_path / "m.tflite")
    assert found == model.predict(["one", "two"], strict=False)


@pytest.mark.slow
def test_a_tokenizer_with_rules_of_its_own_is_refused():
    from keras_nlp import tokenizers as theirs

    class Shifted(theirs.SentencePieceTokenizer):
        def tokenize(self, inputs):
            return np.asarray(super().tokenize(inputs)) + 1

    with pytest.raises(ValueError, match="rules of its own"):
        as_tokenizer(Shifted(stock_sentencepiece()))
    with pytest.raises(ValueError, match="Expected a kseq"):
        as_tokenizer(theirs.ByteTokenizer())
