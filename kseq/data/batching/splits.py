"""Validation splits that leave every class in the training data."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

_HELD_OUT_SHARE = 0.05
_MIN_HELD_OUT = 10  # With fewer, the best checkpoint would be chosen by chance.


def last_share_mask(count: int, share: float) -> np.ndarray:
    """Returns a mask of the last `share` of `count` examples, as Keras chooses them."""
    return np.arange(count) >= int(count * (1 - share))


def stratified_mask(classes: Sequence[Sequence[Hashable]], share: float) -> np.ndarray:
    """Returns a mask of the last `share` of each class, given each example's classes.

    A class with two or more examples is on both sides. An example with several classes, such as
    a tagged sentence, goes with its rarest.

    >>> stratified_mask([["a"]] * 4 + [["b"]] * 2 + [["c"]], 0.25).astype(int).tolist()
    [0, 0, 0, 1, 0, 1, 0]
    """
    counts = Counter(name for names in classes for name in dict.fromkeys(names))
    groups = defaultdict(list)
    for index, names in enumerate(classes):
        groups[min(names, key=counts.__getitem__, default=None)].append(index)
    is_held = np.zeros(len(classes), bool)
    for indices in groups.values():
        is_held[indices[max(1, min(len(indices) - 1, round(len(indices) * (1 - share)))) :]] = True
    return is_held


def held_out_count(total: int, most: int) -> int:
    """Returns how many of `total` examples a command holds out if it has no validation data."""
    count = min(most, int(_HELD_OUT_SHARE * total))
    return count if count >= _MIN_HELD_OUT else 0


def held_out_rank(source: str) -> bytes:
    """Returns a source's place in the random order in which sources are held out.

    It follows from the source alone, not from a seed or the other rows. So when data grows, what a
    model has learnt stays in training, but for the few sources at the border of the share.
    Sources that differ only in case or spacing have one place, as a tokenizer may read them alike.
    """
    text = " ".join(source.casefold().split())
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()


def held_out_sources(
    sources: Sequence[str], classes: Sequence[Sequence[Hashable]], most: int
) -> np.ndarray:
    """Returns a mask of the examples of some random sources, whose classes all stay in training."""
    ranks = [held_out_rank(source) for source in sources]
    distinct = sorted(set(ranks))
    chosen = set(distinct[: held_out_count(len(distinct), most)])
    examples = list(zip(ranks, classes, strict=True))
    trained = {name for rank, names in examples if rank not in chosen for name in names}
    chosen -= {rank for rank, names in examples if not trained.issuperset(names)}
    return np.array([rank in chosen for rank in ranks], bool)
