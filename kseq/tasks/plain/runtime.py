"""Runs an exported plain Keras model on arrays."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel

Arrays = dict[str, np.ndarray]


class KerasModel(ExportedModel):
    """An exported plain `keras.Model`, with a `predict` like Keras's.

    Args:
        file: The opened `.tflite` file. `kseq.runtime.load` opens one and builds this class.
    """

    task = "keras"

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        runner = file.signatures["predict"]
        self._inputs, self._outputs = runner.get_input_details(), runner.get_output_details()

    def predict(self, x: object, batch_size: int | None = None, verbose: int | str = "auto") -> Any:
        """Runs the model on each row of `x`.

        Args:
            x: An array with a row for each example, or a list or dictionary of such arrays.
            batch_size: Ignored. It is accepted because Keras's `predict` has it.
            verbose: Ignored, for the same reason.

        Returns:
            An array with a row for each example or, as in Keras, a list or dictionary of them.

        Raises:
            ValueError: If an input has the wrong shape or type, an id that is out of range, or a
                number that is not finite.
        """
        manifest = self.file.manifest
        arrays = {
            name: as_input(name, data, self._inputs[name]["dtype"], self._row_shape(name))
            for name, data in flatten_named(manifest["inputs"], x).items()
        }
        lengths = {name: _count_steps(arrays, **spec) for name, spec in manifest["lengths"].items()}
        rows = [
            self._run_padded(row, {name: array[[row]] for name, array in arrays.items()}, lengths)
            for row in range(count_rows(arrays))
        ]
        outputs = {}
        for name, details in self._outputs.items():
            empty = np.zeros((0, *details["shape"][1:]), details["dtype"])
            outputs[name] = np.concatenate([row[name] for row in rows] or [empty])
        return nest_named(manifest["outputs"], outputs)

    def facts(self) -> dict[str, str]:
        return {
            name: f"{length['min']} to {length['max']} steps of {', '.join(length['inputs'])}"
            for name, length in self.file.manifest["lengths"].items()
        }

    def _row_shape(self, name: str) -> list[int | None]:
        """Returns the shape of one row of an input, with `None` if its number of steps varies."""
        shape = self._inputs[name]["shape"][1:].tolist()
        varies = any(name in spec["inputs"] for spec in self.file.manifest["lengths"].values())
        return [None, *shape[1:]] if varies else list(shape)

    def _run_padded(self, row: int, arrays: Arrays, lengths: Arrays) -> Arrays:
        """Pads one row to the file's shapes, runs it, and returns the outputs without padding."""
        buffers = {}
        for name, array in arrays.items():
            buffers[name] = np.zeros(self._inputs[name]["shape"], array.dtype)
            buffers[name][_filled_part(array.shape)] = array
        try:
            outputs = self.file.run("predict", **buffers, **lengths)
        except RuntimeError as error:
            raise ValueError(
                f"LiteRT cannot run row {row}: {error} Does the Keras model take such an input?"
            ) from error
        if outputs["status"][0]:
            raise ValueError(
                f"Row {row} has an id outside an Embedding's range, or a number that is not finite."
            )
        for name, shape in self.file.manifest["shapes"].items():
            outputs[name] = outputs[name][_filled_part(outputs[shape])]
        return outputs


def flatten_named(names: Any, data: Any) -> dict[str, Any]:
    """Flattens nested arrays into a dictionary by name, or raises `ValueError` if they do not fit.

    `names` is a name, or nested lists and dictionaries of names, which `data` must mirror.
    """
    if isinstance(names, str):
        return {names: data[names] if isinstance(data, Mapping) and names in data else data}
    if isinstance(names, Mapping):
        if not isinstance(data, Mapping) or set(data) != set(names):
            raise ValueError(
                f"The model takes a dictionary of {list(names)}; got {_describe(data)}."
            )
        names, data = list(names.values()), [data[key] for key in names]
    elif isinstance(data, Mapping) and set(data) == set(map(str, names)):
        data = [data[name] for name in names]
    elif len(names) == 1 and not isinstance(data, list | tuple):
        data = [data]
    if not isinstance(data, list | tuple) or len(data) != len(names):
        raise ValueError(f"The model takes a list of {names}; got {_describe(data)}.")
    parts = map(flatten_named, names, data)
    return {name: array for part in parts for name, array in part.items()}


def nest_named(names: Any, values: Mapping[str, Any]) -> Any:
    """Returns `values` nested as `names` is. It is the inverse of `flatten_named`."""
    if isinstance(names, str):
        return values[names]
    if isinstance(names, Mapping):
        return {key: nest_named(part, values) for key, part in names.items()}
    return [nest_named(part, values) for part in names]


def as_input(
    name: str, data: npt.ArrayLike, dtype: npt.DTypeLike, shape: Sequence[int | None]
) -> np.ndarray:
    """Returns `data` as an array of `dtype` whose rows have `shape`, or raises `ValueError`.

    A `None` in `shape` allows any size.
    """
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal sizes. Give one size at a time.") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be an array of numbers; got {_describe(data)}.")
    if array.ndim == len(shape) > 0 and shape[-1] == 1:  # Keras allows this too.
        array = array[..., None]
    sizes = zip(shape, array.shape[1:], strict=False)
    if array.ndim != len(shape) + 1 or any(size not in (None, actual) for size, actual in sizes):
        expected = ", ".join(["rows", *("steps" if size is None else str(size) for size in shape)])
        raise ValueError(f"{name} must have the shape ({expected}); got {array.shape}.")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype)
    if converted.dtype.kind == "i" and not np.array_equal(converted, array):
        raise ValueError(f"{name} must hold whole numbers that fit in int32.")
    return converted


def count_rows(arrays: Arrays) -> int:
    """Returns the number of rows, and raises `ValueError` if the arrays differ in it."""
    counts = {name: len(array) for name, array in arrays.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(f"The inputs must have equally many rows; got {counts}.")
    return max(counts.values())


def _count_steps(arrays: Arrays, inputs: list[str], min: int, max: int, **_: Any) -> np.ndarray:
    """Returns the steps that `inputs` share, shape `(1,)`, after checking them against limits."""
    steps = {name: arrays[name].shape[1] for name in inputs}
    if len(set(steps.values())) > 1:
        raise ValueError(f"These inputs must have equally many steps: {steps}.")
    if not min <= (length := steps[inputs[0]]) <= max:
        advice = " Export it with a larger max_source_length." * (length > max)
        raise ValueError(f"{inputs[0]} has {length} steps; this file takes {min} to {max}.{advice}")
    return np.array([length], np.int32)


def _filled_part(shape: Iterable[int]) -> tuple[slice, ...]:
    """Returns the index of the part of a padded buffer that an array of `shape` fills."""
    return tuple(map(slice, shape))


def _describe(data: object) -> str:
    """Returns a description of `data` for an error message, such as "a list of 3"."""
    if isinstance(data, Mapping):
        return f"a dictionary of {list(data)}"
    if isinstance(data, np.ndarray):
        return f"an array of {data.dtype}"
    return f"a list of {len(data)}" if isinstance(data, list | tuple) else type(data).__name__


load = KerasModel
