"""Regular expressions, compiled into one automaton that a graph runs from a table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kseq.text import ops
from kseq.text.characters import CATEGORIES, Characters, category_indices
from kseq.text.ops import Tensor
from kseq.text.vectors import (
    gather,
    gather_clamped,
    greedy_starts,
    indices_of,
    last_index,
    look_up,
    mask_of,
    previous_true,
)

_ASCII = "".join(map(chr, range(128)))
# Private characters stand for the unnamed members of each category, and for the patterns' kinds.
_DELEGATES = "".join(chr(0xE000 + index) for index in range(len(CATEGORIES)))
_FIRST_MARK = 0xE100
_DEAD, _START = 0, 1


@dataclass(frozen=True)
class Scanner:
    r"""A lexer, which finds the longest match of several patterns, as `lex` does.

    Attributes:
        patterns: A regular expression for each kind of match, which is a number above 0. Of equally
            long matches, the first pattern's wins. There are no anchors and no lookaround. Between
            brackets, `\p{L}` or `\p{Lu}` stands for one of `CATEGORIES`; `\d` and `\w` are ASCII.

    >>> text = np.int32([*"4 Öl".encode(), 0xFE])
    >>> [part.tolist() for part in Scanner({7: r"[\p{L}]+"}).scan(Characters(text))]
    [[0, 0, 7, 7, 7, 0], [True, True, True, False, False, True]]
    """

    patterns: Mapping[int, str]

    def longest_matches(self, text: Characters, may_start: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the size and the kind of the longest match wherever `may_start`, or zeros."""
        transitions, kinds = self._automaton
        symbols, positions = self._symbols(text), indices_of(text.text)

        def advance(
            depth: Tensor, states: Tensor, sizes: Tensor, found: Tensor
        ) -> tuple[Tensor, ...]:
            """Reads one more byte from each position, and records the matches that end there."""
            cells = states * transitions.shape[1] + gather_clamped(symbols, positions + depth)
            states = look_up(transitions.ravel(), cells)
            kind = look_up(kinds, states)
            sizes, found = ops.where(kind > 0, depth + 1, sizes), ops.where(kind > 0, kind, found)
            return depth + 1, states, sizes, found

        states, zeros = ops.where(may_start & text.is_first, _START, _DEAD), ops.zeros_like(symbols)
        *_, sizes, found = ops.while_loop(
            lambda _, states, *__: ops.any(states > _DEAD), advance, (0, states, zeros, zeros)
        )
        return sizes, found

    def scan(self, text: Characters, may_start: Tensor = True) -> tuple[Tensor, Tensor]:
        """Takes the longest matches from left to right, without overlaps.

        Returns:
            For each byte, the kind of the match that covers it, or 0; and whether it is the first
                byte of a match, or lies outside all matches.
        """
        sizes, kinds = self.longest_matches(text, may_start)
        starts = mask_of(greedy_starts(sizes), sizes)
        return gather(kinds, previous_true(starts)), starts

    @cached_property
    def _named(self) -> str:
        """The characters beyond ASCII that the patterns name."""
        return "".join(sorted(set("".join(self.patterns.values())) - set(_ASCII)))

    def _symbols(self, text: Characters) -> Tensor:
        """Returns the automaton's column for each byte."""
        first_named = len(_ASCII + _DELEGATES)
        symbols = ops.where(text.codes < len(_ASCII), text.codes, len(_ASCII) + text.categories)
        if self._named:
            is_named = ops.equal(text.codes[:, None], np.array([*map(ord, self._named)], "int32"))
            columns = first_named + np.arange(len(self._named), dtype="int32")
            symbols = ops.maximum(symbols, ops.max(ops.where(is_named, columns, 0), axis=1))
        later_byte = first_named + len(self._named)
        symbols = ops.where(text.is_first, symbols, later_byte)
        return ops.where(indices_of(symbols) < last_index(symbols), symbols, later_byte + 1)

    @cached_property
    def _automaton(self) -> tuple[np.ndarray, np.ndarray]:
        """The next state for each state and column, and the kind that each state accepts."""
        import interegular  # A file holds the result, so a device seldom needs it.

        # Each pattern ends in a mark of its own, which tells the accepting states apart.
        marks = {kind: chr(_FIRST_MARK + kind) for kind in self.patterns}
        pattern = "|".join(f"(?:{self.patterns[kind]}){mark}" for kind, mark in marks.items())
        pattern = re.sub(r"\\p\{(\w+)\}", lambda match: self._members(match[1]), pattern)
        pattern = pattern.replace("[^", "[^" + "".join(marks.values()))
        machine = interegular.parse_pattern(pattern).to_fsm()
        states = [None, machine.initial, *sorted(machine.states - {machine.initial})]
        numbers = {state: number for number, state in enumerate(states)}

        keys = [machine.alphabet[char] for char in _ASCII + _DELEGATES + self._named]
        transitions, kinds = [], []
        for state in states:
            edges = {} if state is None else machine.map.get(state, {})
            # A character's later bytes keep the state, and the text's end kills it.
            transitions.append([*(numbers[edges.get(key)] for key in keys), numbers[state], _DEAD])
            ends = (k for k in marks if edges.get(machine.alphabet[marks[k]]) in machine.finals)
            kinds.append(next(ends, 0))
        return np.array(transitions, "int16"), np.array(kinds)

    def _members(self, category: str) -> str:
        """Returns the characters that stand for `category` between a pattern's brackets."""
        wanted = [n for n, name in enumerate(CATEGORIES) if name.startswith(category)]
        known = (char for char in _ASCII + self._named if category_indices()[ord(char)] in wanted)
        escaped = (f"\\x{ord(char):02x}" if char in _ASCII else char for char in known)
        return "".join([*escaped, *(_DELEGATES[n] for n in wanted)])
