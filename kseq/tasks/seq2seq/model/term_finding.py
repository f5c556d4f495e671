"""Finds the terms that a correction teaches: words that the model lacks, with their translations.

A wrong term would harm other sentences, while a missing one only leaves them as they were. So each
rule here prefers no term. The thresholds were chosen on Multi30k, with the validation words of
`benchmarks/rare_words.py`.
"""

from collections.abc import Callable, Iterator

import numpy as np

from kseq.tasks.seq2seq.data.glossary import lower_case
from kseq.tasks.seq2seq.model.word_dependence import Dependence, Word

# Rarities.
_CONTENT = 5.0  # Below it are articles and the like, which a translation may well leave out.
_RARE = 7.5  # That of the 1,800th token.
_SPELT = 12.0  # No single token is so rare.
_UNSEEN = 15.0  # Such a word is unknown, even if the model is sure that "newspaper" means "new".

# Log-probabilities.
_SURPRISING = 7.0
_SURPRISING_IF_UNSEEN = 5.0  # The first letters of a word that the model spells out may be right.
_KNOWN = 1.5  # The greatest surprise at its own translation of a word that the model knows.
_EXPLAINS = 2.0  # The gain by which a source word accounts for a target word.
_SHARES = 4.0  # The gain by which a second source word is a part of a compound.

# A link is a gain, plus weak signs for the words that give none.
_SHIFT_WEIGHT = 4.0
_NEARNESS_WEIGHT = 2.0
_NEAR = 0.25  # As a share of the sentence.
_MIN_LINK = 2.0
_MARGIN = 1.5  # The factor by which a link must beat its rivals.


def find_terms(
    source: list[Word],
    measure_corrected: Callable[[], Dependence],
    measure_own: Callable[[], Dependence],
) -> dict[str, str]:
    """Returns the terms of a correction.

    A target word is new if it is rare, and the model found it improbable. A source word is left
    over if it accounts for no other target word. A term joins a new word to a left-over one that
    is rare, and that the model cannot translate by itself.

    Args:
        source: The words of the source.
        measure_corrected: Returns how the corrected target depends on them.
        measure_own: Returns how the model's own translation does. It costs a search.
    """
    if not _are_rare(source).any():
        return {}
    corrected, is_unseen = measure_corrected(), _rarities(source) >= _UNSEEN
    least = _SURPRISING_IF_UNSEEN if is_unseen.any() else _SURPRISING
    is_new = (corrected.surprises >= least) & _are_rare(corrected.words)
    if not is_new.any():
        return {}
    gains = corrected.gains
    old_gains, new_gains = np.where(is_new, 0, gains).max(axis=1), gains[:, is_new].max(axis=1)
    is_left = old_gains < np.maximum(new_gains, _EXPLAINS)
    is_left &= _rarities(source) >= _CONTENT
    is_known = _are_known(source, measure_own(), corrected.words) & ~is_unseen
    is_unknown = is_left & _are_rare(source) & ~is_known
    links = _links(corrected) * is_new * is_left[:, None]

    terms = {}
    for start, stop, column in _pairs(links, gains, is_left, is_unknown, is_new):
        term = " ".join(word.text for word in source[start:stop])
        translation = corrected.words[column].text
        # A capital at the start of a sentence is no part of the word, unless the word is a name.
        if term != translation and start == 0 and not term.isupper():
            term = lower_case(term[0]) + term[1:]
            has_capitals = any(word.text[0].isupper() for word in corrected.words[1:])
            if column == 0 and not has_capitals and translation.istitle():
                translation = translation.lower()
        is_shouted = translation.isupper() and not term.isupper()  # It was read in lower case.
        is_partial = stop - start > 1 and translation in term.split()
        if not (is_shouted or is_partial):
            terms[term] = translation
    return terms


def _rarities(words: list[Word]) -> np.ndarray:
    return np.array([word.rarity for word in words])


def _are_rare(words: list[Word]) -> np.ndarray:
    return np.array([word.is_plain and word.rarity >= _RARE for word in words], bool)


def _are_known(source: list[Word], own: Dependence, corrected: list[Word]) -> np.ndarray:
    """Returns whether the model's `own` translation has a sure word for each source word."""
    if not own.words:
        return np.zeros(len(source), bool)
    is_sure, columns = own.surprises <= _KNOWN, own.gains.argmax(axis=1)
    has_effect = own.gains.max(axis=1) >= _EXPLAINS
    is_spelt, rarities = _rarities(source) >= _SPELT, _rarities(own.words)
    # Models copy or garble a word that they cannot read, and may be sure of that too.
    is_translated = has_effect & is_sure[columns] & ~(is_spelt & (rarities[columns] >= _SPELT))
    # A known word may have no effect: "on a bench" gives "sitzt" even without "sitting".
    is_kept = np.isin([word.text for word in own.words], [word.text for word in corrected])
    is_guess = is_sure & (rarities >= _CONTENT) & (own.gains.max(axis=0) < _EXPLAINS) & ~is_kept
    return np.asarray(is_translated | (~has_effect & ~is_spelt & is_guess.any()))


def _links(corrected: Dependence) -> np.ndarray:
    """Returns the evidence that each target word stands for each source word."""
    rows, columns = ((np.arange(size) + 0.5) / size for size in corrected.gains.shape)
    nearness = np.maximum(1 - abs(rows[:, None] - columns) / _NEAR, 0)
    signs = _SHIFT_WEIGHT * corrected.shifts + _NEARNESS_WEIGHT * nearness
    return np.asarray(np.maximum(corrected.gains, 0) + signs)


def _pairs(
    links: np.ndarray,
    gains: np.ndarray,
    is_left: np.ndarray,
    is_unknown: np.ndarray,
    is_new: np.ndarray,
) -> Iterator[tuple[int, int, int]]:
    """Yields the start and the stop of each term in the source, and its word in the target."""
    is_only_choice = is_left.sum() == is_new.sum() == 1
    partners = np.where(links.max(axis=1) >= _MIN_LINK, links.argmax(axis=1), -1)
    for column in np.flatnonzero(is_new & is_unknown.any()).tolist():
        row = np.where(is_unknown, links[:, column], -1).argmax()
        # The "ski" of "ski lift" is known, but "Skilift" must not become the word for "lift".
        in_term = is_left & (gains.argmax(axis=1) == column) & (gains[:, column] >= _SHARES)
        in_term[row] = True
        start, stop = np.flatnonzero(in_term)[[0, -1]] + [0, 1]
        other_targets = np.delete(links[row], column).max(initial=0)
        other_sources = links[~in_term, column].max(initial=0)
        is_clear = links[row, column] >= max(_MIN_LINK, _MARGIN * other_targets)
        is_clear &= links[in_term, column].max() >= _MARGIN * other_sources
        # A neighbour with no translation of its own may be a part of this one.
        is_loose = is_left & ~in_term & np.isin(partners, [-1, column])
        is_whole = in_term[start:stop].all() and not is_loose[max(start - 1, 0) : stop + 1].any()
        if is_only_choice or (is_clear and is_whole):
            yield start, stop, column
