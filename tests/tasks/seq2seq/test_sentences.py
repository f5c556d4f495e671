import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.seq2seq.data.answers import answer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.passes import passes_of
from kseq.text.protocol import as_string
from tests.tasks.seq2seq.toy_translator import passes, translate

WORDS = Tokenizer.learn(["Up. Down. Left."], "word", min_rows=1)
CODEC = Codec(
    source_vocabulary_size=300,
    target_vocabulary_size=300,
    source_tokenizer=WORDS,
    target_tokenizer=WORDS,
    max_source_length=3,
    max_target_length=3,
    split_sentences=True,
)


def split_sentences(text):
    tables = (sentence.table for sentence in passes().read(text, 1))
    return [as_string(x["input"][x["start"] :], x["stop"] - x["start"]) for x in tables]


@pytest.mark.parametrize(
    "sentences",
    [
        ["A dog runs.", "Does it?", "Yes!", "It ran…", "Élan helps."],
        ['He said, "Go."', "(She went.)", "„Nein“, sagte sie."],
        ["Mr. J. Smith of the U.S. Army met Prof. Lee, e.g. at St. Paul's."],
        ["It costs 3.50 euros, approx. twice as much.", "See example.com."],
        ["Am 3. Mai 2014 kam sie.", "Das war 2014.", "Dann ging sie."],
        ['"Why?" she asked.'],
        [
            "We meet at 10.",
            "Bring it.",
            "I am 12.",
            "My wife and I.",
            "The end came at 5 p.m.",
            "We",
        ],
        ["1. Die Tür ist zu.", "Sie kam zum 5. Mal.", "Berlin, 3. Mai."],
        ["See No. 5 of Sept. 11 for details.", "20 people came?", "3 did."],
        ["i am tired.", "dr. lee is out.", "please go."],
        ["He left.", "- Where to?", "« Je pars. »", "Puis il part."],
        ["hello.", "my name is tom.", "i live in london."],
        ["It is over.", "12 people came."],
        ["Great job! 👍", "The train leaves. :)", "See you 🎉", "We left."],
        ["See http://a.example/b?c=D.", "<b>Stop.</b>", "Tea, milk etc. are free."],
        ["वह घर गया।", "वह सो गया।"],
        ["他回家了。", "他睡了。"],
    ],
    ids=lambda sentences: ascii(sentences[0][:12]),
)
def test_a_paragraph_falls_into_its_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    ("between", "sentences"),
    [
        ("\n\n", ["A title", "to be\nread by Dr.", "Lee"]),
        ("\r\n", ["Buy milk", "Call mother", "wash the car", "eggs"]),
        ("\n", ["Dear Tom,", "thank you for the\r\nlovely present.", "Yours,", "Ann"]),
        ("\n", ["Do this:", "- open the door", "2. close it."]),
        (" ", ["A long line of a letter goes on until it is wrapped.", "Yesterday\nTom came."]),
        (" ", ["A long line of a letter goes on until it comes to meet\nTom there."]),
        ("\n", ["What are you looking for", "We can help."]),
        ("\n", ["Light " * 9 + "frame", "Small " * 9 + "battery", "Do not use it."]),
        ("\t", ["Name", "Age", "City"]),
        ("", ["Great job!👍", "Trains leave.", "We are in Yahoo.Mail?", "See it🎉", "The end"]),
    ],
)
def test_a_line_break_ends_a_sentence_unless_it_only_wraps_one(between, sentences):
    assert split_sentences(between.join(sentences)) == sentences


def test_the_white_space_between_sentences_is_kept():
    assert translate(" a b\r\n\r\n  c d!\te\nof f g!\n").text == "b a\r\n\r\n  d! c\te\ng! f of"


def test_a_text_of_any_length_is_read_through_a_window():
    sentences = [
        f"Über {number} 猫 at http://a.example/{'b.C' * (number % 40)}." for number in range(150)
    ]
    assert split_sentences(" ".join(sentences)) == sentences
    assert translate(" " * 9000 + "a b").text == "b a"
    assert translate("猫" * 3000).text == "猫" * 3000
    assert translate("a b" + "\n" * 9000 + "c d").text == "b a" + "\n" * 9000 + "d c"


def test_only_white_space_is_lost():
    choose = random.Random(0)
    for _ in range(150):
        text = "".join(choose.choices(["A", "b", "Dr", ".", "?", '"', " ", "\t", "。", "1"], k=20))
        assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


def echo(encoded):
    """A search whose results are the source, then the source twice at a cost of its own."""
    for index, (word, _) in reversed(list(enumerate(encoded))):
        scores = np.array([-1.0, -1.0 - 2 ** (word % 3)])
        found = {"count": 2, "length": [1, 2], "tokens": np.full((2, 3), word)}
        found |= {"score": scores, "raw_score": scores, "token_scores": np.zeros((2, 3))}
        yield index, found | {"truncated": [False, True]}


def test_a_paragraph_over_the_limit_gets_the_best_combinations_of_its_sentences():
    sentences = ["Up.", "Down.", "Left."]
    together, _, *alone = answer(passes_of(CODEC), [" ".join(sentences), "", *sentences], echo)
    ways = sorted(itertools.product(*alone), key=lambda way: -sum(one.score for one in way))
    assert [one.text for one in together] == [" ".join(one.text for one in way) for way in ways[:2]]
    assert [(one.score, one.truncated) for one in together] == [(-3, False), (-4, True)]
    assert [one.text for one in together[0].sentences] == sentences
    ((whole,),) = answer(
        passes_of(replace(CODEC, split_sentences=False)), [" ".join(sentences)], echo
    )
    assert whole.text == "" and "is over" in whole.error


def test_a_task_is_named_by_whole_words_of_its_prefix():
    codec = replace(CODEC, translation_prefixes=("English to German:", "English to French:"))
    assert [*map(codec.task_number, [None, "german", "to French"])] == [0, 1, 2]
    for name in ("fr", "English", ""):
        with pytest.raises(ValueError, match="does not name one of the model's tasks"):
            codec.task_number(name)
