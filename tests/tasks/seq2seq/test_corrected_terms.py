"""A translator's corrections teach it terms, which reach new sentences and harm no others."""

from dataclasses import replace

import numpy as np
import pytest

import kseq
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.search import Ban, OneOf
from kseq.tasks.seq2seq.data.steps.corrected_terms import with_corrected_terms, with_own_prefix
from kseq.tasks.seq2seq.model.term_finding import find_terms
from kseq.tasks.seq2seq.model.word_dependence import (
    Dependence,
    Word,
    compare_with_first,
    measure_dependence,
    split_words,
)
from tests.helpers import assert_close
from tests.stored.files import NEWEST, load_keras_file
from tests.tasks.seq2seq.toy_translator import CODEC, backwards, translate

# A made-up model, which translates word by word. Each entry has a rarity and the translations.
LEXICON = {
    "a": (1, "ein"),
    "and": (1, "und"),
    "sees": (6, "sieht"),
    "dog": (6, "Hund"),
    "ski": (8, "Ski"),
    "bench": (8, "Bank"),
    "deep": (6, "tief"),
}
RARITIES = {word: rarity for ours, (rarity, theirs) in LEXICON.items() for word in (ours, theirs)}


def words_of(text):
    return [
        Word(word, range(n, n + 1), RARITIES.get(word, 13), not word.isdigit())
        for n, word in enumerate(text.split())
    ]


def terms_of(source, target):
    known = [LEXICON.get(word, (0, None))[1] for word in source.split()]

    def dependence(output):
        words = output.split()
        gains = np.array([[6.0 * word.startswith(one or "?") for word in words] for one in known])
        surprises = np.array([0.1 if word in known else 12 for word in words])
        return Dependence(words_of(output), surprises, gains, np.full_like(gains, 0.1))

    own = " ".join(word or "Xyz" for word in known)
    return find_terms(words_of(source), lambda: dependence(target), lambda: dependence(own))


@pytest.mark.parametrize(
    ("source", "target", "terms"),
    [
        ("a dog sees a stork", "ein Hund sieht ein Storch", {"stork": "Storch"}),
        ("a dog sees a stork", "ein Storch sieht ein Hund", {"stork": "Storch"}),
        (
            "a stork and a badger",
            "ein Storch und ein Dachs",
            {"stork": "Storch", "badger": "Dachs"},
        ),
        ("Storks and a dog", "Störche und ein Hund", {"storks": "Störche"}),
        ("Grumpy dog", "Mürrisch Hund", {"grumpy": "Mürrisch"}),
        ("Grumpy and a", "Mürrisch und ein", {"grumpy": "mürrisch"}),
        ("Bill sees a dog", "Bill sieht ein Hund", {"Bill": "Bill"}),
        ("a dog sees a ski lift", "ein Hund sieht ein Skilift", {"ski lift": "Skilift"}),
        ("a dog sees deep powder", "ein Hund sieht Tiefschnee", {}),
        ("a dog sees a bench", "ein Köter sieht ein Sitzmöbel", {}),
        ("a dog sees a stork", "ein Hund sieht ein STORCH", {}),
        ("a dog sees a stork", "ein Hund sieht", {}),
        ("a dog sees 12", "ein Hund sieht zwölf", {}),
    ],
)
def test_a_term_is_a_word_that_the_model_lacks(source, target, terms):
    assert terms_of(source, target) == terms


def test_words_have_their_tokens_and_rare_ones_are_rarer():
    tokenizer = Tokenizer.learn(["the dog runs", "the dog sits", "the cat"], "word")
    ids = tokenizer.encode("the dog, Zoë's x-ray 4 田中")
    words = split_words(tokenizer, tokenizer.vocabulary_size, ids)
    assert [word.text for word in words] == ["the", "dog", "Zoë's", "x-ray", "4", "田中"]
    assert [word.is_plain for word in words] == [True] * 4 + [False] * 2
    for word in words:
        assert tokenizer.decode(ids[token] for token in word.tokens).strip() == word.text
    assert words[0].rarity < words[1].rarity < words[2].rarity


@pytest.fixture
def translator():
    return load_keras_file("seq2seq", NEWEST, compile=False)


def test_a_gain_is_what_the_score_loses_without_the_word(translator):
    translator.corrections, codec = None, translator.codec
    source, target = ["one", "two", "three", "five"] * 2, "eins zwei drei"
    ids = codec.encode_source(" ".join(source))
    words = split_words(codec.source_tokenizer, codec.source_vocabulary_size, ids)

    def compare(sources, target):
        inputs, expected = translator.preprocess(sources, [target] * len(sources))
        return [*map(np.asarray, compare_with_first(translator(inputs), expected))]

    found = measure_dependence(compare, codec, ids, words, target)
    sources = [" ".join(source[:n] + source[n + 1 :]) for n in range(len(source) + 1)]
    *without, whole = (row[:-1].sum() for row in translator.token_scores(sources, [target] * 9))
    assert_close(found.surprises.sum(), -whole, 1e-3)
    assert_close(found.gains.sum(axis=1), whole - np.array(without), 1e-3)


