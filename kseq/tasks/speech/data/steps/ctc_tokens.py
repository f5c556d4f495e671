"""What the steps of a CTC job need to know of each token's spelling."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kseq.text.characters import CATEGORIES, NUM_CODES, category_indices
from kseq.text.ops import Tensor
from kseq.text.unicode import character_sizes
from kseq.text.vectors import look_up

_WITHIN_WORDS = "'’-\N{REPLACEMENT CHARACTER}"  # The last is a part of a character.


class TokenSet:
    """The ids whose spellings pass `test`. A call returns whether each of some ids is one."""

    def __init__(self, spellings: Sequence[bytes], test: Callable[[bytes], object]) -> None:
        self._table = np.array([bool(test(spelling)) for spelling in spellings], "uint8")

    def __call__(self, ids: Tensor) -> Tensor:
        return look_up(self._table, ids) > 0


@dataclass(frozen=True)
class TokenFacts:
    """Sets of tokens, and the sizes of their characters.

    Attributes:
        has_text: All but the blank, the unknown token and the other special ones.
        is_space: Those that are white space alone.
        is_spaced: Those that start with a space.
        opens_word: Those before which any word has ended.
        closes_word: Those after which no word goes on.
        sizes: For a byte, the size of the character that it starts, or 0. For other tokens, 1.
    """

    has_text: TokenSet
    is_space: TokenSet
    is_spaced: TokenSet
    opens_word: TokenSet
    closes_word: TokenSet
    sizes: np.ndarray

    @classmethod
    def of(cls, spellings: Sequence[bytes], are_words: bool) -> "TokenFacts":
        """Returns the facts of a vocabulary. If `are_words`, each piece is a whole word."""

        def opens(spelling: bytes) -> bool:
            return not spelling or is_border(spelling.decode(errors="replace")[0])

        def closes(spelling: bytes) -> bool:
            is_word = are_words and len(spelling) > 1
            return is_word or not spelling or is_border(spelling.decode(errors="replace")[-1])

        single_bytes = [spelling[0] if len(spelling) == 1 else 0 for spelling in spellings]
        return cls(
            has_text=TokenSet(spellings, bool),
            is_space=TokenSet(spellings, bytes.isspace),
            is_spaced=TokenSet(spellings, lambda spelling: spelling[:1].isspace()),
            opens_word=TokenSet(spellings, opens),
            closes_word=TokenSet(spellings, closes),
            sizes=character_sizes(np.array(single_bytes, "int32")),
        )


def is_border(character: str) -> bool:
    """Returns whether a word may start or end on either side of `character`.

    >>> [*map(is_border, "a' ,猫")]
    [False, False, True, True, True]
    """
    if unicodedata.category(character) == "Lo":  # Some scripts put no spaces between words.
        code = ord(character)
        return code >= NUM_CODES or CATEGORIES[category_indices()[code]] == "Lx"
    return unicodedata.category(character)[0] in "PSZ" and character not in _WITHIN_WORDS
