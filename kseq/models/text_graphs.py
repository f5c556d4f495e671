"""Each of `kseq.data`'s tokenizers as a graph that gives the same ids."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from keras import ops
from sentencepiece import sentencepiece_model_pb2 as proto

from kseq.data import PretrainedTokenizer, Tokenizer
from kseq.data.json_tokenizer import JsonTokenizer
from kseq.data.labelling.readers import EDGE, HALF_SPELLING, UNKNOWN, WordReader
from kseq.data.tokenizer import SPACE_MARK
from kseq.layers.text.pieces import NEVER, Piece, Vocabulary
from kseq.layers.text.prefixes import with_prefix
from kseq.layers.text.rewriting import Rewriter, squeezed
from kseq.layers.text.trie import Trie
from kseq.layers.text.unicode import (
    END,
    SPACE,
    as_spaces,
    character_sizes,
    is_ink,
    sizes_of,
    stripped,
    white_space,
)
from kseq.layers.text.vectors import at, following, last, near, places, preceding, where_true
from kseq.layers.types import Tensor
from kseq.models.export_plan import Status

_Model = proto.ModelProto  # type: ignore[attr-defined]
_Kind = _Model.SentencePiece
_UNKNOWN_PENALTY = 10  # SentencePiece's, below the lowest score of a piece.


@dataclass(frozen=True)
class TokenGraph:
    """`Codec`'s steps from a source to its ids.

    Attributes:
        prefix, known_prefixes: `Codec`'s `source_prefix` and `translation_prefixes`.
        reads_prompts: Whether it is for a language model, which takes blank text too.
    """

    tokenizer: Tokenizer
    prefix: str = ""
    known_prefixes: Sequence[str] = ()
    reads_prompts: bool = False

    @staticmethod
    def can_run(tokenizer: Tokenizer | None) -> bool:
        if not isinstance(tokenizer, PretrainedTokenizer):
            return not isinstance(tokenizer, JsonTokenizer | None)
        model = _Model.FromString(tokenizer.model)
        trainer, normalizer = model.trainer_spec, model.normalizer_spec
        opens_words = normalizer.add_dummy_prefix and not trainer.treat_whitespace_as_suffix
        return bool(trainer.model_type == trainer.UNIGRAM and opens_words)

    def __call__(self, text: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The `tokens`, with the end id last, and perhaps a `status`; and how many tokens count."""
        model = _Model.FromString(self.tokenizer.model)
        by_word = self.reads_prompts and self.tokenizer.kind == "word"
        spaces = white_space() if by_word else "\N{NO-BREAK SPACE}"
        text = as_spaces(spaces, text)
        text = stripped(text, is_ink(text))
        is_blank = ops.equal(last(text), 0)
        if self.prefix or self.known_prefixes:
            text = with_prefix(text, self.prefix, self.known_prefixes)
        codes = getattr(self.tokenizer, "language_codes", [])
        has_code = bool(codes) and _starts_with_code(text)
        if model.normalizer_spec.precompiled_charsmap:
            text = Rewriter.from_sentencepiece(model.normalizer_spec.precompiled_charsmap)(text)
        if self.tokenizer.opening:
            text = ops.concatenate([ops.array([SPACE], "int32"), text])
        if by_word or model.normalizer_spec.remove_extra_whitespaces:
            text = squeezed(text)

        tokens = self._cut(_vocabulary(self.tokenizer, model), text, has_code)
        length = ops.where(is_blank, int(self.reads_prompts), last(tokens) + 1)
        tokens = ops.where(places(tokens) < length - 1, tokens, self.tokenizer.special_ids.end)
        if not codes:
            return {"tokens": tokens}, length
        known = np.array([*map(self.tokenizer.piece_id, codes)], "int32")
        is_known = ops.any(ops.equal(tokens[0], known))
        status = ops.where(has_code & ~is_known, Status.BAD_VALUE, 0)
        return {"tokens": tokens, "status": status}, length

    def _cut(self, vocabulary: Vocabulary, text: Tensor, has_code: Tensor) -> Tensor:
        if self.tokenizer.kind == "character":
            return vocabulary.longest_pieces(text, may_end=text >= 0)
        if self.tokenizer.kind == "word":
            marks = sizes_of(f" {SPACE_MARK}", text)
            return vocabulary.longest_pieces(text, may_end=(marks > 0) | ops.equal(text, END))
        return vocabulary.likeliest_pieces(text, has_code)


