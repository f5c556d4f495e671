"""The tokenizer of an imported checkpoint."""

import base64
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from kseq.data.tokenizers.tokenizer import SPACE_MARK, SpecialIds, Tokenizer

LANGUAGE_CODE = re.compile(r">>\w+<<")
"""The tag at the start of a source that chooses a Marian model's target language."""


class PretrainedTokenizer(Tokenizer):
    """A SentencePiece model as its authors trained it.

    Unlike kseq's own, it may normalise text, and may be unable to spell some of it.

    Args:
        model: The serialised SentencePiece model.
        special_ids: The checkpoint's pad, start and end ids.
        vocabulary: The piece of each id, if the network's ids differ from SentencePiece's.
        max_unknown_share: The largest share of unknown tokens with which a text counts as read.
    """

    KIND = "pretrained"
    unknown_id: int

    def __init__(
        self,
        model: bytes,
        special_ids: SpecialIds,
        vocabulary: Sequence[str] | None = None,
        max_unknown_share: float = 0.0,
    ) -> None:
        super().__init__(model, self.KIND)
        self.special_ids, self.max_unknown_share = special_ids, max_unknown_share
        self._vocabulary = None if vocabulary is None else list(vocabulary)
        self._ids = {piece: index for index, piece in enumerate(vocabulary or ())}
        self.unknown_id = self._ids.get("<unk>", self._processor.unk_id())
        self._no_text = {self.unknown_id, *asdict(special_ids).values()}

    @cached_property
    def vocabulary_size(self) -> int:
        return len(self._vocabulary or ()) or int(self._processor.get_piece_size())

    @cached_property
    def language_codes(self) -> list[str]:
        return list(filter(LANGUAGE_CODE.fullmatch, self._ids))

    def encode(self, text: str) -> list[int]:
        if self._vocabulary is None:
            return list(self._processor.encode(text.encode()))
        return [self.piece_id(piece) for piece in self._split(text)]

    def unknown_parts(self, text: str) -> list[str]:
        pairs = zip(self._split(text), self.encode(text), strict=True)
        return [piece.strip(SPACE_MARK) for piece, token in pairs if token == self.unknown_id]

    def _split(self, text: str) -> list[str]:
        """Returns the pieces of `text`. A leading language code is one piece."""
        code = LANGUAGE_CODE.match(text)
        if code and code[0] not in self._ids and self.language_codes:
            raise ValueError(f"{code[0]} is not one of {', '.join(self.language_codes)}.")
        tag = [code[0]] if code and code[0] in self._ids else []
        rest = text.removeprefix("".join(tag))
        return tag + list(self._processor.encode(rest, out_type=str))

    def spellings(self) -> list[bytes]:
        spellings = enumerate(super().spellings())
        return [b"" if token in self._no_text else spelling for token, spelling in spellings]

    def piece_id(self, piece: str) -> int:
        if self._vocabulary is None:
            return super().piece_id(piece)
        token = self._ids.get(piece, self.unknown_id)
        return self.unknown_id if token in self._no_text else token

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of `ids`. Special and unknown ids, and T5's sentinels, are dropped."""
        tokens = [i for i in ids if i < self.vocabulary_size and i not in self._no_text]
        text: str = self._processor.decode_pieces(self.pieces(tokens)) if tokens else ""
        return text.replace(SPACE_MARK, " ").strip()

    def pieces(self, ids: Iterable[int]) -> list[str]:
        pieces = self._vocabulary
        piece_of = self._processor.id_to_piece if pieces is None else pieces.__getitem__
        return [piece_of(int(i)) if i < self.vocabulary_size else f"<{i}>" for i in ids]

    def get_config(self) -> dict[str, Any]:
        config = {"special_ids": asdict(self.special_ids), "vocabulary": self._vocabulary}
        return {**super().get_config(), **config, "max_unknown_share": self.max_unknown_share}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "PretrainedTokenizer":
        model = base64.b64decode(config["sentencepiece"])
        special_ids, share = (
            SpecialIds(**config["special_ids"]),
            config.get("max_unknown_share", 0.0),
        )
        return cls(model, special_ids, config["vocabulary"], share)
