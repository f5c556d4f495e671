"""The graphs run in LiteRT, against SentencePiece and Python's own handling of text."""

import io
import itertools
import unicodedata

import numpy as np
import pytest
import sentencepiece

from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer
from kseq.export.text import add_detokenize
from kseq.export.token_graph import tokenizer_graph
from kseq.tasks.labels.data.readers import WordReader
from kseq.tasks.labels.export import add_reader_tokenizer
from kseq.tasks.parse.data.trees import ESCAPES, escaped
from kseq.tasks.seq2seq.export.plan import add_source_tokenizer
from tests.text.graphs import LIMIT, NO_PLAN, TextFile, as_codec, as_vector, random_texts

pytestmark = pytest.mark.slow

WORDS = ["the", "dog", "dogs", "runs", "running", "Straße", "Häuser", "कुत्ता", "दौड़ता", "猫が"]
WORDS += ["ΟΔΟΣ", "3.14", "...", "ﬁne", "(a)", "x", "Donaudampfschifffahrt"]
LINES = [
    " ".join(words) for words in itertools.islice(itertools.permutations(WORDS, 3), 0, None, 7)
]
PREFIXES = ["to German:", "Übersetze:", ">>deu<<", ">>fra<<"]


def foreign_model(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES),
        model_writer=model,
        vocab_size=400,
        hard_vocab_limit=False,
        minloglevel=2,
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, **options},
    )
    return model.getvalue()


@pytest.fixture(scope="module")
def codecs():
    own = {
        kind: as_codec(Tokenizer.learn(LINES, kind)) for kind in ("subword", "word", "character")
    }
    ids, model = SpecialIds(0, 0, 1), foreign_model(user_defined_symbols=["<0x41>", "og"])
    pieces = PretrainedTokenizer(model, ids).vocabulary()
    # Marian's: other numbers, language codes, a piece missing, and two of the other language.
    listed = [*pieces[:3], *PREFIXES[2:], "Σ", "ΣΣ", *pieces[:3:-1]]
    marian = as_codec(PretrainedTokenizer(model, ids, listed), translation_prefixes=PREFIXES[2:])
    prefixes = {"source_prefix": "say  it", "translation_prefixes": PREFIXES[:2]}
    t5 = as_codec(PretrainedTokenizer(foreign_model(byte_fallback=True), ids), **prefixes)
    merging = foreign_model(model_type="bpe", byte_fallback=True, user_defined_symbols=["og"])
    llama = as_codec(PretrainedTokenizer(merging, ids))
    return {**own, "marian": marian, "t5": t5, "llama": llama}


READER = WordReader.learn([*LINES[::9], "-LRB-a-RRB- -LRB-a-RRB-"])
BYTE_PAIRS = BytePairTokenizer([bytes([byte]) for byte in range(256)] + [b" the", b"\xe7\x8c"])


@pytest.fixture(scope="module")
def file(codecs, tmp_path_factory):
    plans = {name: add_source_tokenizer(NO_PLAN, codec) for name, codec in codecs.items()}
    for name in ("subword", "character", "marian", "t5"):
        tokenizer = codecs[name].source_tokenizer
        plans[name] = add_detokenize(plans[name], tokenizer, LIMIT, tokenizer.vocabulary_size + 2)
    plans["prompt"] = add_source_tokenizer(NO_PLAN, codecs["word"], prompts=True)
    plans["tree"] = add_reader_tokenizer(NO_PLAN, READER, ESCAPES)
    plans["whisper"] = add_detokenize(NO_PLAN, BYTE_PAIRS, LIMIT, 300)
    return TextFile(tmp_path_factory.mktemp("text"), **plans)


@pytest.mark.parametrize("name", ["subword", "word", "character", "marian", "t5", "llama"])
def test_tokens_are_those_of_sentencepiece(file, codecs, name):
    texts = random_texts(400, [*WORDS, *PREFIXES, "say it"])
    texts += [f"{prefix}{rest}" for prefix in PREFIXES for rest in ("", "dog", "  the dog")]
    for text in [*texts, *LINES[:20], "say it  the dog", "Say it dog", "say it"]:
        assert file.tokenize(name, text) == codecs[name].encode_source(text), ascii(text)


def test_a_prompt_has_single_spaces_and_may_be_blank(file, codecs):
    for text in random_texts(100, WORDS):
        expected = codecs["word"].encode_source(" ".join(text.split()))
        assert file.tokenize("prompt", text) == (expected or [2]), ascii(text)


