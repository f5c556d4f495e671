"""What the steps after `tokenize` need to know of a source's tokens."""

from functools import lru_cache

import numpy as np

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.vectors import as_int, indices_of, look_up


def describe_tokens(tokenizer: Tokenizer, tokens: Tensor, count: Tensor) -> dict[str, Tensor]:
    """Returns how many of the first `count` tokens are unknown, and the `widths` of all.

    A token's width is the number of its characters, white space aside. Unknown tokens within
    the tokenizer's `max_unknown_share` are not counted.
    """
    unknown_id = -1 if tokenizer.unknown_id is None else tokenizer.unknown_id
    is_unknown = ops.equal(tokens, unknown_id) & (indices_of(tokens) < count)
    widths = look_up(_widths(tokenizer), tokens)
    unknown = ops.sum(as_int(is_unknown))
    if percent := round(100 * tokenizer.max_unknown_share):
        unknown *= as_int(100 * unknown > percent * (count - 1))  # The end id is no text.
    return {"widths": widths, "num_tokens": count, "num_unknown": unknown}


@lru_cache(maxsize=8)
def _widths(tokenizer: Tokenizer) -> np.ndarray:
    ignored = bytes([*range(0x80, 0xC0), *b" \t\n\r"])  # With the later bytes of a character.
    widths = np.array([len(piece.translate(None, ignored)) for piece in tokenizer.spellings()])
    if tokenizer.unknown_id is not None:
        widths[tokenizer.unknown_id] = 1
    return widths
