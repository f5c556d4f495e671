"""The records by which a task describes its export, so that the exporter knows no task."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

import keras
import numpy as np

from kseq.layers.types import Tensor

Input = TypeVar("Input")
Output = TypeVar("Output")


class Cached(NamedTuple):
    """An array that a signature finds as its last call left it. One of its axes may be None.

    It starts with `filler` everywhere, and with a size of 1 in that axis.
    """

    spec: keras.InputSpec
    filler: int


@dataclass(frozen=True)
class Signature:
    """One entry point of an exported file.

    Attributes:
        function: Takes the inputs as keyword arguments, and returns a dictionary of named outputs.
            It is written in `keras.ops`. Outputs have static shapes, and are float32 or int32.
        inputs: The type and static shape of each input, by name, such as
            `{"tokens": keras.InputSpec("int32", (1, 64))}`. The type is float32 or int32.
        cache: Further inputs and outputs of `function`, which stay inside the interpreter. They
            may only save work: a host's calls can come in any order.
    """

    function: Callable[..., dict[str, Tensor]]
    inputs: dict[str, keras.InputSpec]
    cache: dict[str, Cached] = field(default_factory=dict)

    @property
    def traced_inputs(self) -> dict[str, keras.InputSpec]:
        return self.inputs | {name: cached.spec for name, cached in self.cache.items()}


@dataclass(frozen=True)
class Agreement:
    """A record of how an exported file's results compare with the Keras model's.

    Attributes:
        inputs: The number of inputs that were compared.
        identical: The number of them that gave the same output. It is only reported.
        errors: `(difference, limit)` for each named measure. The export fails if a difference is
            above its limit, or is NaN.
        milliseconds: The median time of the file on one input, on one thread.
    """

    inputs: int
    identical: int
    errors: dict[str, tuple[float, float]]
    milliseconds: float


class CheckSet(list[Any]):
    """The inputs of a check, which keep the Keras model's results for the next stage's check."""

    def __init__(self, inputs: Iterable[Any]) -> None:
        super().__init__(inputs)
        self._expected: Any = None
        self._lock = threading.Lock()

    def expected(self, expect: Callable[[Sequence[Any]], Output]) -> Output:
        """Returns `expect(self)`, which is computed only once, even if two threads ask for it."""
        with self._lock:
            if self._expected is None:
                self._expected = expect(self)
            return cast(Output, self._expected)


class CalibrationSet(list[Any]):
    """Inputs on which a file only has to run, as it records the activations for int4.

    `compare` may leave Keras's side out for them, because its result is dropped.
    """


@dataclass(frozen=True)
class OutputLayer:
    """A decoder's output layer, of whose scores a search needs only the highest.

    Attributes:
        table: The weights, shape `(tokens, units)`.
        features: A sample of the vectors that the table multiplies, shape `(count, units)`.
    """

    table: np.ndarray
    features: np.ndarray


@dataclass(frozen=True)
class ExportPlan:
    """A task's description of the file to export, and of how to check that file.

    The function `export_plan(model, **options)` in a task's module `export` returns it.
    `to_tflite` converts the signatures, opens the result with `kseq.runtime.load`, and calls
    `compare` on the check inputs and on the probes: first for float32, then for rounded weights.

    Attributes:
        task: The registered name of the task, whose `runtime.load` opens the file.
        signatures: The file's entry points, by name.
        manifest: Everything else that a host needs, such as a vocabulary, as JSON values. The
            exported model finds it in `file.manifest`.
        prepare: Turns the `check` argument of `to_tflite` into the list of inputs that `compare`
            takes. It raises `ValueError` for inputs that it cannot use.
        probes: Returns a list of random inputs in that same form. Every export checks them.
        compare: A function of `(exported, inputs, quantize, probed)` that runs the file and the
            Keras model, and returns their `Agreement`. `exported` is the task's `ExportedModel`,
            `quantize` is "none", "float16", "int8" or "int4", and `probed` is true if `inputs` are
            probes. For int4 it is also called once with a `CalibrationSet`.
        exact: Matrices that the graph multiplies by, but that must not be rounded.
        format: The oldest format that describes the file, so that older hosts still open it.
        output_layer: If given, an int8 file scores all tokens in int4, and only the best in int8.
        expect: The slow part of `compare` that needs only the inputs and the Keras model, if it
            has one. Another thread runs it on the probes while the model is converted. `compare`
            must then begin its use of the model with `inputs.expected(expect)`, which waits for it.
    """

    task: str
    signatures: dict[str, Signature]
    manifest: dict[str, Any]
    prepare: Callable[[Any], Sequence[Any]]
    probes: Callable[[], Sequence[Any]]
    compare: Callable[[Any, Sequence[Any], str, bool], Agreement]
    exact: Sequence[np.ndarray] = ()
    format: int = 1
    output_layer: OutputLayer | None = None
    expect: Callable[[Sequence[Any]], object] | None = None


def time_each(
    function: Callable[[Input], Output], inputs: Iterable[Input]
) -> tuple[list[Output], float]:
    """Runs and times `function` on each input, for an `Agreement`.

    Args:
        function: Runs the exported file on one input.
        inputs: The inputs.

    Returns:
        The result for each input, and the median time in milliseconds.
    """
    results, seconds = [], []
    for item in inputs:
        started = time.perf_counter()
        results.append(function(item))
        seconds.append(time.perf_counter() - started)
    return results, 1000 * float(np.median(seconds))
