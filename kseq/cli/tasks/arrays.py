"""The check inputs of a plain Keras model."""

import zipfile
from typing import Any


def read(path: str) -> Any:
    """One array of a `.npy` file; or those of a `.npz` file, by name or else in order."""
    import numpy as np

    try:
        saved = np.load(path, allow_pickle=False)
        if isinstance(saved, np.ndarray):
            return saved
        with saved:
            arrays = dict(saved)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{path} holds no arrays of numbers. Write it with numpy.save or numpy.savez."
        ) from error
    if list(arrays) != [f"arr_{place}" for place in range(len(arrays))]:
        return arrays
    return arrays["arr_0"] if len(arrays) == 1 else list(arrays.values())
