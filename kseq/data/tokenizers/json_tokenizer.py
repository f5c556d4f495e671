"""A WordPiece or byte-pair vocabulary, as the package `tokenizers` stores and runs it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, astuple
from functools import cached_property
from typing import Any

from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_OF_CHARACTER = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}
"""The byte that each character stands for in the pieces of a byte-level vocabulary."""


class JsonTokenizer(Tokenizer):
    """A tokenizer that the `tokenizers` package runs from its JSON definition.

    Like `PretrainedTokenizer`, it may normalise text, and may be unable to encode some of it.
    No text encodes to a special token, and the definition's post-processor, padding and truncation
    are ignored.

    Args:
        definition: The result of `tokenizers.Tokenizer.to_str`.
        special_ids: The pad, start and end ids. They may lie past the definition's last id.
        max_unknown_share: The largest share of unknown tokens with which a text counts as read.

    Raises:
        ValueError: If the definition's decoder is neither `WordPiece` nor `ByteLevel`.
    """

    KIND = "tokenizers"

    def __init__(
        self, definition: str, special_ids: SpecialIds, max_unknown_share: float = 0.0
    ) -> None:
        import tokenizers  # It comes with keras-nlp, and few devices need it.

        self.model, self.kind, self.special_ids = definition.encode(), self.KIND, special_ids
        self.max_unknown_share = max_unknown_share
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.encode_special_tokens = True  # That is, as any other text.
        self._backend.no_padding()
        self._backend.no_truncation()
        self._decoder = self._backend.decoder
        self._is_byte_level = isinstance(self._decoder, tokenizers.decoders.ByteLevel)
        if not (self._is_byte_level or isinstance(self._decoder, tokenizers.decoders.WordPiece)):
            raise ValueError(f"Expected a WordPiece or ByteLevel decoder; got {self._decoder}.")
        unknown = self._backend.model.unk_token
        self.unknown_id = None if unknown is None else self._backend.token_to_id(unknown)
        added = self._backend.get_added_tokens_decoder()
        self._no_text = {self.unknown_id, *astuple(special_ids)}
        self._no_text |= {token for token, entry in added.items() if entry.special}

    @cached_property
    def vocabulary_size(self) -> int:
        return 1 + int(max(*self._backend.get_vocab().values(), *astuple(self.special_ids)))

    def full_definition(self) -> dict[str, Any]:
        """Returns the parsed definition, in the package's current format and with its defaults."""
        return dict(json.loads(self._backend.to_str()))

    def encode(self, text: str) -> list[int]:
        return list(self._backend.encode(text, add_special_tokens=False).ids)

    def unknown_parts(self, text: str) -> list[str]:
        encoding = self._backend.encode(text, add_special_tokens=False)
        spans = zip(encoding.ids, encoding.offsets, strict=True)
        return [text[start:end] for token, (start, end) in spans if token == self.unknown_id]

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of `ids`. Special and unknown ids are dropped."""
        return b"".join(map(self._spell, map(int, ids))).decode(errors="replace").strip()

    def spellings(self) -> list[bytes]:
        return list(map(self._spell, range(self.vocabulary_size)))

    def _spell(self, token: int) -> bytes:
        """Returns the bytes that `token` adds to a text."""
        piece = self._backend.id_to_token(token)
        if piece is None or token in self._no_text:
            return b""
        if not self._is_byte_level:  # The decoder treats a text's first piece differently.
            return str(self._decoder.decode(["", piece])).encode()
        if BYTE_OF_CHARACTER.keys() >= set(piece):
            return bytes(BYTE_OF_CHARACTER[character] for character in piece)
        return str(piece).encode()

    def pieces(self, ids: Iterable[int]) -> list[str]:
        return [self._backend.id_to_token(int(token)) or f"<{token}>" for token in ids]

    def is_byte(self, token: int) -> bool:
        return False

    def get_config(self) -> dict[str, Any]:
        config = {"definition": self.model.decode(), "special_ids": asdict(self.special_ids)}
        return {"kind": self.kind, **config, "max_unknown_share": self.max_unknown_share}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "JsonTokenizer":
        special_ids = SpecialIds(**config["special_ids"])
        return cls(config["definition"], special_ids, config.get("max_unknown_share", 0.0))
