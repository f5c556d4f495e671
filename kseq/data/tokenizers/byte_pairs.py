"""Whisper's vocabulary: byte-pair encoding, as in GPT-2 (Radford et al. 2019)."""

import base64
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from kseq.text.word_splitting import GPT2_PATTERN


class BytePairTokenizer:
    """A byte-level BPE tokenizer, which can encode any text.

    Args:
        pieces: The bytes of each id. A lower id is merged earlier.

    >>> tokenizer = BytePairTokenizer([bytes([byte]) for byte in range(256)] + [b"ab"])
    >>> tokenizer.encode("abc"), tokenizer.decode(tokenizer.encode("猫"))
    ([256, 99], '猫')
    """

    kind = "byte pair"

    def __init__(self, pieces: Sequence[bytes]) -> None:
        self._pieces = list(pieces)
        self.vocabulary_size = len(pieces)

    @cached_property
    def _encoding(self) -> Any:
        import tiktoken  # Only prompts and training need it, so a device seldom loads it.

        ranks = {piece: token for token, piece in enumerate(self._pieces) if piece}
        return tiktoken.Encoding(
            "kseq", pat_str=GPT2_PATTERN, mergeable_ranks=ranks, special_tokens={}
        )

    def encode(self, text: str) -> list[int]:
        """Returns the ids of `text`. No text encodes to a special id."""
        return list(self._encoding.encode_ordinary(text))

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of `ids`. Special ids are dropped, and broken UTF-8 becomes U+FFFD."""
        pieces = (self._pieces[token] for token in ids if token < self.vocabulary_size)
        return b"".join(pieces).decode(errors="replace")

    def spellings(self) -> list[bytes]:
        """Returns the bytes that each id stands for."""
        return list(self._pieces)

    def get_config(self) -> dict[str, Any]:
        # The pieces are one string, since Keras and JSON are slow on a list of 50,000.
        pieces = b" ".join(map(base64.b64encode, self._pieces)).decode()
        return {"kind": self.kind, "pieces": pieces}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "BytePairTokenizer":
        return cls([base64.b64decode(piece) for piece in config["pieces"].split(" ")])
