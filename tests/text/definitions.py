"""Vocabularies of the `tokenizers` package: those of well-known models, and small ones alike."""

import itertools
import json
from pathlib import Path

import tokenizers
from huggingface_hub import hf_hub_download
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds

WORDS = ["the", "dog", "dog's", "WE'LL", "runs", "running", "Straße", "Häuser", "कुत्ता", "猫が"]
WORDS += ["ΟΔΟΣ", "3.14", "20488", "....", "ﬁne", "(a)", "한국어", "ｶﾞｽ", "İ", "aaaaa", "\n\n", "  "]
SPECIAL = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
LINES = [" ".join(pair) for pair in itertools.product(WORDS, WORDS)]


def word_pieces(normalizer=None, pre_tokenizer=None, **options):
    backend = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
    backend.normalizer = normalizer or normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizer or pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    # The package's trainer breaks ties at random, so the pieces are listed here.
    text = backend.normalizer.normalize_str(" ".join(WORDS))
    parts = {word[start : start + size] for word in text.split() for start, size in _SPANS}
    pieces = [*SPECIAL, *sorted(mark + part for part in parts if part for mark in ("", "##"))]
    ids = {piece: token for token, piece in enumerate(pieces)}
    backend.model = models.WordPiece(ids, unk_token="[UNK]", **options)
    backend.add_special_tokens(SPECIAL)
    return backend


_SPANS = [*((start, 1) for start in range(7)), (0, 3), (1, 2), (3, 4), (0, 5)]


def byte_pairs(pre_tokenizer=None, lacks=""):
    """Its merges cross the borders of words, so a wrong border gives wrong ids."""
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - set(lacks))
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator([*LINES, *(line.replace(" ", "") for line in LINES)], trainer)
    backend.pre_tokenizer = pre_tokenizer or pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return backend


def download(model):
    """The real tokenizer of a model on the Hugging Face Hub, and `tokenizers`' own copy of it."""
    definition = Path(hf_hub_download(model, "tokenizer.json")).read_text(encoding="utf-8")
    backend = tokenizers.Tokenizer.from_str(definition)
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True
    size = backend.get_vocab_size()
    return JsonTokenizer(definition, SpecialIds(size, size, size + 1)), backend


def as_json_tokenizer(backend, **changes):
    return JsonTokenizer(json.dumps(json.loads(backend.to_str()) | changes), SpecialIds())
