"""The inputs on which a plain model's file is checked, and how far it may be from Keras."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import keras
import numpy as np

from kseq._keras_internals import all_layers
from kseq.export.plan import Agreement
from kseq.export.report import ExportError, cause_of
from kseq.tasks.plain.export.inputs import Caller
from kseq.tasks.plain.export.lengths import Length, resized
from kseq.tasks.plain.export.stock import watching_ids
from kseq.tasks.plain.runtime import Arrays, arranged, by_name, count_rows

TOLERANCES = {"none": (0.001, 0.005), "float16": (0.005, 0.05), "int8": (0.05, 0.5)}
"""For the mean error and the worst input's, as shares of an output's spread."""

_FLAT = 0.02  # The least spread, as a share of the output's size.
_SAME = 0.02  # An error that the report counts as none.
_PROBES = 24
_CHECK_ROWS = 150  # With those at other lengths, fewer than the exporter would leave out.


class Example(NamedTuple):
    """One row of each input, and of each of Keras's outputs."""

    inputs: Arrays
    outputs: Arrays


def run_keras(caller: Caller, batch: Arrays, finite: bool = True) -> Arrays:
    shapes = {name: array.shape for name, array in batch.items()}
    mend = "If the model should not take such inputs, give check, or other lengths."
    try:
        outputs = caller.run(batch)
    except Exception as error:  # Each layer refuses in its own way.
        cause = cause_of(error)
        raise ExportError(
            f"Keras fails on inputs of the shapes {shapes}: {cause} {mend}"
        ) from error
    for name, output in outputs.items():
        if output.dtype.kind not in "biuf" or output.shape[:1] != (count_rows(batch),):
            raise ExportError(f"The output {name} must be numbers, with a row for each input.")
        if not output.size or (finite and not np.isfinite(output).all()):
            raise ExportError(f"Keras's {name} is empty or not finite for {shapes}. {mend}")
    return outputs


def from_check(caller: Caller, lengths: dict[str, Length], check: Any) -> list[Example]:
    """The user's rows; and some of them cut or repeated, as they show one length only."""
    arrays = caller.read(check)
    stride = math.ceil(count_rows(arrays) / _CHECK_ROWS)
    arrays = {name: array[::stride] for name, array in arrays.items()}
    for one in lengths.values():
        if (steps := arrays[one.inputs[0]].shape[1]) > one.max:
            raise ValueError(
                f"The check inputs have {steps} steps, but max_source_length is {one.max}."
            )
    examples = _examples(caller, arrays)
    if lengths:
        few = {name: array[:3] for name, array in arrays.items()}
        for steps_of in _spread_of_lengths(lengths):
            # A row that was cut may be all padding, for which Keras has no finite answer.
            examples += _examples(caller, resized(few, steps_of), finite=False)
    return examples


