"""From sentences or images to hypotheses. Keras models and files share this code."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from kseq.data.batching.batcher import BatchShape
from kseq.data.incomplete import map_result
from kseq.data.inputs import as_items, read_each
from kseq.data.results import (
    Hypothesis,
    IndexedOutputs,
    LengthLimit,
    Progress,
    checked_answers,
    outputs,
    unpack_hypotheses,
)

_AT_ONCE = 1024  # Inputs that are held in memory in their encoded form.


class ArrayCodec(Protocol):
    """What a model that reads no tokens does before and after its network."""

    @property
    def vocabulary_size(self) -> int: ...

    @property
    def max_target_length(self) -> int: ...

    def encode(self, item: Any, line: int) -> np.ndarray:
        """An input, which is blank if this has no rows. Refuses one that is over a limit."""

    def batch(
        self, encoded: Sequence[np.ndarray], shape: BatchShape = None
    ) -> dict[str, np.ndarray]:
        """The inputs of the search, as a file names them."""

    def encode_target(self, target: Any, line: int) -> list[int]: ...

    def decode(self, item: Any, tokens: list[int]) -> str:
        """The text of an output for the input `item`."""

    def facts(self) -> dict[str, str]:
        """Returns what `kseq inspect` shows about the inputs and outputs."""

    def get_config(self) -> dict[str, Any]: ...


class ArrayPredictor:
    """Has `codec` and `search`, and writes `search_each`."""

    codec: ArrayCodec
    search: Any

    def search_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None, search: Any = None
    ) -> IndexedOutputs:
        """Each input's place, with its row of the fields of `kseq.search.Found`; in any order."""
        raise NotImplementedError

    def predict(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        **options: Any,
    ) -> list[str]:
        """The best output for each input, with the options of `generate`."""
        return map_result(outputs, self.generate, x, batch_size, strict=strict, **options)

    def generate(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        search: Any = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Hypothesis]]:
        """For each input its hypotheses, best first. A blank input has one empty hypothesis.

        Args:
            strict: Whether to raise `IncompleteError` if an input cannot be read in full, or its
                best output lacks a part. Otherwise a warning names those lines.
        """
        if getattr(x, "ndim", 0) == 3 and np.asarray(x).shape[-1] <= 4:
            raise ValueError("That is one picture, not a list of them. Write [picture].")
        items, done = as_items(x, "The inputs"), 0
        answers: list[list[Hypothesis]] = []
        limit = LengthLimit(search or self.search)
        tokenizer = getattr(self.codec, "tokenizer", None)  # A parser has none.
        unknown_id = tokenizer.unknown_id if tokenizer else None
        for first in range(0, len(items), _AT_ONCE):
            encoded, errors = read_each(self._encode, items[first : first + _AT_ONCE], first + 1)
            answers += [[Hypothesis("", [], error=error)] for error in errors]
            read = {place: steps for place, steps in enumerate(encoded, first) if steps is not None}
            waiting = list(read)
            done += len(encoded) - len(waiting)
            for index, found in self.search_each(list(read.values()), batch_size, search):
                place, done = waiting[index], done + 1
                decode = partial(self.codec.decode, items[place])
                answers[place] = unpack_hypotheses(found, decode, unknown_id, limit)
                if not answers[place]:
                    raise ValueError(
                        f"Line {place + 1} has no output with a finite score. Either the search's "
                        "length limits leave none, or the weights hold NaN."
                    )
                if progress:
                    progress(done, len(items))
        return checked_answers(answers, strict)

    def facts(self) -> dict[str, str]:
        return self.codec.facts()

    def _encode(self, item: Any, line: int) -> np.ndarray | None:
        """Returns None for a blank input."""
        if isinstance(item, str) and not item.strip():
            return None
        steps = self.codec.encode(item, line)
        return steps if len(steps) else None