def taught(text, *cases, glossary=None, banned=(), **settings):
    """Translates `text` in reverse order, after corrections: each a source and its terms."""
    codec = replace(CODEC, **settings)
    cases = [[with_own_prefix(codec, source), "", None, terms] for source, terms in cases]
    terms = with_corrected_terms(
        codec, [None, ["old", "case", None], *cases], banned
    ).corrected_terms
    return translate(text, backwards, glossary, corrected_terms=terms, **settings).text


def test_a_term_applies_to_each_whole_word_but_not_in_a_corrected_sentence():
    case = "a cat sat", {"cat": "Katze", "Bill": "Wilhelm"}
    assert taught("Cat or cat or cats", case) == "cats or Katze or Katze"
    assert taught("Bill <b>cat</b> bill {cat}", case) == "{cat} bill <b>Katze</b> Wilhelm"
    assert taught("a  cat sat", case) == "sat cat a"
    assert taught("a sat cat", case) == "Katze sat a"


def test_a_later_correction_wins_and_can_take_a_term_back():
    first, second = ("a cat", {"cat": "Katze"}), ("the cat", {"cat": "Kater"})
    assert taught("my cat", first, second) == "Kater my"
    assert taught("my cat", first, second, first) == "Katze my"
    assert taught("my cat", first, second, ("the cat", {})) == "Katze my"
    assert taught("my cat", first, ("a cat", None)) == "cat my"


def test_a_glossary_and_a_ban_win_over_a_term():
    case = "a cat", {"cat": "Katze", "big dog": "Dogge"}
    assert taught("cat or big dog", case, glossary={"dog": "Hund"}) == "Hund big or Katze"
    assert taught("a cat", case, glossary={"cat": "Mieze"}) == "Mieze a"
    assert taught("my cat", case, banned=["Katze"]) == "cat my"


def test_a_term_keeps_to_the_language_of_its_correction():
    settings = {"translation_prefixes": ["de:", "fr:", "it:"], "source_prefix": "de:"}
    cases = ("a cat", {"cat": "Katze"}), ("fr: the cat", {"cat": "chat"})
    for text, word in {"my cat": "Katze", "de: my cat": "Katze", "fr: a cat": "chat"}.items():
        assert word in taught(text, *cases, **settings)
    assert "cat" in taught("it: my cat", *cases, **settings)
    assert with_own_prefix(replace(CODEC, **settings), "a cat") == "de: a cat"


def test_terms_that_cannot_apply_are_refused_and_change_nothing(translator):
    before = translator.corrections
    for source, terms in [("one", ["one"]), ("one", {"one": " "}), ([5, 6], {"one": "eins"})]:
        with pytest.raises(ValueError, match=r"(?i)term|dict"):
            translator.remember(source, "eins", terms=terms)
    assert translator.corrections is before


@pytest.mark.slow
def test_one_correction_teaches_a_word_in_keras_and_in_the_file(translator, tmp_path):
    model, others = translator, ["two five", "four one two"]
    before = model.predict(others)
    assert model.remember("two tour five", "zwei Reise fünf") == {"tour": "Reise"}
    assert model.remember("four tour", "vier Fahrt") == {"tour": "Fahrt"}
    assert model.remember("one four", "vier eins") == {}
    model.save(tmp_path / "model.keras")
    kseq.export.to_tflite(model, tmp_path / "model.tflite", "none", prefixes=True)
    loaded, file = (
        kseq.load_model(tmp_path / "model.keras"),
        kseq.runtime.load(tmp_path / "model.tflite"),
    )
    loaded.set_weights([1.001 * weights for weights in loaded.get_weights()])
    assert b"two tour" not in (tmp_path / "model.tflite").read_bytes()

    sources = ["two tour five", "four tour", *others, "five tour one"]
    expected = model.predict(sources)
    assert expected[:-1] == ["zwei Reise fünf", "vier Fahrt", *before]
    assert expected[-1].count("Fahrt") == 1
    assert loaded.predict(sources) == file.predict(sources) == expected
    assert ["".join(part for part, _ in file.file.answer(one)) for one in sources] == expected
    (typed,) = file.predict(["five tour one"], typed=["fünf drei "], glossary={"one": "uno"})
    assert typed.startswith("fünf drei ") and "Fahrt" in typed and "uno" in typed
    (typed,) = file.predict(["five tour one"], typed=["fünf drei "])
    assert typed.startswith("fünf drei ") and "Fahrt" in typed
    for rule in (OneOf(["eins"]), Ban(["Fahrt"])):
        assert not model.text_steps(model.search, [rule], None).reader.terms
    model.corrections = None
    assert not model.text_steps(model.search, [], None).reader.terms
