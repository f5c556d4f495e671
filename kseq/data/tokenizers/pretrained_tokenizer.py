"""The vocabulary of an imported checkpoint."""

import base64
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from kseq.data.tokenizers.tokenizer import SPACE_MARK, SpecialIds, Tokenizer

LANGUAGE_CODE = re.compile(r">>\w+<<")
"""How a source tells a Marian model which of its languages to write."""


class PretrainedTokenizer(Tokenizer):
    """A SentencePiece model as its authors trained it.

    Unlike kseq's own, it may normalise text, and may be unable to spell some of it.

    Args:
        model: The serialised SentencePiece model.
        special_ids: The checkpoint's.
        vocabulary: The piece of each id, where the network numbers them in its own way.
    """

    KIND = "pretrained"
    unknown_id: int

    def __init__(
        self, model: bytes, special_ids: SpecialIds, vocabulary: Sequence[str] | None = None
    ) -> None:
        super().__init__(model, self.KIND)
        self.special_ids = special_ids
        self._own_vocabulary = None if vocabulary is None else list(vocabulary)
        self._ids = {piece: index for index, piece in enumerate(vocabulary or ())}
        self.unknown_id = self._ids.get("<unk>", self._processor.unk_id())
        self._silent = {self.unknown_id, *asdict(special_ids).values()}

    @cached_property
    def vocabulary_size(self) -> int:
        return len(self._own_vocabulary or ()) or int(self._processor.get_piece_size())

    @cached_property
    def language_codes(self) -> list[str]:
        return list(filter(LANGUAGE_CODE.fullmatch, self._ids))

    def encode(self, text: str) -> list[int]:
        if self._own_vocabulary is None:
            return list(self._processor.encode(text.encode()))
        return [self.piece_id(piece) for piece in self._split(text)]

    def unknown(self, text: str) -> list[str]:
        spelt = zip(self._split(text), self.encode(text), strict=True)
        return [piece.strip(SPACE_MARK) for piece, token in spelt if token == self.unknown_id]

    def _split(self, text: str) -> list[str]:
        code = LANGUAGE_CODE.match(text)
        if code and code[0] not in self._ids and self.language_codes:
            raise ValueError(f"{code[0]} is not one of {', '.join(self.language_codes)}.")
        opening = [code[0]] if code and code[0] in self._ids else []
        rest = text.removeprefix("".join(opening))
        return opening + list(self._processor.encode(rest, out_type=str))

    def spellings(self) -> list[bytes]:
        spelt = enumerate(super().spellings())
        return [b"" if token in self._silent else spelling for token, spelling in spelt]

    def piece_id(self, piece: str) -> int:
        if self._own_vocabulary is None:
            return super().piece_id(piece)
        token = self._ids.get(piece, self.unknown_id)
        return self.unknown_id if token in self._silent else token

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`. Special and unknown ones, and T5's sentinels, spell nothing."""
        spoken = [one for one in ids if one < self.vocabulary_size and one not in self._silent]
        text: str = self._processor.decode_pieces(self.pieces(spoken)) if spoken else ""
        return text.replace(SPACE_MARK, " ").strip()

    def pieces(self, ids: Iterable[int]) -> list[str]:
        own = self._own_vocabulary
        name = self._processor.id_to_piece if own is None else own.__getitem__
        return [name(int(one)) if one < self.vocabulary_size else f"<{one}>" for one in ids]

    def get_config(self) -> dict[str, Any]:
        own = {"special_ids": asdict(self.special_ids), "vocabulary": self._own_vocabulary}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "PretrainedTokenizer":
        model = base64.b64decode(config["sentencepiece"])
        return cls(model, SpecialIds(**config["special_ids"]), config["vocabulary"])
