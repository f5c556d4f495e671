"""Set examples aside for validation, so that training still meets every class."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

_HELD_OUT_SHARE = 0.05
_FEWEST_HELD_OUT = 10  # Fewer would choose a checkpoint by chance.


def last_share(count: int, share: float) -> np.ndarray:
    """Returns a mask of the last `share` of so many examples, as Keras chooses them."""
    return np.arange(count) >= int(count * (1 - share))


def last_share_of_each(classes: Sequence[Sequence[Hashable]], share: float) -> np.ndarray:
    """Returns a mask of the last `share` of each class, given each example's classes.

    A class with two or more examples is on both sides. An example with several classes, such as
    a tagged sentence, goes with its rarest.

    >>> last_share_of_each([["a"]] * 4 + [["b"]] * 2 + [["c"]], 0.25).astype(int).tolist()
    [0, 0, 0, 1, 0, 1, 0]
    """
    counts = Counter(name for names in classes for name in dict.fromkeys(names))
    groups = defaultdict(list)
    for place, names in enumerate(classes):
        groups[min(names, key=counts.__getitem__, default=None)].append(place)
    held = np.zeros(len(classes), bool)
    for places in groups.values():
        held[places[max(1, min(len(places) - 1, round(len(places) * (1 - share)))) :]] = True
    return held


def held_out_count(total: int, most: int) -> int:
    """Returns how many of `total` examples a command validates on, if it is given none."""
    count = min(most, int(_HELD_OUT_SHARE * total))
    return count if count >= _FEWEST_HELD_OUT else 0


def held_out_sources(
    sources: Sequence[str], classes: Sequence[Sequence[Hashable]], most: int
) -> np.ndarray:
    """Returns a mask of the examples of some random sources, whose classes all stay in training.

    The choice is the same for every seed, so that no later run trains on what validates it.
    """
    distinct = sorted(set(sources))
    chosen = set(random.Random(0).sample(distinct, held_out_count(len(distinct), most)))
    examples = list(zip(sources, classes, strict=True))
    trained = {name for source, names in examples if source not in chosen for name in names}
    chosen -= {source for source, names in examples if not trained.issuperset(names)}
    return np.array([source in chosen for source in sources], bool)