def test_words_are_those_of_the_reader_and_their_spans_hold_them(file):
    for text in random_texts(300, WORDS):
        assert file.tokenize("tree", text) == READER.encode(escaped(text), 1).tolist(), ascii(text)
        spelt = unicodedata.normalize("NFC", text).encode()
        found = file.run("tree_tokenize", spelt)
        words = [spelt[start:end].decode() for start, end in found["spans"][: found["length"]]]
        assert words == spelt.decode().split()


@pytest.mark.parametrize("name", ["subword", "character", "marian", "t5"])
def test_text_is_that_of_sentencepiece(file, codecs, name):
    tokenizer = codecs[name].source_tokenizer
    for text in random_texts(150, WORDS):
        ids = [0, *tokenizer.encode(text)[: LIMIT - 3], tokenizer.special_ids.end]
        if "\ufffd" not in (expected := tokenizer.decode(ids)):
            # A network may have more ids than its tokenizer.
            assert file.detokenize(name, [*ids, tokenizer.vocabulary_size]) == expected.encode()


def test_a_character_may_span_byte_pairs(file):
    assert file.detokenize("whisper", [299, 256, 32, 257, 0xAB, 10]).decode() == "the 猫"
    assert file.detokenize("whisper", [0xFE, 257]) == b"\xfe\xe7\x8c"


def test_bytes_are_refused_exactly_if_python_refuses_them(file):
    edges = [0, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC1, 0xC2, 0xDF, 0xE0, 0xE1]
    edges += [0xED, 0xEF, 0xF0, 0xF1, 0xF4, 0xF5, 0xFE, 0xFF]
    tails = [(), (0x80,), (0x80, 0xBF), (0x80, 0x80, 0x80), (0x41,)]
    for first, second, tail in itertools.product(edges, edges, tails):
        given = bytes([first, second, *tail])
        is_valid = given.decode(errors="ignore").encode() == given
        found = file.run("character_tokenize", given)
        assert found["status"] == (0 if is_valid else 3), given
        assert is_valid or found["length"] == 0


@pytest.mark.parametrize("name", ["subword", "t5", "tree"])
def test_a_hosts_mistakes_set_the_status(file, name):
    room = 16 * (READER.max_length if name == "tree" else LIMIT)
    for values, length, status in [
        (b"dog", -1, 1),
        (b"dog", room + 1, 1),
        (b"dog", 2**31 - 1, 1),
        ([100, 256], None, 3),
        ([-(2**31), 2**31 - 1], None, 3),
        (b"x " * (room // 2), None, 4),
        (b"", None, 0),
    ]:
        found = file.run(f"{name}_tokenize", values, length)
        assert (found["status"], found["length"]) == (status, 0)
    assert file.tokenize(name, "the dog")


def test_a_language_code_that_the_model_lacks_sets_the_status(file):
    texts = [b">>ger<< dog", b">>deu<< dog", b">> dog <<", b"dog >>ger<<"]
    assert [file.run("marian_tokenize", text)["status"] for text in texts] == [2, 0, 0, 0]


def test_the_limit_counts_the_end_id(file):
    assert len(file.tokenize("character", "x" * (LIMIT - 1))) == LIMIT
    assert file.tokenize("character", "x" * LIMIT) is None


def test_bad_ids_set_the_status(file):
    for ids, length, status in [([5], -1, 1), ([5], LIMIT + 1, 1), ([300], 1, 2), ([-1], 1, 2)]:
        found = file.run("whisper_detokenize", ids, length)
        assert (found["status"], found["length"]) == (status, 0)
    assert file.detokenize("whisper", np.full(LIMIT, 256)) == (b" the" * LIMIT)[1:]


@pytest.mark.parametrize("model_type", ["unigram", "bpe", "char", "word"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"user_defined_symbols": ["og", "</s>x"], "add_dummy_prefix": False},
        {"normalization_rule_name": "identity", "character_coverage": 0.98},
        {"byte_fallback": True, "remove_extra_whitespaces": False, "split_by_whitespace": False},
        {"treat_whitespace_as_suffix": True},
    ],
)
def test_each_algorithm_and_option_of_sentencepiece(model_type, options):
    model = foreign_model(model_type=model_type, **options)
    codec = as_codec(PretrainedTokenizer(model, SpecialIds(0, 0, 1)), limit=1000)
    graph = tokenizer_graph(codec.source_tokenizer)
    if model_type == "word" and options.keys() & {"byte_fallback", "treat_whitespace_as_suffix"}:
        assert graph is None
        return
    for text in [*random_texts(200, WORDS), *LINES[:20]]:
        outputs, length = graph(as_vector(text))
        assert outputs["tokens"][:length].tolist() == codec.encode_source(text), ascii(text)
