"""The parts of `kseq export` that are specific to a plain Keras model."""

import zipfile
from dataclasses import replace
from typing import Any

from kseq.cli.commands import export
from kseq.cli.commands.export import Export


def read_check_inputs(command: Export, model: object, path: str) -> object:
    """Returns the array of a `.npy` file, or those of a `.npz` file by name or else in order."""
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
    if list(arrays) != [f"arr_{i}" for i in range(len(arrays))]:
        return arrays
    return arrays["arr_0"] if len(arrays) == 1 else list(arrays.values())


def export_options(command: Export, model: object) -> dict[str, Any]:
    """Returns the options of `to_tflite`. `max_source_length` limits the file, not the model."""
    if command.max_length is not None:
        raise ValueError("--max-length is for a search. Did you mean --max-source-length?")
    export.export_options(replace(command, max_source_length=None), model)
    return command.options_given("max_source_length")
