"""Set examples aside for validation, when the user gives none."""

import random
from collections.abc import Callable
from typing import Any

_SHARE = 0.05
_FEWEST = 10  # Fewer would choose a checkpoint by chance.


def held_out_count(total: int, most: int) -> int:
    count = min(most, int(_SHARE * total))
    return count if count >= _FEWEST else 0


def hold_out(pairs: list[Any], most: int, key: Callable[[Any], Any]) -> tuple[list[Any], list[Any]]:
    """Split by source, and alike for every seed, so that no run trains on what validates it."""
    sources = sorted({key(source) for source, _ in pairs})
    chosen = set(random.Random(0).sample(sources, held_out_count(len(sources), most)))
    return (
        [pair for pair in pairs if key(pair[0]) not in chosen],
        [pair for pair in pairs if key(pair[0]) in chosen],
    )
