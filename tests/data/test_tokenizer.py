import random

import pytest
from tokenizers import processors

from kseq import Tokenizer
from kseq.data.tokenizers.tokenizer import KINDS, infer_tokenizer_kind
from tests.text.definitions import as_json_tokenizer, byte_pairs, word_pieces

CORPUS = ["a dog runs", "a cat runs", "कुत्ता दौड़ता है", "x <s> </s> <unk> <pad> <0x41>"] * 3
PARTS = [
    *"ab  \t\0\n▁猫😀\u200c\u200d\ufffd\u2047\u00a0ﬁé",
    *[
        "e\u0301",
        "कुत्ता",
        "क्\u200cष",
        "👩‍👩‍👧",
        "dog",
        " a",
        "<s>",
        "</s>",
        "<unk>",
        "<pad>",
        "<0x41>",
    ],
]


@pytest.mark.parametrize("kind", KINDS)
def test_any_text_comes_back_exactly_and_never_as_a_special_id(kind):
    tokenizer = Tokenizer.from_config(Tokenizer.learn(CORPUS, kind).get_config())
    choose = random.Random(0)
    for _ in range(2000):
        text = "".join(choose.choices(PARTS, k=choose.randint(0, 6)))
        ids = tokenizer.encode(text)
        assert tokenizer.decode(ids) == text
        assert min(ids, default=4) >= 4


def test_each_kind_cuts_where_its_name_says():
    words, characters = (Tokenizer.learn(CORPUS, kind) for kind in ("word", "character"))
    assert words.pieces(words.encode("dog कुत्ता")) == ["▁dog", "▁कुत्ता"]
    assert characters.pieces(characters.encode("a dog")) == list("a▁dog")


def test_a_space_that_training_never_saw_comes_back():
    tokenizer = Tokenizer.learn(["dog", "cat"], "character")
    assert tokenizer.decode(tokenizer.encode(" dog cat")) == " dog cat"


def test_more_characters_than_slots_enlarge_the_vocabulary():
    characters = "".join(map(chr, range(0x4E00, 0x4E00 + 9000)))
    lines = [characters[start : start + 30] for start in range(0, 9000, 30)]
    tokenizer = Tokenizer.learn(lines, infer_tokenizer_kind(lines), vocabulary_size=1000)
    assert all(tokenizer.decode(tokenizer.encode(line)) == line for line in lines)
    assert len(tokenizer.encode(lines[0])) <= 31


def test_learning_is_repeatable():
    assert Tokenizer.learn(CORPUS) == Tokenizer.learn(CORPUS)


def test_the_kind_follows_the_text():
    assert infer_tokenizer_kind(["dog", "cat", "horse"]) == "character"
    assert infer_tokenizer_kind(["D AO G", "K AE T"] * 50) == "word"
    assert infer_tokenizer_kind(CORPUS) == "subword"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((["", " "],), "no text"), ((CORPUS, "bpe"), "kind"), ((CORPUS, "word", 100), "260")],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Tokenizer.learn(*arguments)


@pytest.mark.parametrize("define", [word_pieces, byte_pairs])
def test_spellings_join_into_the_text_that_tokenizers_decodes(define):
    backend, choose = define(), random.Random(0)
    tokenizer = as_json_tokenizer(backend)
    spellings = tokenizer.spellings()
    for _ in range(500):
        ids = [*tokenizer.encode("the"), *choose.choices(range(len(spellings)), k=6)]
        joined = b"".join(spellings[token] for token in ids).decode(errors="replace").strip()
        assert joined == tokenizer.decode(ids) == backend.decode(ids).strip()


def test_a_text_that_starts_inside_a_word_shows_no_mark():
    backend = word_pieces()
    assert as_json_tokenizer(backend).decode([backend.token_to_id("##dog")]) == "dog"


def test_a_definition_adds_no_special_tokens_and_cuts_nothing():
    backend = word_pieces()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    backend.enable_padding(length=9)
    backend.enable_truncation(3)
    tokenizer = as_json_tokenizer(backend)
    assert tokenizer.pieces(tokenizer.encode("the dog the dog")) == ["the", "dog"] * 2
    assert 2 not in tokenizer.encode("[SEP]")


def test_a_decoder_without_spellings_is_refused():
    with pytest.raises(ValueError, match="WordPiece or ByteLevel decoder"):
        as_json_tokenizer(word_pieces(), decoder={"type": "Fuse"})
