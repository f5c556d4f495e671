"""Rules that outputs must keep. They work with every search, and are exported with it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, TypeAlias

import keras
import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Scorer, Tensor
from kseq.search.wrapping import wrapped

Phrase: TypeAlias = str | Sequence[int]
Encode: TypeAlias = Callable[[Any], list[int]]
"""Turns a phrase, which is text or ids, into checked ids."""


@dataclass(frozen=True)
class Constraint:
    """Rules tokens out. The others keep their scores, as renormalising would change the ranking.

    Attributes:
        whole_output: Whether it is a rule for a source's whole output, which may then not be
            joined from sentences or copied. Otherwise it holds for each sentence.
    """

    whole_output: ClassVar[bool] = False

    @property
    def phrases(self) -> Sequence[Phrase]:
        """All that it will encode."""
        return ()

    def __call__(self, scorer: Scorer, encode: Encode = list) -> Scorer:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(scorer, encode).")

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Constraint":
        return cls(**config)


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class OneOf(Constraint):
    """Every output is one of `outputs`, by a walk down their trie (Kannan et al. 2016).

    >>> OneOf(["Yes.", "No, thanks.", ""])
    OneOf(outputs=('Yes.', 'No, thanks.'))
    """

    whole_output: ClassVar[bool] = True

    outputs: Sequence[Phrase]

    def __post_init__(self) -> None:
        object.__setattr__(self, "outputs", _phrases(self.outputs, "allowed outputs"))

    @property
    def phrases(self) -> Sequence[Phrase]:
        return self.outputs

    def __call__(self, scorer: Scorer, encode: Encode = list) -> Scorer:
        labels, first, count = _trie([*encode(one), scorer.end_id] for one in self.outputs)
        slots = np.arange(count.max(), dtype="int32")

        def children(nodes: Tensor) -> tuple[Tensor, Tensor]:
            """`(rows, slots)`; a slot with no child holds the root, whose label is 0."""
            real = ops.cast(slots < ops.take(count, nodes)[:, None], "int32")
            return (ops.take(first, nodes)[:, None] + slots) * real, real

        def change(
            tokens: Tensor, position: Tensor, scores: Tensor, _: Any, nodes: Tensor
        ) -> tuple[Tensor, Tensor]:
            options, _ = children(nodes)
            taken = ops.cast(ops.equal(ops.take(labels, options), tokens[:, None]), "int32")
            nodes = ops.sum(options * taken, axis=1) * ops.minimum(position, 1)
            options, real = children(nodes)
            allowed = _marks(scores, ops.take(labels, options), real)
            return scores + (1 - allowed) * IMPOSSIBLE, nodes

        return wrapped(scorer, change, lambda rows, length: ops.zeros((rows,), "int32"))


def _trie(sequences: Iterable[list[int]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's token, first child and number of children. Siblings are neighbours."""
    root: dict[int, Any] = {}
    for sequence in sequences:
        node = root
        for token in sequence:
            node = node.setdefault(token, {})
    nodes, labels, first = [root], [0], []
    for node in nodes:  # It grows as it is read, level by level.
        first.append(len(nodes))
        labels += node
        nodes += node.values()
    counts = [len(node) for node in nodes]
    return np.array(labels, "int32"), np.array(first, "int32"), np.array(counts, "int32")


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Ban(Constraint):
    """No output holds the tokens of any phrase of `banned` in a row.

    Give each letter case. A model of subwords can still spell a word in other pieces, and then
    `generate` withholds that output.

    >>> Ban(["Hund", "eine Katze", [17]]).phrases[-1]
    (17,)
    """

    banned: Sequence[Phrase]

    def __post_init__(self) -> None:
        object.__setattr__(self, "banned", _phrases(self.banned, "banned phrases"))

    @property
    def phrases(self) -> Sequence[Phrase]:
        return self.banned

    def __call__(self, scorer: Scorer, encode: Encode = list) -> Scorer:
        phrases = [encode(one)[::-1] for one in self.phrases]  # Newest token first.
        table = np.full((len(phrases), max(2, *map(len, phrases))), -1, "int32")
        for row, phrase in zip(table, phrases, strict=True):
            row[: len(phrase)] = phrase
        last, before = table[:, 0], table[:, 1:]

        def banned(recent: Tensor) -> tuple[Tensor, Tensor]:
            agrees = ops.logical_or(ops.equal(recent[:, None], before), before < 0)
            return ops.zeros_like(recent[:, :1]) + last, ops.all(agrees, axis=2)

        return _banning(scorer, banned, lambda length: before.shape[1])


def banned_texts(constraints: Iterable[Constraint]) -> list[str]:
    """Returns the phrases of all the `Ban`s that are given as text."""
    phrases = (phrase for ban in constraints if isinstance(ban, Ban) for phrase in ban.phrases)
    return [phrase for phrase in phrases if isinstance(phrase, str)]


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class NoRepeats(Constraint):
    """No run of `size` tokens stands twice in an output.

    >>> NoRepeats(3).size
    3
    """

    size: int = 3

    def __post_init__(self) -> None:
        if not 1 <= self.size <= 64:
            raise ValueError(f"NoRepeats takes a size of 1 to 64 tokens, not {self.size}.")

    def __call__(self, scorer: Scorer, encode: Encode = list) -> Scorer:
        def banned(recent: Tensor) -> tuple[Tensor, Tensor]:
            span = recent.shape[1] - self.size + 1
            followers = recent[:, :span]
            again = ops.not_equal(followers, scorer.pad_id)
            for back in range(1, self.size):
                again &= ops.equal(recent[:, back : back + span], recent[:, back - 1 : back])
            return followers, again

        return _banning(scorer, banned, lambda length: max(length, self.size))


def _banning(
    scorer: Scorer, banned: Callable[[Tensor], tuple[Tensor, Tensor]], keep: Callable[[int], int]
) -> Scorer:
    """`banned` takes the `keep(length)` latest tokens, newest first, and gives tokens and flags."""

    def change(
        tokens: Tensor, position: Tensor, scores: Tensor, _: Any, recent: Tensor
    ) -> tuple[Tensor, Tensor]:
        newest = ops.where(position > 0, tokens, scorer.pad_id)
        recent = ops.concatenate([newest[:, None], recent], axis=1)[:, :-1]
        return scores + _marks(scores, *banned(recent)) * IMPOSSIBLE, recent

    return wrapped(
        scorer, change, lambda rows, length: ops.full((rows, keep(length)), scorer.pad_id, "int32")
    )


def _marks(scores: Tensor, tokens: Tensor, flags: Tensor) -> Tensor:
    """Ones in the shape of `scores` at each row's flagged `tokens`, and zeros elsewhere."""
    rows, size = ops.shape(scores)
    places = ops.reshape(tokens + ops.arange(rows)[:, None] * size, (-1, 1))
    counts = ops.scatter(places, ops.reshape(ops.cast(flags, "float32"), (-1,)), (rows * size,))
    return ops.minimum(ops.reshape(counts, (-1, size)), 1.0)


def _phrases(given: Iterable[Any], name: str) -> tuple[Phrase, ...]:
    """Without blanks and doubles, and such that they can be compared and saved."""
    if isinstance(given, str):
        raise ValueError(f"The {name} must be a list, such as [{given!r:.60}].")
    phrases = (
        one.strip() if isinstance(one, str) else tuple(np.atleast_1d(one).tolist()) for one in given
    )
    if distinct := tuple(dict.fromkeys(filter(None, phrases))):
        return distinct
    raise ValueError(f"The list of {name} is empty.")
