"""What a search found."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

Progress: TypeAlias = Callable[[int, int], object]
"""Is told how many sources are done, and how many there are."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One output for one source, from a Keras model or from an exported file.

    Attributes:
        text: The output, or None if the model has no target tokenizer.
        tokens: Its ids, without the end token.
        score: What the search ranked by: `raw_score` after length and coverage penalties.
        raw_score: The log-probability of the tokens and of the end token.
        token_scores: The terms of that sum, `(len(tokens) + 1,)`.
        attention: Weights `(len(tokens) + 1, source)`, or None if nothing attended.
        truncated: Whether the output hit the length limit, and so may be incomplete.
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

    @property
    def output(self) -> str | list[int]:
        """The text if there is one, and otherwise the ids."""
        return self.tokens if self.text is None else self.text


def unpack_hypotheses(
    found: Mapping[str, np.ndarray],
    decode: Callable[[list[int]], str | None],
    unknown_id: int | None = None,
) -> list[Hypothesis]:
    """Cut one source's padded arrays, as `kseq.search.Found` names them, into hypotheses."""
    hypotheses = []
    for rank in range(int(found["count"])):
        length = int(found["length"][rank])
        tokens = found["tokens"][rank, :length].tolist()
        attention = None
        if "attention" in found:
            attention = found["attention"][rank, : length + 1, : int(found["source_length"])].copy()
        hypotheses.append(
            Hypothesis(
                text=decode(tokens),
                tokens=tokens,
                score=float(found["score"][rank]),
                raw_score=float(found["raw_score"][rank]),
                token_scores=found["token_scores"][rank, : length + 1].copy(),
                attention=attention,
                truncated=bool(found["truncated"][rank]),
                unspelt=unknown_id in tokens,
                confidence=float(found["confidence"][rank]) if "confidence" in found else None,
                proven=bool(found["proven"]) if "proven" in found else None,
            )
        )
    return hypotheses


def outputs(answers: Sequence[Sequence[Hypothesis]]) -> list[Any]:
    """Each source's best output. Plain text cannot say that it is incomplete, so a warning does."""
    faults = {
        ("truncated", True): "hit the length limit and may be incomplete",
        ("unspelt", True): "lack a character that the vocabulary cannot spell",
        ("proven", False): "are not proven best within the search's nodes",
    }
    for (flag, bad), fault in faults.items():
        if lines := [n for n, answer in enumerate(answers, 1) if getattr(answer[0], flag) is bad]:
            message = f"{len(lines)} of {len(answers)} outputs {fault}: {name_lines(lines)}."
            warnings.warn(message, stacklevel=3)
    return [answer[0].output for answer in answers]


def name_lines(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:10])) + ", ..." * (len(numbers) > 10)
    return f"line{'s' * (len(numbers) > 1)} {shown}"
