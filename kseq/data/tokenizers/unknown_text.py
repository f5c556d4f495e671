"""The warning about text that an imported vocabulary cannot encode."""

import warnings
from collections import Counter
from collections.abc import Container

from kseq.data.results import format_lines
from kseq.data.tokenizers.tokenizer import Tokenizer


class UnknownTextCollector:
    """A collector of the text on one side of the data that encodes to the unknown token."""

    def __init__(self, tokenizer: Tokenizer | None) -> None:
        self._tokenizer = tokenizer
        self._lines: list[int] = []
        self._parts: Counter[str] = Counter()

    def note(self, line: int, item: object, *encoded: Container[int]) -> None:
        """Records the line and the unknown parts of `item`, if its `encoded` ids have any."""
        tokenizer = self._tokenizer
        if tokenizer is None or tokenizer.unknown_id is None or not isinstance(item, str):
            return
        if any(tokenizer.unknown_id in ids for ids in encoded):
            self._lines.append(line)
            self._parts.update(part[:12] for part in tokenizer.unknown_parts(item))

    def warn(self, side: str) -> None:
        """Gives one warning for all that was recorded, if anything. `side` names the texts."""
        if self._lines:
            commonest = ", ".join(repr(part) for part, _ in self._parts.most_common(8))
            warnings.warn(
                f"The vocabulary cannot spell {commonest} in {len(self._lines)} of the {side}s, "
                f"so the model can neither read nor write that: {format_lines(self._lines)}.",
                stacklevel=3,
            )
