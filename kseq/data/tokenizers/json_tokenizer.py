"""A WordPiece or byte-pair vocabulary, as the package `tokenizers` stores and runs it."""

from collections.abc import Iterable
from dataclasses import asdict, astuple
from functools import cached_property
from typing import Any

from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer


class JsonTokenizer(Tokenizer):
    """Like `PretrainedTokenizer`, it may normalise text, and may be unable to spell some of it.

    Args:
        definition: What `tokenizers.Tokenizer.to_str` gives.
        special_ids: They may lie past the definition's last id.
    """

    KIND = "tokenizers"

    def __init__(self, definition: str, special_ids: SpecialIds) -> None:
        import tokenizers  # It comes with keras-nlp, and few devices need it.

        self.model, self.kind, self.special_ids = definition.encode(), self.KIND, special_ids
        self._inner = tokenizers.Tokenizer.from_str(definition)
        unknown = self._inner.model.unk_token
        self.unknown_id = None if unknown is None else self._inner.token_to_id(unknown)
        self._silent = {self.unknown_id, *astuple(special_ids)}

    @cached_property
    def vocabulary_size(self) -> int:
        return 1 + int(max(*self._inner.get_vocab().values(), *astuple(self.special_ids)))

    def encode(self, text: str) -> list[int]:
        return list(self._inner.encode(text).ids)

    def unknown(self, text: str) -> list[str]:
        found = self._inner.encode(text)
        spans = zip(found.ids, found.offsets, strict=True)
        return [text[start:end] for token, (start, end) in spans if token == self.unknown_id]

    def decode(self, ids: Iterable[int]) -> str:
        return str(self._inner.decode([int(one) for one in ids if one not in self._silent])).strip()

    def pieces(self, ids: Iterable[int]) -> list[str]:
        return [self._inner.id_to_token(int(one)) or f"<{one}>" for one in ids]

    def is_byte(self, token: int) -> bool:
        return False

    def get_config(self) -> dict[str, Any]:
        own = {"definition": self.model.decode(), "special_ids": asdict(self.special_ids)}
        return {"kind": self.kind, **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "JsonTokenizer":
        return cls(config["definition"], SpecialIds(**config["special_ids"]))