def probes(
    caller: Caller, lengths: dict[str, Length], row: Arrays, required: bool
) -> list[Example]:
    """Returns random rows. Some start or end in padding, so that masks are tried.

    A model may be defined only for some inputs, as a logarithm is. Unless the probes are
    `required`, those for which Keras itself has no finite answer are left out.
    """
    row = {name: np.ones_like(array) for name, array in row.items()}  # The user's may be padding.
    random, bounds = np.random.default_rng(0), _id_bounds(caller, row)
    maskings = [one for one in all_layers(caller.model) if type(one) is keras.layers.Masking]
    spread = list(_spread_of_lengths(lengths))
    examples = []
    for steps_of in spread:
        batch = {}
        for name, array in resized(row, steps_of).items():
            shape = (_PROBES // len(spread), *array.shape[1:])
            whole = name in bounds or array.dtype.kind == "i"
            values = (
                random.integers(bounds.get(name, 2), size=shape)
                if whole
                else random.normal(size=shape)
            )
            if name in bounds and array.ndim > 1:
                _pad(np.maximum(values, min(1, bounds[name] - 1), out=values), 0)
            elif maskings and array.ndim > 2:
                _pad(values, maskings[0].mask_value)
            batch[name] = values.astype(array.dtype)
        with nullcontext() if required else suppress(ExportError):
            examples += _examples(caller, batch, finite=required)
    return examples


def compare(file: Any, examples: Sequence[Example], quantize: str, probed: bool) -> Agreement:
    manifest, seconds, found = file.file.manifest, [], []
    for example in examples:
        started = time.perf_counter()
        outputs = file.predict(arranged(manifest["inputs"], example.inputs))
        seconds.append(time.perf_counter() - started)
        found.append(by_name(manifest["outputs"], outputs))
    errors = np.array(
        [
            _errors([one[name] for one in found], [one.outputs[name] for one in examples])
            for name in found[0]
        ]
    )
    # Probes may lie far from what the model knows, where rounding costs more.
    slack = 2 if probed and quantize != "none" else 1
    mean, worst = (slack * limit for limit in TOLERANCES[quantize])
    return Agreement(
        inputs=len(examples),
        identical=int((errors.max(axis=0) <= _SAME).sum()),
        errors={
            "mean error": (float(errors.mean(axis=1).max()), mean),
            "worst input's error": (float(errors.max()), worst),
        },
        milliseconds=1000 * float(np.median(seconds)),
    )


def _errors(found: list[np.ndarray], expected: list[np.ndarray]) -> list[float]:
    """Each input's mean gap, as a share of how much the output differs from case to case.

    As a share of its size, an output that hardly varies would pass whatever the file did.
    """
    if [one.shape for one in found] != [one.shape for one in expected]:
        return [np.inf] * len(found)
    widths = {one.shape[-1] for one in expected}
    width = widths.pop() if len(widths) == 1 else 1
    values = np.concatenate([one.reshape(-1, width) for one in expected]).astype(float)
    spread = max(np.sqrt(values.var(axis=0).mean()), _FLAT * abs(values).mean(), 1e-6)
    pairs = zip(found, expected, strict=True)
    return [float(abs(ours.astype(float) - theirs).mean() / spread) for ours, theirs in pairs]


def _examples(caller: Caller, batch: Arrays, finite: bool = True) -> list[Example]:
    outputs = run_keras(caller, batch, finite)
    rows = (
        Example(*({name: one[[row]] for name, one in side.items()} for side in (batch, outputs)))
        for row in range(count_rows(batch))
    )
    return [row for row in rows if all(np.isfinite(one).all() for one in row.outputs.values())]


def _spread_of_lengths(lengths: dict[str, Length]) -> Iterator[dict[str, int]]:
    """All at their shortest, all at their longest, and unequal ones between."""
    for power in (0, 1, 0.3, 0.7) if lengths else (0,):
        steps_of: dict[str, int] = {}
        for one in lengths.values():
            steps_of |= dict.fromkeys(one.inputs, round(one.min * (one.max / one.min) ** power))
            power = 1 - power if 0 < power < 1 else power
        yield steps_of


def _id_bounds(caller: Caller, row: Arrays) -> dict[str, int]:
    """For each input on which lookups depend, the size of the smallest of their tables."""

    def lookups(arrays: Arrays) -> list[tuple[int, np.ndarray]]:
        seen = []

        def note(layer: keras.layers.Embedding, ids: Any) -> Any:
            seen.append((layer.input_dim, keras.ops.convert_to_numpy(ids)))
            return keras.ops.zeros_like(ids)

        # A model that fails on these values is refused, or excused, when the probes are run.
        with watching_ids(caller.model, note), suppress(ExportError):
            run_keras(caller, arrays, finite=False)
        return seen

    before, bounds = lookups(row), {}
    for name, array in row.items() if before else ():
        pairs = zip(before, lookups(row | {name: np.zeros_like(array)}), strict=False)
        if sizes := [size for (size, old), (_, new) in pairs if not np.array_equal(old, new)]:
            bounds[name] = min(sizes)
    return bounds


def _pad(rows: np.ndarray, value: float) -> None:
    if count := rows.shape[1] // 3:
        rows[1::3, -count:] = rows[2::3, :count] = value
