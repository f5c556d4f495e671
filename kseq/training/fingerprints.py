"""Checksums that show whether weights have changed, without keeping a copy of them."""

import zlib
from collections.abc import Iterable

import keras
import numpy as np

from kseq.layers.types import Tensor

_SAMPLE_SIZE = 1 << 16  # A sample is enough: training or loading changes most of a weight.


def fingerprint(values: Tensor) -> int:
    """Returns a checksum of a variable or an array, or of an even sample of a large one."""
    flat = np.ravel(keras.ops.convert_to_numpy(values))
    return zlib.crc32(flat[:: len(flat) // _SAMPLE_SIZE | 1].tobytes())


class Fingerprints:
    """The checksums that some variables had when this object was made."""

    def __init__(self, variables: Iterable[keras.Variable]) -> None:
        self._initial = [(variable, fingerprint(variable)) for variable in variables]

    def checksum_of_changes(self) -> str:
        """Returns a checksum of the variables that have changed since then, or "" if none has."""
        checksums = [(fingerprint(variable), initial) for variable, initial in self._initial]
        changed = [(index, new) for index, (new, old) in enumerate(checksums) if new != old]
        return f"{zlib.crc32(repr(changed).encode()):08x}" if changed else ""
