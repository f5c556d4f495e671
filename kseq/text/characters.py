"""Unicode's categories and letter cases, as tables that a graph can look up."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.unicode import character_sizes
from kseq.text.vectors import as_int, gather, indices_of, look_up, next_values, previous_values

CATEGORIES = (
    *("Cn", "Cc", "Cf", "Co", "Cs", "Ll", "Lm", "Lo", "Lt", "Lu", "Lx", "Mc", "Me", "Mn", "Nd"),
    *("Nl", "No", "Pc", "Pd", "Pe", "Pf", "Pi", "Po", "Ps", "Sc", "Sk", "Sm", "So", "Sx", "Zs"),
)
"""Unicode's general categories, with three changes.

`Zs` is all white space. `Lx` is the letters of scripts that put no spaces between words, and `Sx`
is emoji.
"""

NUM_CODES = 0x20000
"""The code points that tables list. The last one stands for all later ones."""

_UNSPACED = ((0x0E00, 0x0F00), (0x1780, 0x1800), (0x3000, 0xA000), (0xFF66, 0xFFA0))
_EMOJI = ((0x231A, 0x2400), (0x2600, 0x27C0), (0x2B00, 0x2C00), (0x1F000, 0x1FB00))
_BLOCK = 128


class CodeTable:
    """A value for each code point, stored in blocks that equal ranges share."""

    def __init__(self, values: np.ndarray) -> None:
        blocks: dict[bytes, int] = {}
        rows = values.astype("int32").reshape(-1, _BLOCK)
        self._index = np.array([blocks.setdefault(row.tobytes(), len(blocks)) for row in rows])
        self._values = np.frombuffer(b"".join(blocks), "int32")

    def __call__(self, codes: Tensor) -> Tensor:
        """Returns the value of each of `codes`."""
        codes = ops.minimum(codes, _BLOCK * len(self._index) - 1)
        return look_up(
            self._values, look_up(self._index, codes // _BLOCK) * _BLOCK + codes % _BLOCK
        )


@dataclass(frozen=True)
class Characters:
    """A text, with a description of the character to which each of its bytes belongs.

    Bytes that are not UTF-8 count as U+FFFD. Results are cached, so a loop's body or a branch
    must make an instance of its own: a graph cannot use its tensors outside it.
    """

    text: Tensor

    @cached_property
    def offsets(self) -> Tensor:
        """For each byte, how many bytes of its character come before it."""
        follows = as_int(ops.equal(self.text // 64, 2)) * ops.minimum(indices_of(self.text), 1)
        return follows * (1 + previous_values(follows * (1 + previous_values(follows))))

    @cached_property
    def is_first(self) -> Tensor:
        """Whether each byte starts a character."""
        return ops.equal(self.offsets, 0)

    @cached_property
    def codes(self) -> Tensor:
        """The code point at each byte."""
        sizes, following = character_sizes(self.text), self.text
        codes = self.text % look_up(np.array([1, 128, 32, 16, 8]), sizes)
        for size in (2, 3, 4):
            following = next_values(following)
            codes = ops.where(sizes >= size, 64 * codes + following % 64, codes)
        firsts = indices_of(codes) - self.offsets
        return ops.where(gather(sizes, firsts) > self.offsets, gather(codes, firsts), 0xFFFD)

    @cached_property
    def categories(self) -> Tensor:
        """The index into `CATEGORIES` at each byte."""
        # Past the table come rare Chinese characters, and then the tags of flags.
        codes = ops.where((self.codes >= NUM_CODES) & (self.codes < 0x40000), 0x4E00, self.codes)
        return _category_table()(codes)

    def are(self, *categories: str) -> Tensor:
        """Returns whether each byte is in one of `categories`, such as "Lu", or "L" for letters."""
        return gather(_category_mask(categories), self.categories)

    def are_among(self, characters: str) -> Tensor:
        """Returns whether each byte belongs to one of `characters`."""
        codes = np.array([*map(ord, characters)], "int32")
        return ops.any(ops.equal(self.codes[:, None], codes), axis=1)

    @cached_property
    def is_space(self) -> Tensor:
        """Whether each byte belongs to white space."""
        return self.are("Zs")

    @cached_property
    def is_wordy(self) -> Tensor:
        """Whether each byte belongs to a letter, a combining mark or a digit."""
        return self.are("L", "M", "N")

    @cached_property
    def continues_word(self) -> Tensor:
        """Whether each byte is in the same word, or the same character, as the byte before it."""
        joins = self.is_wordy & ~self.are("Lx")
        return (joins & previous_values(joins)) | ~self.is_first

    @cached_property
    def lower(self) -> Tensor:
        """The text in lower case. A letter whose size in bytes would change is left as it is."""
        return self._recased(str.lower)

    @cached_property
    def upper(self) -> Tensor:
        """The text in capitals, with the same exception as `lower`."""
        return self._recased(str.upper)

    def _recased(self, recase: Callable[[str], str]) -> Tensor:
        packed = _case_table(recase)(self.codes)
        byte = packed // look_up(np.array([1, 1 << 8, 1 << 16, 1 << 24]), self.offsets) % 256
        return ops.where(packed > 0, byte, self.text)


@cache
def category_indices() -> np.ndarray:
    """Returns the index into `CATEGORIES` of each of the first `NUM_CODES` code points."""
    characters = list(map(chr, range(NUM_CODES)))
    index = {name: n for n, name in enumerate(CATEGORIES)}
    names = ("Zs" if char.isspace() else unicodedata.category(char) for char in characters)
    indices = np.array([index[name] for name in names])
    for ranges, old, new in ((_UNSPACED, ("Lo", "Lm"), "Lx"), (_EMOJI, ("So", "Sk", "Cn"), "Sx")):
        for start, stop in ranges:
            block = indices[start:stop]
            block[np.isin(block, [index[name] for name in old])] = index[new]
    indices[-1] = index["Cf"]
    return indices


@cache
def _category_mask(categories: tuple[str, ...]) -> np.ndarray:
    return np.array([name.startswith(categories) for name in CATEGORIES])


@cache
def _category_table() -> CodeTable:
    return CodeTable(category_indices())


@cache
def _case_table(recase: Callable[[str], str]) -> CodeTable:
    """Returns the bytes of each character after `recase`, packed in an int; or 0 for no change."""
    packed = np.zeros(0x2200, "int32")  # Later scripts with cases are historical or rare.
    for code in range(len(packed)):
        old, new = chr(code).encode(), recase(chr(code)).encode()
        if old != new and len(old) == len(new):
            packed[code] = int.from_bytes(new, "little")
    return CodeTable(packed)
