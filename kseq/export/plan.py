"""What a model tells the exporter, so that the exporter needs to know no task."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import keras
import numpy as np

from kseq.layers.types import Tensor

Input = TypeVar("Input")
Output = TypeVar("Output")


class Status:
    """What the output `status` of a signature says, unless it is 0."""

    BAD_LENGTH, BAD_VALUE, BAD_TEXT, TOO_LONG = 1, 2, 3, 4


@dataclass(frozen=True)
class Signature:
    """One entry point of a file. Its inputs and outputs are named, static, float32 or int32."""

    function: Callable[..., dict[str, Tensor]]
    inputs: dict[str, keras.InputSpec]


@dataclass(frozen=True)
class Agreement:
    """How a file's results compare with the Keras model's.

    Attributes:
        inputs: How many inputs were compared.
        identical: How many of them gave the same output.
        errors: Named measures of the difference, each with the most that it may be.
        milliseconds: The median time of the file on one input, on one thread.
    """

    inputs: int
    identical: int
    errors: dict[str, tuple[float, float]]
    milliseconds: float


@dataclass(frozen=True)
class ExportPlan:
    """A model's side of an export.

    Attributes:
        task: Chooses the class that `kseq.runtime.load` returns.
        signatures: The file's entry points, by name.
        manifest: All else that a host needs, as JSON values.
        prepare: Turns the user's check inputs into what `compare` takes, or refuses them.
        probes: Makes random inputs of that kind, which every export checks.
        compare: Takes the loaded file, inputs, the name of the quantisation, and whether the
            inputs are probes. A rounded file's float form has passed already.
        exact: Matrices that the graph multiplies by, but that must not be rounded.
        format: The oldest format that describes the file, so that older hosts still open it.
    """

    task: str
    signatures: dict[str, Signature]
    manifest: dict[str, Any]
    prepare: Callable[[Any], Sequence[Any]]
    probes: Callable[[], Sequence[Any]]
    compare: Callable[[Any, Sequence[Any], str, bool], Agreement]
    exact: Sequence[np.ndarray] = ()
    format: int = 1


def time_each(
    function: Callable[[Input], Output], inputs: Iterable[Input]
) -> tuple[list[Output], float]:
    """Returns the result of `function` for each input, and its median time in milliseconds."""
    results, seconds = [], []
    for item in inputs:
        started = time.perf_counter()
        results.append(function(item))
        seconds.append(time.perf_counter() - started)
    return results, 1000 * float(np.median(seconds))
