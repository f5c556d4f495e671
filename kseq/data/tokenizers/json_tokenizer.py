"""A WordPiece or byte-pair vocabulary, as the package `tokenizers` stores and runs it."""

from collections.abc import Iterable
from dataclasses import asdict, astuple
from functools import cached_property
from typing import Any

from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer


class JsonTokenizer(Tokenizer):
    """A tokenizer that the `tokenizers` package runs from its JSON definition.

    Like `PretrainedTokenizer`, it may normalise text, and may be unable to encode some of it.

    Args:
        definition: The result of `tokenizers.Tokenizer.to_str`.
        special_ids: The pad, start and end ids. They may lie past the definition's last id.
    """

    KIND = "tokenizers"

    def __init__(self, definition: str, special_ids: SpecialIds) -> None:
        import tokenizers  # It comes with keras-nlp, and few devices need it.

        self.model, self.kind, self.special_ids = definition.encode(), self.KIND, special_ids
        self._backend = tokenizers.Tokenizer.from_str(definition)
        unknown = self._backend.model.unk_token
        self.unknown_id = None if unknown is None else self._backend.token_to_id(unknown)
        self._no_text = {self.unknown_id, *astuple(special_ids)}

    @cached_property
    def vocabulary_size(self) -> int:
        return 1 + int(max(*self._backend.get_vocab().values(), *astuple(self.special_ids)))

    def encode(self, text: str) -> list[int]:
        return list(self._backend.encode(text).ids)

    def unknown_parts(self, text: str) -> list[str]:
        encoding = self._backend.encode(text)
        spans = zip(encoding.ids, encoding.offsets, strict=True)
        return [text[start:end] for token, (start, end) in spans if token == self.unknown_id]

    def decode(self, ids: Iterable[int]) -> str:
        tokens = [int(token) for token in ids if token not in self._no_text]
        return str(self._backend.decode(tokens)).strip()

    def pieces(self, ids: Iterable[int]) -> list[str]:
        return [self._backend.id_to_token(int(token)) or f"<{token}>" for token in ids]

    def is_byte(self, token: int) -> bool:
        return False

    def get_config(self) -> dict[str, Any]:
        config = {"definition": self.model.decode(), "special_ids": asdict(self.special_ids)}
        return {"kind": self.kind, **config}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "JsonTokenizer":
        return cls(config["definition"], SpecialIds(**config["special_ids"]))
