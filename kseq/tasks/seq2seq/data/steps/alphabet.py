"""The characters that a vocabulary knows, and the letters that it leaves out of its own words."""

import itertools
import unicodedata
from functools import cache, lru_cache

import numpy as np

from kseq.data.tokenizers.tokenizer import NUM_RESERVED_IDS, Tokenizer
from kseq.text import ops
from kseq.text.characters import NUM_CODES, Characters, CodeTable
from kseq.text.ops import Tensor
from kseq.text.protocol import INVALID_BYTE
from kseq.text.trie import Trie
from kseq.text.vectors import as_int, gather, indices_of, look_up, previous_true, previous_values

LOST_LETTER = bytes([INVALID_BYTE]) * 2
"""The spelling of the unknown token. It has the size of each letter that can take its place."""

_CASED_AND_LIGATURES = (*range(0x2000), *range(0xFB00, 0xFB07))
# T5 translates into German, French and Romanian, yet has no token for these words' marked letters.
# A dot stands for a word's end, and the longest opening wins.
_OPENINGS = {
    "German": """
        Äb Äch Äck Äder Äg Äh Ält Ämt Änd Ängst Äon Äpf Äqu Är Äs Ästh Ät Äug Äuß Äuss Äx Öd Öf
        Ök Öl Öre Ört Öse Öst Œuvre
        """,
    "French": """
        À. Âg Âm Ân Âp Ça. Èr Êt Ôtez Ôter Œuvre Œil Œuf œuvr œil œuf œcu cœur chœur sœur bœuf mœur
        nœud vœu fœt manœuvr Noël Israël Citroën canoë aiguë ambiguë. ambiguït aïe androï archaï
        astéroï caï caraï cocaï coï égoï faï haï hébraï héroï inouï jamaï judaï laï maï mosaï naï
        ouï paï paranoï stéroï stoï thaï thyroï
        """,
    "Romanian": """
        Șa Șarp Șc Șe Șf Și Șl Șm Șn Șo Șp Șt Șu Șv Țar Țăr Țâ Țeav Țel Țep Țes Țev Ție Țig Țin Țip
        Țuic
        """,
}
_LANGUAGES = (None, *_OPENINGS)


@lru_cache(maxsize=8)
def known_characters(tokenizer: Tokenizer) -> CodeTable | None:
    """Returns a table with 1 for each character that a network knows, or None if it knows all.

    A character that kseq's own vocabulary spells only in bytes never occurred in training.
    """
    if tokenizer.unknown_id is None and type(tokenizer) is not Tokenizer:
        return None
    if tokenizer.unknown_id is None:
        known = set("".join(tokenizer.vocabulary()[NUM_RESERVED_IDS:]))
    else:
        known = set(b" ".join(tokenizer.spellings()).decode(errors="ignore"))
        # Its normaliser may turn a letter into a known one, such as by dropping an accent.
        letters = filter(str.isalpha, map(chr, _CASED_AND_LIGATURES))
        plain = (c for c in letters if unicodedata.normalize("NFKD", c.lower())[0] in known)
        known.update(letter for letter in plain if not tokenizer.unknown_parts(letter))
    table = np.zeros(NUM_CODES, "int32")
    table[[code for code in map(ord, known) if code < NUM_CODES - 1]] = 1
    return CodeTable(table)


def language_of(prefix: str) -> int:
    """Returns the number of the listed language that a task's prefix ends with, or 0."""
    name = prefix.strip(" :").rpartition(" ")[2].capitalize()
    return _LANGUAGES.index(name) if name in _LANGUAGES else 0


def restore_letters(text: Tensor, language: Tensor = 0) -> Tensor:
    """Puts the right letter in place of `LOST_LETTER`, wherever the word around it is listed.

    `language` is a result of `language_of`. For 0, the words of all languages count.
    """
    trie, offsets, letters = _openings()
    characters = Characters(text)
    is_lost = ops.equal(text, INVALID_BYTE)
    is_letter = characters.is_wordy | is_lost
    # All that is no letter looks alike, so that a listed word can require its end.
    spelling = ops.where(is_letter, text + language * as_int(is_lost), ord("."))
    _, words = trie.longest_matches(spelling, ~previous_values(is_letter))
    start = previous_true(~(is_letter & previous_values(is_letter)))
    word = gather(words, start)
    place = indices_of(text) - start - look_up(offsets, word + 1)
    is_listed = (word >= 0) & (place >= 0) & (place < len(LOST_LETTER))
    return ops.where(is_listed, look_up(letters, ops.where(is_listed, 2 * word + place, 0)), text)


@cache
def _openings() -> tuple[Trie, np.ndarray, np.ndarray]:
    """Returns a trie of the listed words with a letter lost, its offset in each, and its bytes.

    In the trie, the bytes of a lost letter are raised by the number of the language.
    """
    entries: dict[bytes, int] = {}
    offsets, letters = [0], b""
    for language, words in enumerate(_OPENINGS.values(), 1):
        for word in words.split():
            lost = next(letter for letter in word if letter in "ÄÖÀÂÇÈÊÔŒȘȚœëï")
            before, _, after = word.encode().partition(lost.encode())
            # In an unknown language, a lone lost letter could be anything.
            numbers = [language] if word == f"{lost}." else [language, 0]
            for number, start in itertools.product(numbers, (before, before.capitalize())):
                key = start + bytes(byte + number for byte in LOST_LETTER) + after
                entries.setdefault(key, len(offsets) - 1)
            offsets.append(len(before))
            letters += lost.encode()
    return Trie.from_entries(entries), np.array(offsets), np.frombuffer(letters, "uint8")