def _starts_with_code(text: Tensor) -> Tensor:
    """Whether its first word has the form `>>...<<`."""
    pairs = 256 * text + following(text)
    in_first_word = ops.equal(ops.cumsum(ops.cast(ops.equal(text, SPACE), "int32"), axis=0), 0)
    closes = ops.any(in_first_word & ops.equal(pairs, int.from_bytes(b"<<")))
    return ops.equal(pairs[0], int.from_bytes(b">>")) & closes


def _vocabulary(tokenizer: Tokenizer, model: Any) -> Vocabulary:
    scores = {one.piece: one.score for one in model.pieces if one.type == _Kind.NORMAL}
    unknown_score = float(np.float32(min(scores.values(), default=0)) - _UNKNOWN_PENALTY)
    given = (one.piece for one in model.pieces if one.type == _Kind.USER_DEFINED)
    scores |= {piece: 0.1 * (len(piece.encode()) - 1) for piece in given}  # SentencePiece's bonus.
    codes = []
    if isinstance(tokenizer, PretrainedTokenizer):
        # Marian numbers the pieces of two models, so it may have an id for an unknown character.
        own = {one.piece for one in model.pieces}
        scores |= {piece: NEVER for piece in tokenizer.vocabulary() if piece and piece not in own}
        codes = tokenizer.language_codes
    pieces = [Piece(_spelt(one), tokenizer.piece_id(one), score) for one, score in scores.items()]
    pieces += [Piece(_spelt(SPACE_MARK + one), tokenizer.piece_id(one), 0, True) for one in codes]
    in_bytes = [tokenizer.piece_id(one.piece) for one in model.pieces if one.type == _Kind.BYTE]
    return Vocabulary(pieces, in_bytes or tokenizer.unknown_id or 0, unknown_score)


def _spelt(piece: str) -> bytes:
    return piece.replace(SPACE_MARK, " ").encode()


@dataclass(frozen=True)
class WordGraph:
    """`WordReader`'s steps from a sentence to its rows. `escapes` are replaced in each word."""

    reader: WordReader
    escapes: dict[str, str]

    def __call__(self, text: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The `words` and their `spans`, each with a spare row last; and their number."""
        starts, ends = _spans(is_ink(text))
        text = Rewriter.of(dict.fromkeys(white_space(), " ") | self.escapes)(text)
        words = ops.concatenate([self._ids(text)[:, None], self._spellings(text)], axis=1)
        return {"words": words, "spans": ops.stack([starts, ends], axis=1)}, last(starts)

    def _ids(self, text: Tensor) -> Tensor:
        words = {word: one for word, one in self.reader.word_ids.items() if len(word.split()) == 1}
        letters = set().union(*words)
        text = Rewriter.of({old: new for old, new in _foldings() if letters >= set(new)})(text)
        starts, ends = _spaced_spans(text)
        sizes, ids = _trie(words).longest(text)
        return ops.where(
            ops.equal(at(sizes, starts), ops.maximum(ends - starts, 1)), at(ids, starts), UNKNOWN
        )

    def _spellings(self, text: Tensor) -> Tensor:
        characters = where_true(character_sizes(text) > 0)
        ids = at(_trie(self.reader.character_ids).longest(text)[1], characters)
        starts, ends = (one[:, None] for one in _spaced_spans(at(text, characters)))
        # Slots hold an edge, the characters and an edge; of too many, the first and last few.
        slots, size = ops.arange(2 * HALF_SPELLING, dtype="int32"), ends - starts + 2
        slots += ops.cast(slots >= HALF_SPELLING, "int32") * ops.maximum(
            size - 2 * HALF_SPELLING, 0
        )
        spelt = ops.maximum(near(ids, starts + slots - 1), UNKNOWN)
        spelt = ops.where(ops.equal(slots, 0) | ops.equal(slots, size - 1), EDGE, spelt)
        return ops.where(slots < size, spelt, 0)


def _trie(ids: dict[str, int]) -> Trie:
    return Trie.of({string.encode(): one for string, one in ids.items()})


def _spaced_spans(text: Tensor) -> tuple[Tensor, Tensor]:
    return _spans(ops.not_equal(text, SPACE) & ops.not_equal(text, END))


def _spans(ink: Tensor) -> tuple[Tensor, Tensor]:
    """Where each run of `ink` starts, and the place after it."""
    ink = ops.cast(ink, "int32")
    return where_true(ink > preceding(ink)), where_true(ink > following(ink)) + 1


@cache
def _foldings() -> list[tuple[str, str]]:
    characters = map(chr, range(sys.maxunicode + 1))
    return [(one, one.casefold()) for one in characters if one != one.casefold()]


TextGraph = Callable[[Tensor], tuple[dict[str, Tensor], Tensor]]
