import random

import pytest

from kseq import Tokenizer
from kseq.data.tokenizers.tokenizer import KINDS, infer_tokenizer_kind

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
