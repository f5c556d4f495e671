"""From sentences or images to hypotheses. Keras models and files share this code."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from kseq.data.codec import as_items
from kseq.data.results import Hypothesis, LengthLimit, Progress, outputs, unpack_hypotheses

_AT_ONCE = 1024  # Inputs that are held in memory in their encoded form.


class WriterCodec(Protocol):
    """What a model that reads no tokens does before and after its network."""

    @property
    def vocabulary_size(self) -> int: ...

    @property
    def max_target_length(self) -> int: ...

    def encode(self, item: Any, line: int) -> np.ndarray:
        """An input, which is blank if this has no rows. Refuses one that is over a limit."""

    def batch(
        self, encoded: Sequence[np.ndarray], shape: tuple[int, int] | None = None
    ) -> dict[str, np.ndarray]:
        """The inputs of the search, as a file names them."""

    def encode_target(self, target: Any, line: int) -> list[int]: ...

    def decode(self, item: Any, tokens: list[int]) -> str:
        """The text of an output for the input `item`."""

    def get_config(self) -> dict[str, Any]: ...


class Writing:
    """Has `codec` and `search`, and writes `search_each`."""

    codec: WriterCodec
    search: Any

    def search_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None, search: Any = None
    ) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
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
        """The best output for each input, with the options of `generate`.

        Args:
            strict: Whether to raise `IncompleteError` if the model's length limit cuts an output
                short, or an output lacks a character. Otherwise a warning names those lines.
        """
        return outputs(self.generate(x, batch_size, **options), strict)

    def generate(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        search: Any = None,
        progress: Progress | None = None,
    ) -> list[list[Hypothesis]]:
        """For each input its hypotheses, best first. A blank input has one empty hypothesis."""
        if getattr(x, "ndim", 0) == 3 and np.asarray(x).shape[-1] <= 4:
            raise ValueError("That is one picture, not a list of them. Write [picture].")
        items, done = as_items(x, "The inputs"), 0
        answers = [[Hypothesis("", [])] for _ in items]
        limit = LengthLimit(search or self.search)
        tokenizer = getattr(self.codec, "tokenizer", None)  # A parser has none.
        unknown_id = tokenizer.unknown_id if tokenizer else None
        for first in range(0, len(items), _AT_ONCE):
            places = range(first, min(first + _AT_ONCE, len(items)))
            encoded = {place: self.codec.encode(items[place], place + 1) for place in places}
            waiting = [place for place in places if len(encoded[place])]
            done += len(places) - len(waiting)
            for index, found in self.search_each([encoded[n] for n in waiting], batch_size, search):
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
        return answers
