"""Prediction for parsers and captioners, shared by Keras models and exported files."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from kseq.data.batching.batcher import BatchShape
from kseq.data.incomplete import map_result
from kseq.data.inputs import as_items, encode_each
from kseq.data.results import (
    Hypothesis,
    IndexedOutputs,
    LengthLimit,
    Progress,
    best_outputs,
    require_complete_hypotheses,
    unpack_hypotheses,
)

_CHUNK_SIZE = 1024  # The most encoded inputs to hold in memory at once.


class ArrayCodec(Protocol):
    """The preprocessing and postprocessing of a model whose inputs are arrays, not token ids."""

    @property
    def vocabulary_size(self) -> int: ...

    @property
    def max_target_length(self) -> int: ...

    def encode(self, item: Any, line: int) -> np.ndarray:
        """Returns an input as an array, with no rows if it is blank. Refuses one over a limit."""

    def batch(
        self, encoded: Sequence[np.ndarray], shape: BatchShape = None
    ) -> dict[str, np.ndarray]:
        """Pads encoded inputs into the search's inputs, by their names in an exported file."""

    def encode_target(self, target: Any, line: int) -> list[int]: ...

    def decode(self, item: Any, tokens: list[int]) -> str:
        """Returns the text of the output `tokens` for the input `item`."""

    def facts(self) -> dict[str, str]:
        """Returns what `kseq inspect` shows about the inputs and outputs."""

    def get_config(self) -> dict[str, Any]: ...


class ArrayPredictor:
    """A mixin with `predict` and `generate`. Subclasses set `codec`, `search` and `search_each`."""

    codec: ArrayCodec
    search: Any

    def search_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None, search: Any = None
    ) -> IndexedOutputs:
        """Yields each input's index and its row of the search's outputs, in any order."""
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
        """Returns the best output for each input.

        Args:
            x: The inputs: sentences for a parser, or images for a captioner.
            batch_size: As for `generate`.
            verbose: Ignored. It is accepted because Keras's `predict` has it.
            strict: As for `generate`.
            **options: The other arguments of `generate`.

        Returns:
            One text for each input.
        """
        return map_result(best_outputs, self.generate, x, batch_size, strict=strict, **options)

    def generate(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        search: Any = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Hypothesis]]:
        """Searches for the outputs of each input.

        Args:
            x: The inputs: sentences for a parser, or images for a captioner.
            batch_size: The number of inputs in a batch. An exported file runs one at a time.
            search: A search to use in place of the model's own. An exported file refuses it.
            strict: Whether to raise `IncompleteError` if an input cannot be read in full, or its
                best output lacks a part. Otherwise a warning names those lines.
            progress: A function that is called with the number of inputs done, and their total.

        Returns:
            The hypotheses of each input, best first. A blank input has one empty hypothesis.
        """
        if getattr(x, "ndim", 0) == 3 and np.asarray(x).shape[-1] <= 4:
            raise ValueError("That is one picture, not a list of them. Write [picture].")
        items, done = as_items(x, "The inputs"), 0
        answers: list[list[Hypothesis]] = []
        limit = LengthLimit(search or self.search)
        tokenizer = getattr(self.codec, "tokenizer", None)  # A parser has none.
        unknown_id = tokenizer.unknown_id if tokenizer else None
        for first in range(0, len(items), _CHUNK_SIZE):
            encoded, errors = encode_each(
                self._encode, items[first : first + _CHUNK_SIZE], first + 1
            )
            answers += [[Hypothesis("", [], error=error)] for error in errors]
            usable = {i: steps for i, steps in enumerate(encoded, first) if steps is not None}
            positions = list(usable)
            done += len(encoded) - len(positions)
            for index, row in self.search_each(list(usable.values()), batch_size, search):
                position, done = positions[index], done + 1
                decode = partial(self.codec.decode, items[position])
                answers[position] = unpack_hypotheses(row, decode, unknown_id, limit)
                if not answers[position]:
                    raise ValueError(
                        f"Line {position + 1} has no output with a finite score. Either the "
                        "search's length limits leave none, or the weights hold NaN."
                    )
                if progress:
                    progress(done, len(items))
        return require_complete_hypotheses(answers, strict)

    def facts(self) -> dict[str, str]:
        return self.codec.facts()

    def _encode(self, item: Any, line: int) -> np.ndarray | None:
        """Returns the encoded input, or None if it is blank."""
        if isinstance(item, str) and not item.strip():
            return None
        steps = self.codec.encode(item, line)
        return steps if len(steps) else None
