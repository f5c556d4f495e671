"""Constraints on outputs. They work with every search, and are exported with it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import keras
import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Configurable, Scorer, Tensor
from kseq.search.wrapping import wrapped

Phrase: TypeAlias = str | Sequence[int]
Encode: TypeAlias = Callable[[Any], list[int]]
"""A function that turns a phrase, which is text or ids, into checked ids."""


@dataclass(frozen=True)
class Constraint(Configurable):
    """The base class of constraints, which rule out tokens during a search.

    The other tokens keep their scores, because renormalising would change the ranking.

    Attributes:
        whole_output: Whether the constraint applies to a source's whole output. That output may
            then not be joined from sentences, or copied from the source. Otherwise the constraint
            applies to each sentence.
    """

    whole_output: ClassVar[bool] = False

    @property
    def phrases(self) -> Sequence[Phrase]:
        """All the phrases that the constraint will pass to `encode`."""
        return ()

    def __call__(self, scorer: Scorer, encode: Encode = list) -> Scorer:
        """Applies the constraint to a scorer.

        Args:
            scorer: The scorer to constrain.
            encode: Turns a phrase, which is text or ids, into checked ids. The default suits ids
                only.

        Returns:
            A scorer that rules out the tokens that would break the constraint.
        """
        raise NotImplementedError(f"{type(self).__name__} must define __call__(scorer, encode).")


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class OneOf(Constraint):
    """A constraint that makes every output one of a given list.

    The search walks down a trie of the allowed outputs (Kannan et al. 2016).

    Args:
        outputs: The allowed outputs, each as text or as ids. Blanks and duplicates are dropped.

    >>> OneOf(["Yes.", "No, thanks.", ""])
    OneOf(outputs=('Yes.', 'No, thanks.'))
    """

    whole_output: ClassVar[bool] = True

    outputs: Sequence[Phrase]

    def __post_init__(self) -> None:
        object.__setattr__(self, "outputs", _clean_phrases(self.outputs, "allowed outputs"))

    @property
    def phrases(self) -> Sequence[Phrase]:
        return self.outputs

    def __call__(self, scorer: Scorer, encode: Encode = list) -> Scorer:
        sequences = ([*encode(output), scorer.end_id] for output in self.outputs)
        labels, first, fanout = _build_trie(sequences)
        slots = np.arange(fanout.max(), dtype="int32")

        def children(nodes: Tensor) -> tuple[Tensor, Tensor]:
            """Returns the children of `nodes`, and 1 where a child exists, both `(rows, slots)`.

            A slot with no child holds the root, whose label is 0.
            """
            exists = ops.cast(slots < ops.take(fanout, nodes)[:, None], "int32")
            return (ops.take(first, nodes)[:, None] + slots) * exists, exists

        def change(
            tokens: Tensor, position: Tensor, scores: Tensor, _: Tensor, nodes: Tensor
        ) -> tuple[Tensor, Tensor]:
            child_nodes, _ = children(nodes)
            taken = ops.cast(ops.equal(ops.take(labels, child_nodes), tokens[:, None]), "int32")
            nodes = ops.sum(child_nodes * taken, axis=1) * ops.minimum(position, 1)
            child_nodes, exists = children(nodes)
            allowed = _token_mask(scores, ops.take(labels, child_nodes), exists)
            return scores + (1 - allowed) * IMPOSSIBLE, nodes

        return wrapped(scorer, change, lambda rows, length: ops.zeros((rows,), "int32"))


def _build_trie(sequences: Iterable[list[int]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Builds a trie as three arrays: each node's token, first child and number of children.

    Node 0 is the root, and siblings are adjacent.
    """
    root: dict[int, Any] = {}
    for sequence in sequences:
        node = root
        for token in sequence:
            node = node.setdefault(token, {})
    nodes, labels, first_child = [root], [0], []
    for node in nodes:  # The list grows during the loop, so the order is breadth-first.
        first_child.append(len(nodes))
        labels += node
        nodes += node.values()
    counts = [len(node) for node in nodes]
    return np.array(labels, "int32"), np.array(first_child, "int32"), np.array(counts, "int32")


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Ban(Constraint):
    """A constraint that keeps the token sequences of some phrases out of every output.

    A subword model can still spell a banned word with other pieces. `generate` then withholds that
    output.

    Args:
        banned: The phrases, each as text or as ids. Case matters, so list each form to ban.

    >>> Ban(["Hund", "eine Katze", [17]]).phrases[-1]
    (17,)
    """

    banned: Sequence[Phrase]

    def __post_init__(self) -> None:
        object.__setattr__(self, "banned", _clean_phrases(self.banned, "banned phrases"))

    @property
    def phrases(self) -> Sequence[Phrase]:
        return self.banned

    def __call__(self, scorer: Scorer, encode: Encode = list) -> Scorer:
        phrases = [encode(phrase)[::-1] for phrase in self.phrases]  # Newest token first.
        table = np.full((len(phrases), max(2, *map(len, phrases))), -1, "int32")
        for row, phrase in zip(table, phrases, strict=True):
            row[: len(phrase)] = phrase
        last, context = table[:, 0], table[:, 1:]

        def find_banned(recent: Tensor) -> tuple[Tensor, Tensor]:
            matches = ops.logical_or(ops.equal(recent[:, None], context), context < 0)
            return ops.zeros_like(recent[:, :1]) + last, ops.all(matches, axis=2)

        return _with_bans(scorer, find_banned, lambda length: context.shape[1])


