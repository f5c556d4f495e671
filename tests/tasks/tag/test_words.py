import sys
import unicodedata

import pytest

from kseq import Tokenizer
from kseq.data import TextReader
from kseq.export.token_graph import tokenizer_graph
from kseq.tasks.tag.data.subwords import by_words
from kseq.tasks.tag.data.words import split_words
from kseq.tasks.tag.subword_graph import SubwordGraph
from kseq.text.protocol import as_text
from tests.tasks.tag.entities import ODD_TEXTS, json_tokenizer, named_texts


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Smith, (U.S.) O'Neil 3rd", "Smith , ( U . S . ) O ' Neil 3rd"),
        ("我在iPhone上。𠮷野", "我 在 iPhone 上 。 𠮷 野"),
        ("東京タワーへ", "東 京 タ ワ ー へ"),
        ("ที่นี่\u200bok", "ที่ นี่ ok"),
        ("मैं दिल्ली में", "मैं दिल्ली में"),
        ("Zoe\u0308👨‍👩‍👧👍🏽!", "Zoe\u0308 👨‍👩‍👧👍🏽 !"),
        ("\ufeffمی\u200cخواهم\u200f.", "می\u200cخواهم ."),
        (" \t\u200e", ""),
    ],
)
def test_raw_text_is_split_in_any_script(text, words):
    found, bounds = split_words(text)
    assert found == words.split() == [text[start:end] for start, end in bounds]


@pytest.mark.parametrize("by_character", [False, True])
def test_no_normal_form_moves_a_border(by_character):
    characters = map(chr, range(sys.maxunicode + 1))
    changing = [one for one in characters if unicodedata.normalize("NFD", one) != one]
    text = "".join(f"a{one}{one}a {one}." for one in changing)
    composed, *others = (
        [unicodedata.normalize("NFC", word) for word in split_words(form, by_character)[0]]
        for form in (unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text), text)
    )
    assert others == [composed, composed]


@pytest.fixture(params=["pieces", "bytes", "single bytes", "unigram"])
def tokenizer(request):
    if request.param == "unigram":
        return Tokenizer.learn(named_texts(40)[0])
    return json_tokenizer("bytes", 0) if " " in request.param else json_tokenizer(request.param)


def test_each_word_has_the_subwords_that_it_has_after_a_space(tokenizer):
    reader = by_words(TextReader(tokenizer))
    graph = SubwordGraph(reader, tokenizer_graph(tokenizer))
    for text in [*named_texts(4)[0], *ODD_TEXTS]:
        text, expected = unicodedata.normalize("NFC", text), []
        for word in text.split():
            ids = tokenizer.encode(f"in {word}")[len(tokenizer.encode("in")) :]
            expected += [[i, n == 0] for n, i in enumerate(ids or [tokenizer.unknown_id])]
        expected += [[tokenizer.special_ids.end, 0]] * bool(text)
        outputs, length = graph(as_text(text))
        assert reader.encode(text, 1).tolist() == expected == outputs["tokens"][:length].tolist()
        assert outputs["status"] == 0
        spans = outputs["spans"][: len(text.split())]
        assert [text.encode()[start:end].decode() for start, end in spans] == text.split()
