"""Whisper's vocabulary: byte-pair encoding, as in GPT-2 (Radford et al. 2019)."""

import base64
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class BytePairTokenizer:
    """Spells any text. `pieces` has the bytes of each id; a lower id is merged earlier.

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
        import tiktoken  # Only a prompt and training need it, so a device does not pay for it.

        ranks = {piece: token for token, piece in enumerate(self._pieces) if piece}
        return tiktoken.Encoding("kseq", pat_str=_WORDS, mergeable_ranks=ranks, special_tokens={})

    def encode(self, text: str) -> list[int]:
        """No text encodes to a special id."""
        return list(self._encoding.encode_ordinary(text))

    def decode(self, ids: Iterable[int]) -> str:
        """Special ids spell nothing, and broken UTF-8 becomes U+FFFD."""
        spelt = (self._pieces[token] for token in ids if token < self.vocabulary_size)
        return b"".join(spelt).decode(errors="replace")

    def spellings(self) -> list[bytes]:
        """The bytes that each id stands for."""
        return list(self._pieces)

    def get_config(self) -> dict[str, Any]:
        # One string, as Keras and JSON are slow to walk a list of 50,000.
        return {
            "kind": self.kind,
            "pieces": b" ".join(map(base64.b64encode, self._pieces)).decode(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "BytePairTokenizer":
        return cls([base64.b64decode(piece) for piece in config["pieces"].split(" ")])