def banned_texts(constraints: Iterable[Constraint]) -> list[str]:
    """Returns the phrases of all the `Ban` constraints that are given as text, not as ids."""
    phrases = (phrase for ban in constraints if isinstance(ban, Ban) for phrase in ban.phrases)
    return [phrase for phrase in phrases if isinstance(phrase, str)]


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class NoRepeats(Constraint):
    """A constraint that keeps any n-gram from appearing twice in an output.

    Args:
        size: The number of tokens in an n-gram, from 1 to 64.

    >>> NoRepeats(3).size
    3
    """

    size: int = 3

    def __post_init__(self) -> None:
        if not 1 <= self.size <= 64:
            raise ValueError(f"NoRepeats takes a size of 1 to 64 tokens, not {self.size}.")

    def __call__(self, scorer: Scorer, encode: Encode = list) -> Scorer:
        def find_banned(recent: Tensor) -> tuple[Tensor, Tensor]:
            span = recent.shape[1] - self.size + 1
            followers = recent[:, :span]
            repeats = ops.not_equal(followers, scorer.pad_id)
            for back in range(1, self.size):
                repeats &= ops.equal(recent[:, back : back + span], recent[:, back - 1 : back])
            return followers, repeats

        return _with_bans(scorer, find_banned, lambda length: max(length, self.size))


def _with_bans(
    scorer: Scorer, banned: Callable[[Tensor], tuple[Tensor, Tensor]], window: Callable[[int], int]
) -> Scorer:
    """Returns a scorer that bans tokens according to each hypothesis's latest tokens.

    Args:
        scorer: The scorer to constrain.
        banned: Takes the latest tokens, newest first. Returns candidate tokens, and a flag for
            each that says whether it is banned now, both `(rows, candidates)`.
        window: Maps the number of steps in the search to the number of latest tokens to keep.
    """

    def change(
        tokens: Tensor, position: Tensor, scores: Tensor, _: Tensor, recent: Tensor
    ) -> tuple[Tensor, Tensor]:
        newest = ops.where(position > 0, tokens, scorer.pad_id)
        recent = ops.concatenate([newest[:, None], recent], axis=1)[:, :-1]
        return scores + _token_mask(scores, *banned(recent)) * IMPOSSIBLE, recent

    def initial(rows: Tensor, length: int) -> Tensor:
        return ops.full((rows, window(length)), scorer.pad_id, "int32")

    return wrapped(scorer, change, initial)


def _token_mask(scores: Tensor, tokens: Tensor, flags: Tensor) -> Tensor:
    """Returns a mask shaped like `scores`: 1 at each row's flagged `tokens`, and 0 elsewhere."""
    rows, size = ops.shape(scores)
    indices = ops.reshape(tokens + ops.arange(rows)[:, None] * size, (-1, 1))
    counts = ops.scatter(indices, ops.reshape(ops.cast(flags, "float32"), (-1,)), (rows * size,))
    return ops.minimum(ops.reshape(counts, (-1, size)), 1.0)


def _clean_phrases(items: Iterable[Any], name: str) -> tuple[Phrase, ...]:
    """Returns the phrases in `items` without blanks and duplicates, as a tuple that can be saved.

    Raises:
        ValueError: If `items` is a single string, or none is left. The message calls them `name`.
    """
    if isinstance(items, str):
        raise ValueError(f"The {name} must be a list, such as [{items!r:.60}].")
    cleaned = (p.strip() if isinstance(p, str) else tuple(np.atleast_1d(p).tolist()) for p in items)
    if distinct := tuple(dict.fromkeys(filter(None, cleaned))):
        return distinct
    raise ValueError(f"The list of {name} is empty.")
