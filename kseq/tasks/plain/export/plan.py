"""The `predict` signature of a plain model's file."""

from collections import Counter
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.export.plan import ExportPlan, Signature, Status
from kseq.export.report import ExportError
from kseq.layers.types import Tensor
from kseq.tasks.plain.export import checking, stock
from kseq.tasks.plain.export.inputs import Caller, caller_for, names_for
from kseq.tasks.plain.export.lengths import Length, find_lengths, resized
from kseq.tasks.plain.runtime import Arrays, by_name
from kseq.training.precision import computing_in


def export_plan(
    model: keras.Model, check: Any = None, max_source_length: int | None = None
) -> ExportPlan:
    """The plan for a model that has none of its own. `check` shows a subclass's inputs."""
    if max_source_length is not None and (
        not isinstance(max_source_length, int | np.integer) or max_source_length < 2
    ):
        raise ValueError(
            f"max_source_length is a number of steps from 2 on, not {max_source_length!r}."
        )
    max_source_length = max_source_length and int(max_source_length)
    stock.refuse_unfit_layers(model)
    caller = caller_for(model, check)
    row = _first_row(caller, check, max_source_length or 1)
    if max_source_length:
        checking.run_keras(caller, row)  # So that a failure is not blamed on the lengths.
    lengths = find_lengths(caller, row, max_source_length)
    most = {name: one.max for one in lengths.values() for name in one.inputs}
    free = {name: replace(caller.inputs[name], shape=(None, *row[name].shape[2:])) for name in most}
    caller, longest = replace(caller, inputs=caller.inputs | free), resized(row, most)
    shortest = resized(row, {name: one.min for one in lengths.values() for name in one.inputs})

    largest = checking.run_keras(caller, longest, finite=False)
    with computing_in(model, "float32"):
        smallest = caller.call(shortest)
    outputs = names_for(smallest, "output")
    shapes = {
        name: f"{name}_shape"
        for name, one in by_name(outputs, smallest).items()
        if tuple(one.shape) != largest[name].shape
    }
    _refuse_equal_names("inputs", [*keras.tree.flatten(caller.names), *lengths])
    _refuse_equal_names("outputs", [*keras.tree.flatten(outputs), *shapes.values(), "status"])

    def predict(**given: Tensor) -> dict[str, Tensor]:
        found, status = _guarded_call(caller, lengths, given)
        results = {"status": status}
        for name, output in by_name(outputs, found).items():
            output = ops.cast(output, "float32" if largest[name].dtype.kind == "f" else "int32")
            if name in shapes:
                results[shapes[name]] = ops.stack(ops.shape(output))
                whole = ops.zeros(largest[name].shape, output.dtype)
                output = ops.slice_update(whole, ops.zeros(len(whole.shape), "int32"), output)
            results[name] = ops.reshape(output, largest[name].shape)
        return results

    specs = {name: keras.InputSpec(one.dtype.name, one.shape) for name, one in longest.items()}
    specs |= {name: keras.InputSpec("int32", (1,)) for name in lengths}
    return ExportPlan(
        task="keras",
        signatures={"predict": Signature(predict, specs)},
        manifest={
            "inputs": caller.names,
            "outputs": outputs,
            "lengths": {name: asdict(one) for name, one in lengths.items()},
            "shapes": shapes,
        },
        prepare=partial(checking.from_check, caller, lengths),
        probes=partial(checking.probes, caller, lengths, shortest, required=check is None),
        compare=checking.compare,
    )


def _first_row(caller: Caller, check: Any, steps: int) -> Arrays:
    if check is not None:
        return {name: array[:1] for name, array in caller.read(check).items()}
    return {  # Of ones, as zeros are often padding.
        name: np.ones((1, *(size or steps for size in one.shape)), one.dtype)
        for name, one in caller.inputs.items()
    }


def _guarded_call(
    caller: Caller, lengths: dict[str, Length], given: dict[str, Tensor]
) -> tuple[Any, Tensor]:
    """The model's outputs for the real part of a host's buffers; and a status."""
    bad_length = bad_value = ops.zeros((1,), "bool")
    for name, one in lengths.items():
        bad_length |= (given[name] < one.min) | (given[name] > one.max)
        steps = ops.clip(given[name][0], one.min, one.max)
        given |= {part: given[part][:, :steps] for part in one.inputs}
    for name, spec in caller.inputs.items():
        if spec.dtype == "float32":
            bad_value |= ~ops.all(ops.abs(given[name]) <= np.finfo("float32").max)  # NaN too.

    def known_ids(layer: keras.layers.Embedding, ids: Tensor) -> Tensor:
        nonlocal bad_value
        ids = ops.convert_to_tensor(ids)
        known = (ids >= 0) & (ids < layer.input_dim)
        if known.graph is bad_value.graph:  # Nothing can leave a loop of the model's own.
            bad_value |= ~ops.all(known)
            return ops.where(known, ids, ops.zeros_like(ids))
        return ids

    with stock.convertible(caller.model), stock.watching_ids(caller.model, known_ids):
        found = caller.call(given)
    return found, ops.where(
        bad_length, Status.BAD_LENGTH, Status.BAD_VALUE * ops.cast(bad_value, "int32")
    )


def _refuse_equal_names(side: str, names: list[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ExportError(f"The file would have two {side} named {twice[0]}. Rename the model's.")
