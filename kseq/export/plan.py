"""The records by which a task describes its export, so that the exporter knows no task."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import keras
import numpy as np

from kseq.layers.types import Tensor

Input = TypeVar("Input")
Output = TypeVar("Output")


SLOT = "_slot"


class Store(NamedTuple):
    """Numbered slots for lists of arrays, which stay inside the interpreter between calls.

    The arrays of a name in `reads` or `writes` are a function's inputs or outputs `NAME_0`,
    `NAME_1` and so on. It returns the number of their slot as `NAME_slot`. No host sees these.

    Attributes:
        initial: For each of the first slots, an array of one value, and how often the slot has it.
        reads: The inputs that come from a slot. One axis of each may be None.
        writes: The number of outputs that go to a slot, after all reads.
    """

    initial: Sequence[tuple[np.ndarray, int]]
    reads: dict[str, Sequence[keras.InputSpec]]
    writes: dict[str, int]


@dataclass(frozen=True)
class Signature:
    """One entry point of an exported file.

    Attributes:
        function: Takes the inputs as keyword arguments, and returns a dictionary of named outputs.
            It is written in `keras.ops`. Outputs have static shapes, and are float32 or int32.
        inputs: The type and static shape of each input, by name, such as
            `{"tokens": keras.InputSpec("int32", (1, 64))}`. The type is float32 or int32.
        store: A cache between calls. It may only save work, as a host's jobs come in any order.
    """

    function: Callable[..., dict[str, Tensor]]
    inputs: dict[str, keras.InputSpec]
    store: Store | None = None

    @property
    def traced_inputs(self) -> dict[str, keras.InputSpec]:
        reads = self.store.reads.items() if self.store else ()
        return self.inputs | {
            f"{name}_{n}": x for name, specs in reads for n, x in enumerate(specs)
        }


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
    """A decoder's output layer, which is rounded by what it reads.

    Attributes:
        table: The weights, shape `(tokens, units)`.
        features: A sample of the vectors that the table multiplies, shape `(count, units)`.
        is_drafted: Whether a search needs only the highest scores. An int8 file then scores all
            tokens in int4, and only the best in int8.
    """

    table: np.ndarray
    features: np.ndarray
    is_drafted: bool = True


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
        output_layer: The layer that scores a large vocabulary, if it needs more care than others.
        mixes_columns: Whether int4 rotates the columns of each matrix, as a language model needs.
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
    mixes_columns: bool = False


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
