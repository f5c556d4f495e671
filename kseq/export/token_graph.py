"""The SentencePiece tokenizers of `kseq.data`, as graphs that give the same ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops
from sentencepiece import sentencepiece_model_pb2 as proto

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SPACE_MARK, Tokenizer
from kseq.export.plan import Status
from kseq.layers.types import Tensor
from kseq.text.pieces import IMPOSSIBLE_SCORE, Piece, Vocabulary
from kseq.text.prefixes import with_prefix
from kseq.text.rewriting import Rewriter, collapse_spaces
from kseq.text.unicode import (
    END,
    SPACE,
    is_non_space,
    match_sizes,
    replace_with_spaces,
    strip_to_mask,
    white_space,
)
from kseq.text.vectors import indices_of, last_index, next_values

_Model = proto.ModelProto  # type: ignore[attr-defined]
_Kind = _Model.SentencePiece
_UNKNOWN_PENALTY = 10  # SentencePiece scores an unknown piece this far below the lowest score.

TokenizerGraph = Callable[[Tensor], tuple[dict[str, Tensor], Tensor]]
"""A tokenizer on tensors. It maps bytes that end in `END` to named outputs and their length."""


def tokenizer_graph(
    tokenizer: Tokenizer | None,
    prefix: str = "",
    known_prefixes: Sequence[str] = (),
    reads_prompts: bool = False,
) -> TokenizerGraph | None:
    """Returns the graph that gives the ids of `tokenizer`, or None if no graph reproduces it."""
    if isinstance(tokenizer, JsonTokenizer | None):
        return None
    if isinstance(tokenizer, PretrainedTokenizer):
        model = _Model.FromString(tokenizer.model)
        trainer, normalizer = model.trainer_spec, model.normalizer_spec
        opens_words = normalizer.add_dummy_prefix and not trainer.treat_whitespace_as_suffix
        if trainer.model_type != trainer.UNIGRAM or not opens_words:
            return None
    return SentencePieceGraph(tokenizer, prefix, known_prefixes, reads_prompts)


@dataclass(frozen=True)
class SentencePieceGraph:
    """A `TokenizerGraph` that turns a source text into the same ids as `Codec` does.

    Attributes:
        tokenizer: A tokenizer that is a SentencePiece model.
        prefix: The task prefix for a text that starts with none of `known_prefixes`.
        known_prefixes: The task prefixes that a text may start with, in any letter case.
        reads_prompts: Whether it is for a language model, which takes blank text too.
    """

    tokenizer: Tokenizer
    prefix: str = ""
    known_prefixes: Sequence[str] = ()
    reads_prompts: bool = False

    def __call__(self, text: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Returns the outputs `tokens`, with the end id last, and the number of real tokens.

        If the tokenizer has language codes, the output `status` reports an unknown code.
        """
        model = _Model.FromString(self.tokenizer.model)
        by_word = self.reads_prompts and self.tokenizer.kind == "word"
        spaces = white_space() if by_word else "\N{NO-BREAK SPACE}"
        text = replace_with_spaces(spaces, text)
        text = strip_to_mask(text, is_non_space(text))
        is_blank = ops.equal(last_index(text), 0)
        if self.prefix or self.known_prefixes:
            text = with_prefix(text, self.prefix, self.known_prefixes)
        codes = getattr(self.tokenizer, "language_codes", [])
        has_code = bool(codes) and _starts_with_language_code(text)
        if model.normalizer_spec.precompiled_charsmap:
            text = Rewriter.from_sentencepiece(model.normalizer_spec.precompiled_charsmap)(text)
        if self.tokenizer.line_prefix:
            text = ops.concatenate([ops.array([SPACE], "int32"), text])
        if by_word or model.normalizer_spec.remove_extra_whitespaces:
            text = collapse_spaces(text)

        tokens = self._segment(_vocabulary(self.tokenizer, model), text, has_code)
        length = ops.where(is_blank, int(self.reads_prompts), last_index(tokens) + 1)
        tokens = ops.where(indices_of(tokens) < length - 1, tokens, self.tokenizer.special_ids.end)
        if not codes:
            return {"tokens": tokens}, length
        known = np.array([*map(self.tokenizer.piece_id, codes)], "int32")
        is_known = ops.any(ops.equal(tokens[0], known))
        status = ops.where(has_code & ~is_known, Status.BAD_VALUE, 0)
        return {"tokens": tokens, "status": status}, length

    def _segment(self, vocabulary: Vocabulary, text: Tensor, has_code: Tensor) -> Tensor:
        """Splits normalised text into token ids, by the rule for the tokenizer's kind."""
        if self.tokenizer.kind == "character":
            return vocabulary.tokenize_longest_match(text, may_end=text >= 0)
        if self.tokenizer.kind == "word":
            is_boundary = (match_sizes(f" {SPACE_MARK}", text) > 0) | ops.equal(text, END)
            return vocabulary.tokenize_longest_match(text, may_end=is_boundary)
        return vocabulary.tokenize_unigram(text, has_code)


def _starts_with_language_code(text: Tensor) -> Tensor:
    """Returns whether the first word of `text` has the form `>>...<<`."""
    pairs = 256 * text + next_values(text)
    in_first_word = ops.equal(ops.cumsum(ops.cast(ops.equal(text, SPACE), "int32"), axis=0), 0)
    closes = ops.any(in_first_word & ops.equal(pairs, int.from_bytes(b"<<")))
    return ops.equal(pairs[0], int.from_bytes(b">>")) & closes


def _vocabulary(tokenizer: Tokenizer, model: Any) -> Vocabulary:
    """Builds the graph's vocabulary from a tokenizer and its parsed SentencePiece `model`."""
    entries, id_of = model.pieces, tokenizer.piece_id
    scores = {entry.piece: entry.score for entry in entries if entry.type == _Kind.NORMAL}
    unknown_score = float(np.float32(min(scores.values(), default=0)) - _UNKNOWN_PENALTY)
    custom = (entry.piece for entry in entries if entry.type == _Kind.USER_DEFINED)
    scores |= {piece: 0.1 * (len(piece.encode()) - 1) for piece in custom}  # SentencePiece's bonus.
    codes = []
    if isinstance(tokenizer, PretrainedTokenizer):
        # Marian numbers the pieces of two models, so it may have an id for an unknown character.
        own = {entry.piece for entry in entries}
        foreign = (piece for piece in tokenizer.vocabulary() if piece and piece not in own)
        scores |= dict.fromkeys(foreign, IMPOSSIBLE_SCORE)
        codes = tokenizer.language_codes
    pieces = [Piece(_to_bytes(piece), id_of(piece), score) for piece, score in scores.items()]
    pieces += [Piece(_to_bytes(SPACE_MARK + code), id_of(code), 0, True) for code in codes]
    byte_ids = [id_of(entry.piece) for entry in entries if entry.type == _Kind.BYTE]
    return Vocabulary(pieces, byte_ids or tokenizer.unknown_id or 0, unknown_score)


def _to_bytes(piece: str) -> bytes:
    """Returns a piece as UTF-8, with a space for SentencePiece's space mark."""
    return piece.replace(SPACE_MARK, " ").encode()
