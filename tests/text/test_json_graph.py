"""The graphs of WordPiece and byte-level BPE, against the packages `tokenizers` and `tiktoken`."""

import json
import random
import unicodedata

import numpy as np
import pytest
from tokenizers import Tokenizer as Backend
from tokenizers import normalizers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split

from kseq.data.inputs import tidy_text
from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.export.json_graph import encoder_graph
from kseq.export.text import add_detokenize, add_tokenize
from kseq.export.token_graph import tokenizer_graph
from kseq.tasks.seq2seq.export.plan import add_source_tokenizer
from kseq.text.vectors import last_index
from tests.text.definitions import WORDS, as_json_tokenizer, byte_pairs, download, word_pieces
from tests.text.graphs import NO_PLAN, TextFile, as_codec, as_vector, random_texts

LIMIT = 256
DEFINITIONS = {
    "uncased": lambda: word_pieces(max_input_chars_per_word=7),
    "cased": lambda: word_pieces(normalizers.BertNormalizer(lowercase=False)),
    "gpt2": byte_pairs,
    "prefix_space": lambda: byte_pairs(ByteLevel(add_prefix_space=True)),
    "smol": lambda: byte_pairs(
        Sequence([Digits(True), ByteLevel(add_prefix_space=False)]), lacks="Āx"
    ),
    "literal": lambda: byte_pairs(
        Sequence([Split("'s", "isolated"), ByteLevel(add_prefix_space=True, use_regex=False)])
    ),
}
PARTS = [
    *"'  \n\r\t\x1c\x85\u2003aSſx1٣.#猫\u0301",
    "'s",
    "'ll",
    "'RE",
    "dog",
    "[SEP]",
    "##",
    "2048",
]


def hard_texts(count):
    """Mixtures of scripts, and of the characters that decide where words end."""
    choose = random.Random(0)
    borders = ["".join(choose.choices(PARTS, k=choose.randint(0, 9))) for _ in range(count)]
    texts = [*random_texts(count, WORDS), *borders, *("a" * size for size in (7, 8, 100, 101))]
    return [unicodedata.normalize("NFC", text) for text in texts]


def ids_of(backend, text):
    backend.encode_special_tokens = True
    return backend.encode(text, add_special_tokens=False).ids


def assert_file_agrees(folder, pairs, count):
    """Converts each tokenizer of `pairs`, and compares the file with the backend beside it."""
    plans = {}
    for name, (tokenizer, _) in pairs.items():
        plan = add_detokenize(NO_PLAN, tokenizer, LIMIT, tokenizer.vocabulary_size)
        plans[name] = add_source_tokenizer(plan, as_codec(tokenizer, LIMIT))
    file = TextFile(folder, **plans)
    for name, (tokenizer, backend) in pairs.items():
        for text in hard_texts(count):
            tidy = tidy_text(text, "source")
            ids = [*ids_of(backend, tidy), tokenizer.special_ids.end] if tidy else []
            assert file.tokenize(name, text) == ids, (name, ascii(text))
            assert file.detokenize(name, ids).decode(errors="replace") == tokenizer.decode(ids)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_ids_are_those_of_tokenizers(name):
    backend = DEFINITIONS[name]()
    graph = encoder_graph(as_json_tokenizer(backend))
    for text in hard_texts(200):
        assert graph(as_vector(text))[:-1].tolist() == ids_of(backend, text), ascii(text)


def test_a_file_gives_the_ids_of_tokenizers(tmp_path):
    backends = {name: DEFINITIONS[name]() for name in ("uncased", "smol")}
    pairs = {name: (as_json_tokenizer(backend), backend) for name, backend in backends.items()}
    assert_file_agrees(tmp_path, pairs, 200)


def normalizing(form):
    """A vocabulary whose ids show every byte of the normalised text."""
    backend = byte_pairs()
    backend.normalizer = getattr(normalizers, form)()
    marks = [*"aeſﬁ´ｶﾞㄱㅏㄳ가각\u11a8\u0301\u0307\u0323\u0302\u031b\u0334\u0f77\u0b47\u0b3e\u1dfa"]
    choose = random.Random(0)
    texts = ("".join(choose.choices(marks, k=choose.randint(1, 6))) for _ in range(300))
    return backend, [unicodedata.normalize("NFC", text) for text in texts]


@pytest.mark.parametrize("form", ["NFD", "NFKC"])
def test_marks_are_sorted_and_composed_as_tokenizers_does_it(form):
    backend, texts = normalizing(form)
    graph = encoder_graph(as_json_tokenizer(backend))
    for text in texts:
        assert graph(as_vector(text))[:-1].tolist() == ids_of(backend, text), ascii(text)


