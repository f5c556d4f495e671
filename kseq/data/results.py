"""The results of a search, and the messages for those that are incomplete."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from kseq.data.incomplete import require_complete

Progress: TypeAlias = Callable[[int, int], object]
"""A callback that receives the number of inputs done, and their total."""

_CAUSES_SHOWN = 3

IndexedOutputs: TypeAlias = Iterator[tuple[int, Mapping[str, np.ndarray]]]
"""Each input's index with the named arrays that a graph gave for it, in any order."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One output for one source, from a Keras model or from an exported file.

    Attributes:
        text: The output, or None if the model has no target tokenizer.
        tokens: Its ids, without the end token.
        score: The value that the search ranked by: `raw_score` after length and coverage penalties.
        raw_score: The log-probability of the tokens and of the end token.
        token_scores: The terms of that sum, `(len(tokens) + 1,)`.
        attention: Weights `(len(tokens) + 1, source)`, or None if nothing attended.
        truncated: Whether the output reached a length limit.
        cut_short: Whether the model's own limit stopped an output that would have gone on. It is
            false at a `max_length` that was chosen for the search, and for a language model.
        error: Why the input was not read in full, or its output is withheld; otherwise None.
        unspelt: Whether `text` lacks something for which an imported vocabulary has no token.
        confidence: From a calibrated model, the probability that this is exactly the right
            output; otherwise None. `exp(token_scores)` says the same of each token.
        proven: From exact search, whether no output scores higher; otherwise None.
        sentences: If the source was split, the hypothesis for each sentence. Only they have
            attention. The scores here are their sums, and `tokens` has their inner end tokens.
    """

    text: str | None
    tokens: list[int]
    score: float = 0.0
    raw_score: float = 0.0
    token_scores: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)
    attention: np.ndarray | None = field(default=None, repr=False)
    truncated: bool = False
    unspelt: bool = False
    sentences: tuple["Hypothesis", ...] = field(default=(), repr=False)
    confidence: float | None = None
    proven: bool | None = None
    cut_short: bool = False
    error: str | None = None

    @property
    def output(self) -> str | list[int]:
        """The text if there is one, and otherwise the ids."""
        return self.tokens if self.text is None else self.text


@dataclass(frozen=True)
class Reply:
    """One of the listed replies, as offered for one context.

    Attributes:
        text: The reply.
        index: Its position in the list. Replies that were added to a file follow its own.
        score: The score by which it was ranked.
        confidence: Its probability, given that the answer is in the list.
    """

    text: str
    index: int
    score: float
    confidence: float


@dataclass(frozen=True)
class LengthLimit:
    """The rule that decides whether the length limit cut an output short.

    Attributes:
        search: A `kseq.search.Search`, or its settings from a file's manifest.
        open_ended: Whether outputs are continuations, which may stop anywhere.
        is_global: Whether the model is globally normalised, so scores are not log-probabilities.
    """

    search: Any = None
    open_ended: bool = False
    is_global: bool = False

    @property
    def search_max_length(self) -> int | None:
        """The `max_length` that was chosen for the search, if any."""
        if isinstance(self.search, Mapping):
            return self.search.get("max_length")
        candidates = getattr(self.search, "candidates", None)  # `Mbr` has a search inside it.
        return getattr(self.search, "max_length", None) or getattr(candidates, "max_length", None)

    def max_length(self, model_limit: int) -> int:
        """Returns the most tokens in an output, for a model that allows `model_limit` of them."""
        return self.search_max_length or model_limit

    def is_cut_short(self, length: Any, end_score: Any) -> Any:
        """Returns whether an output that reached a limit after `length` tokens was cut short.

        The arguments may be numbers, or tensors of a graph.
        """
        # The end token is forced at its true cost, which shows whether it would have come anyway.
        would_go_on = (end_score <= math.log(0.5)) | self.is_global
        chosen = -1 if self.search_max_length is None else self.search_max_length
        return would_go_on & ((length < chosen) | (length > chosen)) & (not self.open_ended)


DEFAULT_LENGTH_LIMIT = LengthLimit()
"""The `LengthLimit` of a search that has no `max_length` of its own."""


def unpack_hypotheses(
    row: Mapping[str, np.ndarray],
    decode: Callable[[list[int]], str | None],
    unknown_id: int | None = None,
    limit: LengthLimit = DEFAULT_LENGTH_LIMIT,
) -> list[Hypothesis]:
    """Returns the hypotheses in one source's `row` of the search's padded outputs, best first."""
    hypotheses = []
    for rank in range(int(row["count"])):
        length = int(row["length"][rank])
        tokens = row["tokens"][rank, :length].tolist()
        token_scores = row["token_scores"][rank, : length + 1].copy()
        truncated = bool(row["truncated"][rank])
        attention = None
        if "attention" in row:
            attention = row["attention"][rank, : length + 1, : int(row["source_length"])].copy()
        hypothesis = Hypothesis(
            text=decode(tokens),
            tokens=tokens,
            score=float(row["score"][rank]),
            raw_score=float(row["raw_score"][rank]),
            token_scores=token_scores,
            attention=attention,
            truncated=truncated,
            cut_short=truncated and limit.is_cut_short(length, float(token_scores[-1])),
            unspelt=unknown_id in tokens,
            confidence=float(row["confidence"][rank]) if "confidence" in row else None,
            proven=bool(row["proven"]) if "proven" in row else None,
        )
        hypotheses.append(hypothesis)
    return hypotheses


def require_complete_hypotheses(
    answers: list[list[Hypothesis]], strict: bool
) -> list[list[Hypothesis]]:
    """Returns `answers`. If `strict`, a best hypothesis that lacks a part is an error."""
    return require_complete(answers, describe_faults([answer[0] for answer in answers]), strict)


def best_outputs(answers: Sequence[Sequence[Hypothesis]]) -> list[Any]:
    """Returns each source's best output, and warns of any that exact search could not prove."""
    best = [answer[0] for answer in answers]
    if lines := [line for line, hypothesis in enumerate(best, 1) if hypothesis.proven is False]:
        fault = f"{len(lines)} of {len(best)} outputs are not proven best within the search's nodes"
        warnings.warn(f"{fault}: {format_lines(lines)}.", stacklevel=4)
    return [hypothesis.output for hypothesis in best]


