"""SentencePiece's tokenizers, as graphs that give the same ids."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from sentencepiece import sentencepiece_model_pb2 as proto

from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SPACE_MARK, Tokenizer
from kseq.text import ops
from kseq.text.code_points import insert_before
from kseq.text.ops import Tensor
from kseq.text.pieces import IMPOSSIBLE_SCORE, Piece, Vocabulary
from kseq.text.rewriting import Rewriter, collapse_spaces
from kseq.text.unicode import END, SPACE, match_sizes, replace_with_spaces, strip_end
from kseq.text.vectors import last_index, next_values

_Model = proto.ModelProto  # type: ignore[attr-defined]
_Kind = _Model.SentencePiece
_Algorithm = proto.TrainerSpec  # type: ignore[attr-defined]
_UNKNOWN_PENALTY = 10  # SentencePiece scores an unknown piece this far below the lowest score.
_rewriter = cache(Rewriter.from_sentencepiece)


def sentencepiece_graph(tokenizer: Tokenizer) -> Callable[[Tensor], Tensor] | None:
    """Returns `tokenizer.encode` as a function of tensors, or None if no graph reproduces it.

    The function maps UTF-8 bytes that end in `END` to their ids, followed by one extra id.
    """
    model = _Model.FromString(tokenizer.model)
    if isinstance(tokenizer, PretrainedTokenizer) and not _is_reproducible(tokenizer, model):
        return None
    return partial(_encode, tokenizer, model, _vocabulary(tokenizer, model))


def _is_reproducible(tokenizer: PretrainedTokenizer, model: Any) -> bool:
    trainer = model.trainer_spec
    if trainer.model_type == _Algorithm.UNIGRAM:
        return True
    if _foreign_pieces(tokenizer, model) or any(p.type == _Kind.UNUSED for p in model.pieces):
        return False
    if trainer.model_type == _Algorithm.WORD:
        return not (trainer.treat_whitespace_as_suffix or trainer.byte_fallback)
    pieces = {entry.piece for entry in model.pieces if entry.type == _Kind.NORMAL}
    return {entry.piece for entry in model.pieces} >= set().union(*pieces)  # Merges start there.


def _encode(tokenizer: Tokenizer, model: Any, vocabulary: Vocabulary, text: Tensor) -> Tensor:
    """Normalises `text`, and splits it by the model's algorithm."""
    has_code = bool(getattr(tokenizer, "language_codes", [])) and starts_with_language_code(text)
    if isinstance(tokenizer, PretrainedTokenizer):
        text = _normalize(model, text)
    elif tokenizer.line_prefix:
        text = _with_leading_space(text)
    match model.trainer_spec.model_type:
        case _Algorithm.CHAR:
            return vocabulary.tokenize_longest_match(text, is_border=text >= 0)
        case _Algorithm.WORD:
            is_border = (match_sizes(f" {SPACE_MARK}", text) > 0) | ops.equal(text, END)
            return vocabulary.tokenize_longest_match(text, is_border)
        case _Algorithm.BPE:
            return vocabulary.tokenize_byte_pairs(text)
    return vocabulary.tokenize_unigram(text, has_code)


def _normalize(model: Any, text: Tensor) -> Tensor:
    """Returns `text` as the model's normaliser leaves it, with spaces for its space marks."""
    normalizer, is_suffix = model.normalizer_spec, model.trainer_spec.treat_whitespace_as_suffix
    if normalizer.precompiled_charsmap:
        text = _rewriter(normalizer.precompiled_charsmap)(text)
    text = _with_leading_space(text)
    if normalizer.remove_extra_whitespaces:
        text = strip_end(replace_with_spaces(SPACE_MARK, collapse_spaces(text)))
    else:
        text = replace_with_spaces(SPACE_MARK, text)
    if is_suffix or not normalizer.add_dummy_prefix:
        text = text[ops.minimum(1, last_index(text)) :]
    if is_suffix and normalizer.add_dummy_prefix:
        text = insert_before(text, ops.equal(text, END) & (last_index(text) > 0), SPACE)
    return text


def _with_leading_space(text: Tensor) -> Tensor:
    return ops.concatenate([ops.array([SPACE], "int32"), text])


def starts_with_language_code(text: Tensor) -> Tensor:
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
    custom = dict.fromkeys(entry.piece for entry in entries if entry.type == _Kind.USER_DEFINED)
    scores |= {piece: 0.1 * (len(piece.encode()) - 1) for piece in custom}  # SentencePiece's bonus.
    codes = []
    if isinstance(tokenizer, PretrainedTokenizer):
        # Marian numbers the pieces of two models, so it may have an id for an unknown character.
        scores |= dict.fromkeys(_foreign_pieces(tokenizer, model), IMPOSSIBLE_SCORE)
        codes = tokenizer.language_codes
    pieces = [
        Piece(_to_bytes(piece), id_of(piece), score, is_whole=piece in custom)
        for piece, score in scores.items()
    ]
    pieces += [Piece(_to_bytes(SPACE_MARK + code), id_of(code), 0, True) for code in codes]
    byte_ids = [id_of(entry.piece) for entry in entries if entry.type == _Kind.BYTE]
    return Vocabulary(pieces, byte_ids or tokenizer.unknown_id or 0, unknown_score)


def _foreign_pieces(tokenizer: PretrainedTokenizer, model: Any) -> list[str]:
    """Returns the pieces of text that have an id, but that the SentencePiece `model` lacks."""
    own = {entry.piece for entry in model.pieces}
    foreign = (piece for piece in tokenizer.vocabulary() if piece and piece not in own)
    return [piece for piece in foreign if tokenizer.piece_id(piece) != tokenizer.unknown_id]


def _to_bytes(piece: str) -> bytes:
    """Returns a piece as UTF-8, with a space for SentencePiece's space mark."""
    return piece.replace(SPACE_MARK, " ").encode()