def ranked_byte_pairs():
    """Whisper's kind. No merges lead to its last two pieces, but each may be a whole word."""
    learnt = as_json_tokenizer(byte_pairs()).spellings()
    longer = [piece for piece in learnt if len(piece) > 1]
    return BytePairTokenizer([*(bytes([byte]) for byte in range(256)), *longer, b" xyz", b"xxx"])


def test_ids_are_those_of_tiktoken():
    tokenizer = ranked_byte_pairs()
    graph = encoder_graph(tokenizer)
    for text in [*hard_texts(200), "xxx xyz xyz xyzx xxx.xxx"]:
        assert graph(as_vector(text))[:-1].tolist() == tokenizer.encode(text), ascii(text)


@pytest.mark.parametrize(
    ("define", "key", "change"),
    [
        (word_pieces, "normalizer", {"type": "Strip", "strip_left": True, "strip_right": True}),
        (word_pieces, "normalizer", {"type": "Replace", "pattern": {"Regex": "a+"}, "content": ""}),
        (word_pieces, "pre_tokenizer", {"type": "Whitespace"}),
        (word_pieces, "pre_tokenizer", {"type": "Digits", "individual_digits": False}),
        (byte_pairs, "pre_tokenizer", {"type": "WhitespaceSplit"}),
        (byte_pairs, "model", {"dropout": 0.1}),
        (byte_pairs, "model", {"ignore_merges": True}),
        (DEFINITIONS["smol"], "model", {"unk_token": "[UNK]"}),
    ],
)
def test_a_definition_that_is_not_reproduced_gets_no_graph(define, key, change):
    backend = define()
    part = json.loads(backend.to_str())[key] | change
    assert tokenizer_graph(as_json_tokenizer(backend, **{key: part})) is None


def test_a_vocabulary_with_added_words_gets_no_graph():
    backend = word_pieces()
    backend.add_tokens(["hot dog"])
    assert tokenizer_graph(as_json_tokenizer(backend)) is None


@pytest.mark.slow
def test_a_file_sorts_marks_and_finds_whole_words(tmp_path):
    backend, texts = normalizing("NFKC")
    tokenizers = {"marks": as_json_tokenizer(backend), "whisper": ranked_byte_pairs()}

    def plan(encode):
        def graph(text):
            ids = encode(text)
            return {"tokens": ids}, last_index(ids)

        return add_tokenize(NO_PLAN, graph, LIMIT, [], None)

    file = TextFile(tmp_path, **{name: plan(encoder_graph(t)) for name, t in tokenizers.items()})
    for text in [*texts, *hard_texts(200), "xxx xyz xyz xyzx xxx.xxx"]:
        for name, tokenizer in tokenizers.items():
            assert file.tokenize(name, text) == tokenizer.encode(text), (name, ascii(text))


@pytest.mark.slow
def test_a_file_runs_the_tokenizers_of_keras_nlp(tmp_path):
    from keras_nlp import tokenizers as theirs

    def in_order(ids):
        return sorted(ids, key=ids.get)

    pieces, model = in_order(word_pieces().get_vocab()), json.loads(byte_pairs().to_str())["model"]
    merges = [" ".join(pair) for pair in model["merges"]]
    originals = {
        "plain": theirs.WordPieceTokenizer(pieces),
        "folded": theirs.WordPieceTokenizer(pieces, lowercase=True, strip_accents=True),
        "pairs": theirs.BytePairTokenizer(model["vocab"], merges),
        "shuffled": theirs.BytePairTokenizer(
            model["vocab"],
            np.random.default_rng(0).permutation(merges).tolist(),
            add_prefix_space=True,
        ),
    }
    converted = {name: as_tokenizer(original) for name, original in originals.items()}
    pairs = {name: (t, Backend.from_str(t.model.decode())) for name, t in converted.items()}
    assert_file_agrees(tmp_path, pairs, 500)


@pytest.mark.slow
def test_a_file_runs_the_tokenizers_of_real_models(tmp_path):
    models = {
        "bert": "sentence-transformers/all-MiniLM-L6-v2",
        "roberta": "FacebookAI/roberta-base",
        "smol": "HuggingFaceTB/SmolLM2-135M-Instruct",
    }
    assert_file_agrees(tmp_path, {name: download(model) for name, model in models.items()}, 1000)
