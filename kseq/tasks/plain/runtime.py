"""Arrays in and arrays out, with an exported plain Keras model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel

Arrays = dict[str, np.ndarray]


class KerasModel(ExportedModel):
    """An exported `keras.Model` that is none of kseq's, with its `predict`."""

    task = "keras"

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        runner = file.signatures["predict"]
        self._inputs, self._outputs = runner.get_input_details(), runner.get_output_details()

    def predict(self, x: Any, batch_size: int | None = None, verbose: int | str = "auto") -> Any:
        """As Keras's: an array, or a list or dictionary of them, with a row for each example."""
        manifest = self.file.manifest
        arrays = {
            name: as_input(name, given, self._inputs[name]["dtype"], self._shape(name))
            for name, given in by_name(manifest["inputs"], x).items()
        }
        lengths = {name: _length(arrays, **one) for name, one in manifest["lengths"].items()}
        found = [
            self._run(row, {name: array[[row]] for name, array in arrays.items()}, lengths)
            for row in range(count_rows(arrays))
        ]

        def joined(name: str) -> np.ndarray:
            if not found:
                return np.zeros(
                    (0, *self._outputs[name]["shape"][1:]), self._outputs[name]["dtype"]
                )
            return np.concatenate([one[name] for one in found])

        return arranged(manifest["outputs"], {name: joined(name) for name in self._outputs})

    def _shape(self, name: str) -> list[int | None]:
        shape = self._inputs[name]["shape"][1:].tolist()
        varies = any(name in one["inputs"] for one in self.file.manifest["lengths"].values())
        return [None, *shape[1:]] if varies else list(shape)

    def _run(self, row: int, arrays: Arrays, lengths: Arrays) -> Arrays:
        buffers = {
            name: np.zeros(self._inputs[name]["shape"], arrays[name].dtype) for name in arrays
        }
        for name, array in arrays.items():
            buffers[name][_corner(array.shape)] = array
        try:
            found = self.file.run("predict", **buffers, **lengths)
        except RuntimeError as error:
            raise ValueError(
                f"LiteRT cannot run row {row}: {error} Does the Keras model take such an input?"
            ) from error
        if found["status"][0]:
            raise ValueError(
                f"Row {row} has an id outside an Embedding's range, or a number that is not finite."
            )
        for name, shape in self.file.manifest["shapes"].items():
            found[name] = found[name][_corner(found[shape])]
        return found


def by_name(names: Any, given: Any) -> dict[str, Any]:
    """The parts of `given`. `names` is a name, or nested lists and dictionaries of them."""
    if isinstance(names, str):
        return {names: given[names] if isinstance(given, Mapping) and names in given else given}
    if isinstance(names, Mapping):
        if not isinstance(given, Mapping) or set(given) != set(names):
            raise ValueError(f"The model takes a dictionary of {list(names)}; got {_kind(given)}.")
        names, given = list(names.values()), [given[key] for key in names]
    elif isinstance(given, Mapping) and set(given) == set(map(str, names)):
        given = [given[name] for name in names]
    elif len(names) == 1 and not isinstance(given, list | tuple):
        given = [given]
    if not isinstance(given, list | tuple) or len(given) != len(names):
        raise ValueError(f"The model takes a list of {names}; got {_kind(given)}.")
    parts = map(by_name, names, given)
    return {name: one for part in parts for name, one in part.items()}


def arranged(names: Any, values: Mapping[str, Any]) -> Any:
    """The reverse of `by_name`."""
    if isinstance(names, str):
        return values[names]
    if isinstance(names, Mapping):
        return {key: arranged(part, values) for key, part in names.items()}
    return [arranged(part, values) for part in names]


def as_input(name: str, given: Any, dtype: Any, shape: Sequence[int | None]) -> np.ndarray:
    """Rows of `shape` and `dtype`. A None in `shape` is any size."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal sizes. Give one size at a time.") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be an array of numbers; got {_kind(given)}.")
    if array.ndim == len(shape) > 0 and shape[-1] == 1:  # Keras allows this too.
        array = array[..., None]
    sizes = zip(shape, array.shape[1:], strict=False)
    if array.ndim != len(shape) + 1 or any(want not in (None, got) for want, got in sizes):
        wanted = ", ".join(["rows", *("steps" if size is None else str(size) for size in shape)])
        raise ValueError(f"{name} must have the shape ({wanted}); got {array.shape}.")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype)
    if converted.dtype.kind == "i" and not np.array_equal(converted, array):
        raise ValueError(f"{name} must hold whole numbers that fit in int32.")
    return converted


def count_rows(arrays: Arrays) -> int:
    counts = {name: len(array) for name, array in arrays.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(f"The inputs must have equally many rows; got {counts}.")
    return max(counts.values())


def _length(arrays: Arrays, inputs: list[str], min: int, max: int, **_: Any) -> np.ndarray:
    steps = {name: arrays[name].shape[1] for name in inputs}
    if len(set(steps.values())) > 1:
        raise ValueError(f"These inputs must have equally many steps: {steps}.")
    if not min <= (length := steps[inputs[0]]) <= max:
        mend = " Export it with a larger max_source_length." * (length > max)
        raise ValueError(f"{inputs[0]} has {length} steps; this file takes {min} to {max}.{mend}")
    return np.array([length], np.int32)


def _corner(shape: Any) -> tuple[slice, ...]:
    return tuple(map(slice, shape))


def _kind(given: Any) -> str:
    if isinstance(given, Mapping):
        return f"a dictionary of {list(given)}"
    if isinstance(given, np.ndarray):
        return f"an array of {given.dtype}"
    return f"a list of {len(given)}" if isinstance(given, list | tuple) else type(given).__name__


load = KerasModel
