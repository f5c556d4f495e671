"""Cuts timed text into subtitles that can be read, and writes them as SubRip or WebVTT."""

import html
import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

_LINE_WIDTH = 42  # In columns, of which a wide character takes two.
_MAX_SECONDS = 7.0
_READING_SECONDS = 1.0  # A subtitle stays for this long, unless the next one starts.
_MIN_SECONDS = 0.2  # It stays for this long even then.
_PAUSE_SECONDS = 0.8

# The cost of a break after a sentence, a clause, a word, and so on. One more subtitle costs 1.
_SENTENCE, _CLAUSE, _WORD, _TOKEN, _IDEOGRAPH, _LETTER = 0.0, 1.0, 3.0, 4.0, 5.0, 8.0
_CLOSERS = r"""[\s"'”’»«)\]）」』]*$"""
_SENTENCE_END = re.compile(r"[.!?…。！？؟۔।॥።။។]" + _CLOSERS)
_CLAUSE_END = re.compile(r"[,;:—–，、；：،؛]" + _CLOSERS)
_ABBREVIATION = re.compile(r"\b[A-Z][b-df-hj-np-tv-xz]{0,2}\. $")  # As "J.", "Dr." and "Mrs.".
_NEVER_FIRST = ",.!?;:%…»”’、。，．！？；：ー々ぁぃぅぇぉっゃゅょァィゥェォッャュョะาำๆະາຳ\u200d"
_NEVER_LAST = "«“‘¿¡เแโใไເແໂໃໄ\u200d"  # The Thai and Lao vowels precede their consonant.
_VIRAMA = 9  # The combining class of a mark that joins two consonants.


class TimedText(Protocol):
    """A word or a segment, with its times in seconds."""

    @property
    def text(self) -> str: ...
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


class Cue(NamedTuple):
    """One subtitle, with a newline between its lines."""

    text: str
    start: float
    end: float


class _Piece(NamedTuple):
    """Text that is never broken, with any space after it and the cost of a break there."""

    text: str
    start: float
    end: float
    cost: float


def format_srt(cues: Iterable[Cue]) -> str:
    """Returns the contents of a SubRip file."""
    # SubRip cannot quote text, and players obey tags in brackets and braces.
    escapes = str.maketrans("<>{}", "‹›()")
    return "\n".join(
        f"{number}\n{_format_times(cue, ',')}\n{cue.text.translate(escapes)}\n"
        for number, cue in enumerate(cues, 1)
    )


def format_vtt(cues: Iterable[Cue]) -> str:
    """Returns the contents of a WebVTT file."""
    blocks = (f"{_format_times(cue, '.')}\n{html.escape(cue.text, quote=False)}\n" for cue in cues)
    return "\n".join(["WEBVTT\n", *blocks])


def _format_times(cue: Cue, mark: str) -> str:
    """Formats a cue's two times as `HH:MM:SS`, then the decimal `mark` and the milliseconds."""
    times = (divmod(round(1000 * seconds), 1000) for seconds in (cue.start, cue.end))
    return " --> ".join(
        f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{milliseconds:03}"
        for whole, milliseconds in times
    )


def make_cues(segments: Iterable[tuple[TimedText, Sequence[TimedText]]]) -> Iterator[Cue]:
    """Yields the subtitles of segments, each given with its words, if it has any. None overlap."""
    cues = [cue for segment, words in segments for cue in _group(_split(segment, words))]
    end = 0.0
    for cue, following in pairwise([*cues, Cue("", math.inf, math.inf)]):
        start = max(cue.start, end)
        end = min(max(cue.end, start + _READING_SECONDS), start + _MAX_SECONDS, following.start)
        end = max(end, start + _MIN_SECONDS)
        yield Cue(cue.text, start, end)


def _split(segment: TimedText, words: Sequence[TimedText]) -> list[_Piece]:
    """Splits a segment at every place where a line may end."""
    text = " ".join(segment.text.split())
    if not text:
        return []
    spans = _locate(text, words) or {0: Cue(text, segment.start, segment.end)}
    times = _character_times(text, spans)
    costs = {at: _break_cost(text, at, at in spans) for at in _breaks(text, spans)}
    pieces = []
    for first, last in pairwise([0, *costs, len(text)]):
        end = times[last - 1 - (text[last - 1] == " ")][1]
        pieces.append(_Piece(text[first:last], times[first][0], end, costs.get(last, 0)))
    return pieces


def _locate(text: str, words: Sequence[TimedText]) -> dict[int, Cue]:
    """Returns the words by their offset in `text`, or none if the text no longer has them all."""
    spans, position = {}, 0
    for word in words:
        if spelling := " ".join(word.text.split()):
            if (found := text.find(spelling, position)) < 0:
                return {}
            spans[found], position = Cue(spelling, word.start, word.end), found + len(spelling)
    return spans


