"""Made-up texts with names in them, and tiny encoders that can read them."""

import numpy as np
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

import kseq
from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.keras_nlp import find_special_ids
from kseq.networks import BertEncoder

NAMES = {"PER": ["Ann", "Bo Smith", "Zoë", "王明"], "LOC": ["Oslo", "New York", "北京"]}
FRAMES = [
    "{PER}, meet me in {LOC}.",
    "我和{PER}去{LOC}了",
    "🙂 {LOC} (with {PER})",
    "no one is here",
]
ODD_TEXTS = [
    "  Zoe\u0308,  meet\u00a0me in New York!!",
    "👨‍👩‍👧 Ann 🇳🇴 \u0301 \u200e ☃ a b A",
    "ฉันรักกรุงเทพ می\u200cخواهم 서울에서 <s> [SEP] ▁ ##a",
    "\u200e",
    "",
]


def named_texts(count, seed=0):
    random, texts, spans = np.random.default_rng(seed), [], []
    for frame in random.choice(FRAMES, count).tolist():
        names = {label: str(random.choice(names)) for label, names in NAMES.items()}
        texts.append(text := frame.format(**names))
        found = sorted((text.find(name), len(name), label) for label, name in names.items())
        spans.append([(start, start + size, label) for start, size, label in found if start >= 0])
    return texts, spans


def as_tuples(rows):
    return [[(span.start, span.end, span.label) for span in row] for row in rows]


def trained_tokenizer(kind, size=300):
    """A tokenizer of the package `tokenizers`, as BERT, RoBERTa or XLM-R has it."""
    special = {"special_tokens": ["<s>", "<pad>", "</s>", "<unk>"], "vocab_size": size}
    if kind == "pieces":
        backend = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
        backend.normalizer = normalizers.BertNormalizer()
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.WordPiece()
        special["special_tokens"] = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
        trainer = trainers.WordPieceTrainer(**special | {"vocab_size": 80})
    elif kind == "bytes":
        backend = tokenizers.Tokenizer(models.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(initial_alphabet=alphabet, **special)
    else:
        backend = tokenizers.Tokenizer(models.Unigram())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **special)
    backend.train_from_iterator(named_texts(40)[0], trainer)
    return backend


def json_tokenizer(kind, size=300):
    backend = trained_tokenizer(kind, size)
    return JsonTokenizer(backend.to_str(), find_special_ids(backend.get_vocab()))


def small_encoder(tokenizer):
    ids = tokenizer.special_ids
    settings = {"max_length": 160, "start_id": ids.start, "end_id": ids.end, "dropout": 0.0}
    return BertEncoder(tokenizer.vocabulary_size, 32, 1, 2, 32, **settings)


def small_embedder(kind="bytes"):
    tokenizer = json_tokenizer(kind)
    return kseq.Embedder(small_encoder(tokenizer), tokenizer)
