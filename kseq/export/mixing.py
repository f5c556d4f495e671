"""A rotation of a matrix's columns and of its inputs, which leaves their product as it is.

A language model has a few large weights and activations, which leave four bits too coarse for the
others. The rotation spreads each over a block of columns (Ashkboos et al. 2024, QuaRot).
"""

import numpy as np
import scipy.linalg
from ai_edge_litert import schema_py_generated as schema

from kseq.export.flatbuffer import Op
from kseq.export.splice import Splice

BLOCK = 64
HADAMARD = (scipy.linalg.hadamard(BLOCK) / BLOCK**0.5).astype("float32")
"""The rotation of one block. It is its own inverse, and must not be rounded."""


def mixed(matrix: np.ndarray) -> np.ndarray:
    """Returns `matrix` with each block of its columns rotated."""
    return np.asarray(matrix.reshape(-1, BLOCK) @ HADAMARD).reshape(matrix.shape)


def mix(new: Splice, rows: int, shape: list[int]) -> int:
    """Does the same to a tensor, and gives the result this `shape`."""
    blocks, options = new.reshape(rows, -1, BLOCK), schema.FullyConnectedOptionsT()
    no_bias = -1
    return new.reshape(
        new.apply(Op.FULLY_CONNECTED, blocks, HADAMARD, no_bias, options=options), *shape
    )