def _character_times(text: str, spans: dict[int, Cue]) -> list[tuple[float, float]]:
    """Returns each character's start and end. A span's time is shared among its characters."""
    times: list[tuple[float, float]] = []
    end = 0.0
    for offset, span in spans.items():
        # Punctuation that is in no word goes with the word that it touches.
        trailing = len(text[len(times) : offset].rpartition(" ")[0]) if times else 0
        times += [(end, end)] * trailing
        times += [(span.start, span.start)] * (offset - len(times))
        counts = [0, *accumulate(character != " " for character in span.text)]
        step, end = (span.end - span.start) / counts[-1], span.end
        times += pairwise(span.start + step * count for count in counts)
    return times + [(end, end)] * (len(text) - len(times))


def _breaks(text: str, spans: dict[int, Cue]) -> Iterator[int]:
    """Yields the offsets at which a line may start."""
    last = 0
    for run in re.finditer(r"\S+", text):
        is_long = _width(run[0]) > _LINE_WIDTH  # As in Thai, which has no spaces between words.
        for at in range(max(1, run.start()), run.end()):
            after_space = at == run.start()
            before, after = text[at - 1 - after_space], text[at]
            is_boundary = after_space or at in spans or _is_ideographic(before + after)
            is_full = _width(text[last : at + 1]) > _LINE_WIDTH
            if is_full or ((is_boundary or is_long) and _may_part(before, after, after_space)):
                yield (last := at)


def _may_part(before: str, after: str, at_space: bool) -> bool:
    """Returns whether one line may end with the character `before`, and the next start `after`."""
    if at_space:  # French has a space inside its punctuation.
        return after not in "!?;:%»" and before != "«"
    return not (
        after in _NEVER_FIRST
        or before in _NEVER_LAST
        or unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk", "Pe")
        or unicodedata.category(before) == "Ps"
        or unicodedata.combining(before) == _VIRAMA
    )


def _break_cost(text: str, at: int, starts_word: bool) -> float:
    before, after_space = text[max(0, at - 8) : at], text[at - 1] == " "
    if after_space or not before[-1].isascii() or _is_ideographic(text[at]):
        if _ABBREVIATION.search(before):
            return _LETTER
        if _SENTENCE_END.search(before) and not text[at].islower():
            return _SENTENCE
        if _SENTENCE_END.search(before) or _CLAUSE_END.search(before):
            return _CLAUSE
    if after_space:
        return _WORD
    if starts_word:
        return _TOKEN
    return _IDEOGRAPH if _is_ideographic(text[at - 1 : at + 1]) else _LETTER


def _is_ideographic(text: str) -> bool:
    """Returns whether `text` has Chinese or Japanese, which may break between any characters."""
    return any(_width(character) == 2 and not "가" <= character <= "힣" for character in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def _group(pieces: list[_Piece]) -> list[Cue]:
    """Groups pieces into the cues with the least total cost, by dynamic programming."""
    lefts = [0, *accumulate(_width(piece.text) for piece in pieces)]
    rights = [lefts[at + 1] - piece.text.endswith(" ") for at, piece in enumerate(pieces)]
    # The index of the first piece that does not fit on a line that starts with each piece.
    overflow = [bisect_right(rights, left + _LINE_WIDTH) for left in lefts]
    gaps = [max(0, after.start - before.end) for before, after in pairwise(pieces)] + [0]
    best = [(0.0, 0)] * (len(pieces) + 1)  # From each piece on: the cost, and its cue's end.
    for first in reversed(range(len(pieces))):
        choices, has_sentence = [], False
        for last in range(first, max(first + 1, overflow[overflow[first]])):
            if last > first and pieces[last].end - pieces[first].start > _MAX_SECONDS:
                break
            fullness = (rights[last] - lefts[first]) / (2 * _LINE_WIDTH)
            cost = pieces[last].cost * max(0, 1 - gaps[last] / _PAUSE_SECONDS)
            if has_sentence and cost:  # A long sentence had better start a cue of its own.
                cost += _CLAUSE
            has_sentence |= pieces[last].cost == _SENTENCE
            if last >= overflow[first] > first:  # The cue also has a break between its lines.
                second_lines = range(bisect_right(overflow, last), overflow[first] + 1)
                cost += min(pieces[at - 1].cost for at in second_lines)
            choices.append((1 + cost + fullness**2 + best[last + 1][0], last + 1))
            if gaps[last] >= _PAUSE_SECONDS:
                break
        best[first] = min(choices)
    cues, first = [], 0
    while first < len(pieces):
        chosen, first = pieces[first : best[first][1]], best[first][1]
        cues.append(Cue(_wrap(chosen), chosen[0].start, chosen[-1].end))
    return cues


def _wrap(pieces: list[_Piece]) -> str:
    """Returns the pieces on one line if they fit, and otherwise on two of similar width."""
    texts = [piece.text for piece in pieces]
    if _width(line := "".join(texts).strip()) <= _LINE_WIDTH:
        return line
    choices = []
    for at in range(1, len(pieces)):
        lines = "".join(texts[:at]).strip(), "".join(texts[at:]).strip()
        short, long = sorted(map(_width, lines))
        cost = pieces[at - 1].cost + 4 * (long - short) / _LINE_WIDTH
        choices.append((long > _LINE_WIDTH, cost, "\n".join(lines)))
    return min(choices)[-1] if choices else line
