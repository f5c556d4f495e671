"""Subtitles."""

import re
from itertools import pairwise

import numpy as np
import pytest

from kseq.data.speech import Segment, Transcript, Word


def cues(*segments):
    """Returns the start, the end and the lines of each cue, as read from a SubRip file."""
    parsed = []
    for number, block in enumerate(
        filter(None, Transcript("", segments).to_srt().split("\n\n")), 1
    ):
        first, times, *lines = block.splitlines()
        assert first == str(number)
        fields = np.array(re.findall(r"\d+", times), int).reshape(2, 4)
        parsed.append((*(fields @ [3_600_000, 60_000, 1000, 1] / 1000).tolist(), lines))
    return parsed


def lines(text, seconds=6):
    return [cue[2] for cue in cues(Segment(text, 0, seconds))]


def test_text_stays_text_in_subtitles():
    transcript = Transcript("", (Segment("<b>a</b> -->\n\n& {\\an8}", 3599.9996, 3601.5),))
    assert transcript.to_vtt() == (
        "WEBVTT\n\n01:00:00.000 --> 01:00:01.500\n&lt;b&gt;a&lt;/b&gt; --&gt; &amp; {\\an8}\n"
    )
    assert transcript.to_srt() == "1\n01:00:00,000 --> 01:00:01,500\n‹b›a‹/b› --› & (\\an8)\n"


def test_cues_have_the_times_of_their_words_and_break_at_a_pause():
    words = Word("Well", 3, 3.4), Word("then", 3.5, 4.2), Word("go", 6, 6.2), Word("on", 6.2, 6.5)
    assert cues(Segment('Well then, "go on."', 2, 21.4, words)) == [
        (3, 4.2, ["Well then,"]),
        (6, 7, ['"go on."']),
    ]


def test_words_with_no_spaces_between_them_break_at_a_pause():
    words = Word("你好", 0, 1), Word("世", 3, 4), Word("界。", 4, 5)
    assert cues(Segment("你好世界。", 0, 5, words)) == [(0, 1, ["你好"]), (3, 5, ["世界。"])]


@pytest.mark.parametrize("words", [(), (Word("edited", 1, 2),)])
def test_time_is_shared_by_characters_if_the_words_are_unknown(words):
    assert cues(Segment("One two. Seventy.", 10, 20.5, words)) == [
        (10, 14.9, ["One two."]),
        (14.9, 20.5, ["Seventy."]),
    ]


def test_breaks_prefer_the_ends_of_sentences_and_clauses():
    text = (
        "We met at the old mill. When the rain had stopped at last, we walked to Dr. Lee's house."
    )
    assert lines(text) == [
        ["We met at the old mill."],
        ["When the rain had stopped at last,", "we walked to Dr. Lee's house."],
    ]
    text = "It was the best of times, it was the worst of times, it was the age of wisdom."
    assert all(line[-1] in ",." for cue in lines(text) for line in cue)
    assert lines("Yes. No. Maybe.") == [["Yes. No. Maybe."]]
    assert "Dr." not in lines("We all went over to see Dr. Lee at his new house")[0][0][-3:]


def test_a_wide_character_takes_two_columns():
    text = "今天早上我们一起去了公园，那里有很多人在跑步和跳舞。"
    text += "下午开始下雨了，所以我们只好提前回家休息。"
    assert lines(text) == [
        ["今天早上我们一起去了公园，", "那里有很多人在跑步和跳舞。"],
        ["下午开始下雨了，所以我们只好提前回家休息。"],
    ]


@pytest.mark.parametrize(
    ("unit", "width"), [("เก้า", 3), ("「ちょ」", 8), ("क्षि", 3), ("x", 1), ("!", 1), ("한국어 ", 7)]
)
def test_text_with_few_spaces_is_broken_between_whole_characters(unit, width):
    found = [line for cue in lines(unit * 101) for line in cue]
    counts = [line.count(unit.strip()) for line in found]
    assert sum(counts) == 101 and 21 < width * max(counts) <= 43


@pytest.mark.parametrize("seed", range(5))
def test_any_transcript_gives_all_its_words_in_short_cues_that_never_overlap(seed):
    random, segments, time = np.random.default_rng(seed), [], 0.0
    for _ in range(20):
        words = []
        for _ in range(random.integers(40)):
            text = "x" * random.integers(1, 15) + random.choice(["", "", "", ",", "."])
            start = max(0, time + random.choice([0, 0, 0, 0, -0.3, 0.3, 2]))
            words.append(Word(text, start, time := start + random.choice([0, 0.3, 0.5, 9])))
        text, start = " ".join(word.text for word in words), words[0].start if words else time
        segments.append(Segment(text, start, time, tuple(words) * random.integers(2)))
    found = cues(*segments)
    assert all(0 < end - start < 7.002 for start, end, _ in found)
    assert all(before[1] <= after[0] for before, after in pairwise(found))
    assert all(len(cue[2]) in (1, 2) and max(map(len, cue[2])) <= 42 for cue in found)
    shown = " ".join(line for cue in found for line in cue[2])
    assert shown.split() == " ".join(segment.text for segment in segments).split()
