"""Terms that must appear in a translation."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kseq.data.codec import Codec, tidy
from kseq.data.files import PathLike
from kseq.data.pairs import read_pairs
from kseq.data.results import Hypothesis
from kseq.data.steering import Plan, spellings

_PLACEHOLDER = re.compile(
    r"""(?:https?://|www\.)[^\s<>"]*[^\s<>"'.,;:!?)\]“”»«]  # A URL, without a full stop after it
    | (?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+              # An e-mail address
    | (?<!\d)%(?:\d+\$|\(\w+\))?[-+0\#]?\d*(?:\.\d+)?l{0,2}[sdifuxX@](?![^\W_])  # %s, %1$s, %(n)d
    | \{\{\w+\}\} | \$?\{\w*(?::[^{}\s]*)?\}                # {{name}}, ${name}, {0:.2f}""",
    re.VERBOSE,
)
_UNSPACED = re.compile("[\u0e00-\u0eff\u3000-\u9fff]")  # Thai, Lao, Chinese and Japanese.


class Term(NamedTuple):
    start: int  # In the source's characters.
    stop: int
    target: str


class Glossary:
    """If a source has a term, its output has that term's translation.

    Source terms match as whole words in any letter case, the longest first.

    Args:
        terms: Each source term's translation.
        placeholders: Whether URLs, e-mail addresses and such as `%1$s` or `{name}` are terms,
            which translate to themselves.

    >>> [term.target for term in Glossary({"dog": "Köter"}).terms_in("Dog %1$s has dogs.")]
    ['Köter', '%1$s']
    """

    def __init__(self, terms: Mapping[str, str] | None = None, placeholders: bool = True) -> None:
        if not isinstance(terms, Mapping | None):
            raise ValueError(f"A glossary is a dict such as {{'dog': 'Hund'}}, not {terms!r:.60}.")
        self.placeholders = placeholders
        self._targets: dict[str, str] = {}
        self._longest = 0
        for source, target in (terms or {}).items():
            self._add(source, target)

    @classmethod
    def read(cls, path: PathLike, encoding: str | None = None) -> "Glossary":
        """From a file of pairs, as `read_pairs` takes it."""
        glossary, pairs = cls(), zip(*read_pairs(path, None, encoding, True), strict=True)
        for line, (source, target) in enumerate(pairs, 1):
            try:
                if (source + target).strip():
                    glossary._add(source, target)
            except ValueError as error:
                raise ValueError(f"{path}, line {line}: {error}") from error
        return glossary

    def _add(self, source: str, target: str) -> None:
        if not all(isinstance(one, str) and one.strip() for one in (source, target)):
            raise ValueError(f"A term and its translation are text; got {source!r}, {target!r}.")
        key, target = tidy(source, "source").lower(), " ".join(target.split())
        self._longest = max(self._longest, len(key))
        if (other := self._targets.setdefault(key, target)) != target:
            raise ValueError(f"{source!r} has two translations, {other!r} and {target!r}.")

    def terms_in(self, text: str) -> list[Term]:
        found, start = [], 0
        marks = {one.start(): one[0] for one in _PLACEHOLDER.finditer(text) if self.placeholders}
        while start < len(text):
            term = next(self._terms_at(text, start, marks), None)
            found += [term] if term else []
            start = term.stop if term else start + 1
        return found

    def _terms_at(self, text: str, start: int, marks: Mapping[int, str]) -> Iterator[Term]:
        if start in marks:
            yield Term(start, start + len(marks[start]), marks[start])
        for stop in range(min(len(text), start + self._longest), start, -1):
            target = self._targets.get(text[start:stop].lower())
            if target and _is_edge(text, start) and _is_edge(text, stop):
                yield Term(start, stop, target)

    def enforcing(self, codec: Codec, text: str, source: list[int], first: Plan) -> Plan:
        """After the `first` plan, put each missing term where the output attended to its source.

        The model then writes the rest anew. Each round settles one more term, so this ends.
        """
        tokenizer, terms = codec.target_tokenizer, self.terms_in(text)
        assert tokenizer is not None
        found, settled = yield from first
        while missing := _missing(terms, found[0].text or ""):
            best = found[0]
            steps = [_step_of(term, text, source, best, settled, codec) for term in missing]
            term, kept = missing[int(np.argmin(steps))], best.tokens[: min(steps)]
            ids = codec.encode_phrase(term.target)
            if kept and not tokenizer.decode(kept + ids).endswith(f" {tokenizer.decode(ids)}"):
                ids = tokenizer.encode(f" {term.target}")
            prefix = kept + ids
            if len(prefix) >= codec.max_target_length or not _count(
                term.target, tokenizer.decode(ids)
            ):
                raise ValueError(f"the output has no room or no spelling for {term.target!r}.")
            (found,) = yield [prefix]
            if _count(term.target, found[0].text or "") < _count(
                term.target, tokenizer.decode(prefix)
            ):
                # The model went on with that word. So go on with its next word, or else end.
                later = found[0].tokens[len(prefix) :]
                spaced = (one for one in later if spellings(tokenizer)[one].startswith(" "))
                (found,) = yield [[*prefix, next(spaced, codec.special_ids.end)]]
            settled = len(prefix)
        return [one for one in found if not _missing(terms, one.text or "")], settled


def _is_edge(text: str, place: int) -> bool:
    """Whether no word goes on across `place`. Marks, such as Devanagari's vowels, are letters."""
    sides = text[place - 1 : place + 1]
    letters = [one for one in sides if unicodedata.category(one)[0] in "LMN"]
    return not place or len(letters) < 2 or bool(_UNSPACED.search(sides))


def _count(target: str, text: str) -> int:
    """As a whole word, or as a whole placeholder. At a text's start it may have a capital."""
    if _PLACEHOLDER.fullmatch(target):
        return _PLACEHOLDER.findall(text).count(target)
    if text.startswith(target[0].upper() + target[1:]):
        text = target[0] + text[len(target[0].upper()) :]
    spans = (one.span() for one in re.finditer(re.escape(target), text))
    return sum(_is_edge(text, start) and _is_edge(text, stop) for start, stop in spans)


def _missing(terms: list[Term], text: str) -> list[Term]:
    """A term that stands twice in the source must stand twice in `text`."""
    seen: Counter[str] = Counter()
    missing = []
    for term in terms:
        seen[term.target] += 1
        missing += [term] * (seen[term.target] > _count(term.target, text))
    return missing


def _step_of(
    term: Term, text: str, source: list[int], best: Hypothesis, settled: int, codec: Codec
) -> int:
    """The first token of the word that stands for `term`, among those that are not settled."""
    assert codec.source_tokenizer is not None and codec.target_tokenizer is not None
    if best.attention is None or best.attention.shape[1] != len(source):
        step = max(settled, round(len(best.tokens) * term.start / len(text)))
    else:
        encode = codec.source_tokenizer.encode
        before = len(source) - 1 - len(encode(text))  # The tokens of a task's prefix.
        first, last = len(encode(text[: term.start].rstrip())), len(encode(text[: term.stop]))
        weights = best.attention[settled:, before + first : before + last].sum(axis=1)
        step = settled + int(np.argmax(weights >= weights.max() / 2))
    spelt = spellings(codec.target_tokenizer)[best.tokens]
    starts = [n for n, one in enumerate(spelt) if not n or one[:1] == " " or _UNSPACED.match(one)]
    starts = [n for n in [*starts, len(spelt)] if n >= settled]
    return max((n for n in starts if n <= step), default=starts[0])