def describe_faults(hypotheses: Sequence[Hypothesis]) -> list[str]:
    """Returns a message for each kind of fault in `hypotheses`: errors, cuts and unknown text."""
    faults = describe_input_errors([hypothesis.error for hypothesis in hypotheses])
    if lines := [line for line, hypothesis in enumerate(hypotheses, 1) if hypothesis.cut_short]:
        faults.append(
            f"{len(lines)} of {len(hypotheses)} outputs are cut short by the model's length limit: "
            f"{format_lines(lines)}. If they repeat themselves, train longer. Otherwise shorten "
            "the inputs, or raise max_target_length (for a .tflite file, at export)."
        )
    if lines := [line for line, hypothesis in enumerate(hypotheses, 1) if hypothesis.unspelt]:
        faults.append(
            f"{len(lines)} of {len(hypotheses)} outputs lack a character that the vocabulary "
            f"cannot spell: {format_lines(lines)}."
        )
    return faults


def describe_input_errors(errors: Sequence[str | None]) -> list[str]:
    """Returns a list with one message on the inputs that have an error, or an empty list."""
    count = sum(map(bool, errors))
    summary = f"{count} of {len(errors)} inputs have no whole answer"
    return [format_errors(summary, errors)] if count else []


def format_errors(summary: str, errors: Sequence[str | None]) -> str:
    """Returns `summary`, followed by the lines that have an error and the first few errors."""
    lines = [line for line, error in enumerate(errors, 1) if error]
    causes = list(dict.fromkeys(filter(None, errors)))[:_CAUSES_SHOWN]
    return " ".join([f"{summary}: {format_lines(lines)}.", *causes])


def format_lines(numbers: Sequence[int], noun: str = "line") -> str:
    """Returns text such as "line 3" or "lines 3, 7", with at most ten numbers."""
    return f"{noun}{'s' * (len(numbers) > 1)} {join_first(numbers, 10)}"


def join_first(items: Sequence[object], count: int) -> str:
    """Returns the first `count` items with commas between, and "..." if there are more."""
    return ", ".join(map(str, items[:count])) + ", ..." * (len(items) > count)
