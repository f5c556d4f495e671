"""What a plain model takes, as it declares it or as the check inputs show it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from kseq._keras_internals import declared_inputs
from kseq.export.report import ExportError
from kseq.tasks.plain.export.stock import TEXT_MEND
from kseq.tasks.plain.runtime import Arrays, arranged, as_input, by_name, count_rows
from kseq.training.precision import computing_in

MAX_LENGTH = "max_source_length (for the command, --max-source-length)"


@dataclass(frozen=True)
class Input:
    """One array. `shape` is a row's, with None for a number of steps that may vary."""

    shape: tuple[int | None, ...]
    keras_dtype: str

    @property
    def dtype(self) -> str:
        return "float32" if "float" in self.keras_dtype else "int32"


@dataclass(frozen=True)
class Caller:
    """Calls a model on arrays by name. `names` is nested as the model's inputs are."""

    model: keras.Model
    names: Any
    inputs: dict[str, Input]

    def call(self, arrays: Mapping[str, Any]) -> Any:
        cast = {
            name: keras.ops.cast(arrays[name], one.keras_dtype) for name, one in self.inputs.items()
        }
        return self.model.predict_step((arranged(self.names, cast),))

    def run(self, arrays: Arrays) -> Arrays:
        """Keras's outputs by name. Eager, so that it shares no fault with the traced graph."""
        with computing_in(self.model, "float32"):
            outputs = self.call(arrays)
        found = by_name(names_for(outputs, "output"), outputs)
        return {name: keras.ops.convert_to_numpy(one) for name, one in found.items()}

    def read(self, check: Any) -> Arrays:
        arrays = {
            name: as_input(name, given, self.inputs[name].dtype, self.inputs[name].shape)
            for name, given in by_name(self.names, check).items()
        }
        if not count_rows(arrays):
            raise ValueError("The check inputs have no rows, so nothing would be checked.")
        return arrays


def caller_for(model: keras.Model, check: Any) -> Caller:
    if not model.built:
        raise ExportError("The model is not built, so it has no weights. Train or call it first.")
    if (tensors := declared_inputs(model)) is not None:
        names = names_for(tensors, "input")
        declared = by_name(names, tensors)
        return Caller(model, names, {name: _declared(name, one) for name, one in declared.items()})
    if check is None:
        raise ExportError(
            f"A {type(model).__name__} declares no inputs. Give check (for the command, --check): "
            "a batch as predict takes it, which shows their shapes and types."
        )
    names = names_for(check, "input")
    return Caller(
        model, names, {name: _shown(name, one) for name, one in by_name(names, check).items()}
    )


def names_for(arrays: Any, stem: str) -> Any:
    """Names, nested as `arrays` are: a key, the name given to an `Input`, or `stem` and a place."""
    if isinstance(arrays, Mapping):
        return {key: names_for(part, _identifier(key)) for key, part in arrays.items()}
    if isinstance(arrays, list | tuple) and not _is_numbers(arrays):
        return [names_for(part, f"{stem}_{place}") for place, part in enumerate(arrays)]
    own = arrays.name if isinstance(arrays, keras.KerasTensor) else ""
    keyed = not re.fullmatch(r"input(_\d+)*", stem)
    automatic = re.fullmatch(r"((input_layer|keras_tensor)(_\d+)?)?", own)
    return stem if keyed or automatic else _identifier(own)


def _is_numbers(nested: Any) -> bool:
    return all(isinstance(one, int | float | str) for one in keras.tree.flatten(nested))


def _identifier(name: Any) -> str:
    """As the converter would write it."""
    return re.sub(r"^(?![a-z])", "x", re.sub(r"[^a-z0-9]", "_", str(name).lower()))


def _declared(name: str, tensor: keras.KerasTensor) -> Input:
    if tensor.dtype == "string":
        raise ExportError(f"The input {name} is a string. {TEXT_MEND}")
    if tensor.sparse or tensor.ragged:
        raise ExportError(f"The input {name} is sparse or ragged. Use a dense keras.Input.")
    if None in tensor.shape[2:]:
        raise ExportError(
            f"The input {name} has the shape {tensor.shape}, but only the axis after the batch "
            "may be None. Give keras.Input the other sizes."
        )
    return Input(tuple(tensor.shape[1:]), "float32" if "float" in tensor.dtype else tensor.dtype)


def _shown(name: str, given: Any) -> Input:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise ExportError(f"The check input {name} is no array of numbers. {TEXT_MEND}")
    return Input(array.shape[1:], "float32" if array.dtype.kind == "f" else array.dtype.name)
