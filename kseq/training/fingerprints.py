"""Tell weights apart, without keeping a copy of them."""

import zlib
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

_MOST_VALUES = 1 << 16  # Training or loading changes far more of a weight than this leaves out.


def fingerprint(values: Any) -> int:
    """Returns a checksum of a variable or an array, or of an even sample of a large one."""
    flat = np.ravel(keras.ops.convert_to_numpy(values))
    return zlib.crc32(flat[:: len(flat) // _MOST_VALUES | 1].tobytes())


class Fingerprints:
    """Remembers what some variables held at one time."""

    def __init__(self, variables: Iterable[keras.Variable]) -> None:
        self._before = [(variable, fingerprint(variable)) for variable in variables]

    def of_changed(self) -> str:
        """Identifies the present values of those that have changed; "" if none has."""
        now = [(fingerprint(variable), before) for variable, before in self._before]
        changed = [(place, new) for place, (new, old) in enumerate(now) if new != old]
        return f"{zlib.crc32(repr(changed).encode()):08x}" if changed else ""
