"""A `.tflite` file in LiteRT."""

import math
import sys
import threading
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from kseq.data.files import PathLike
from kseq.runtime.manifest import manifest_of
from kseq.runtime.weight_cache import WeightCache
from kseq.text.protocol import (
    Step,
    Table,
    chosen_entries,
    fitted,
    output_of,
    text_bytes,
    text_passes,
)


class ModelFile:
    """An opened kseq file, whose signatures run on the CPU with XNNPACK. Threads may share it.

    Args:
        path: The `.tflite` file.
        threads: The number of CPU threads to run on.
        weight_cache: Whether a large file may keep its packed weights on disk, or a folder for
            them. True leaves both to the variable `KSEQ_WEIGHT_CACHE`.

    Attributes:
        manifest: The file's JSON metadata, including the entries of `ExportPlan.manifest`.
        signatures: A runner for each signature, by name. It is called with the inputs, and has
            `get_input_details` and `get_output_details`, as LiteRT's has.
        weight_cache: The file from which the packed weights are mapped, or None.
        turn: The lock that a thread holds while it runs a signature, or a pass of several.
    """

    def __init__(
        self, path: PathLike, threads: int = 1, weight_cache: bool | PathLike = True
    ) -> None:
        if threads < 1:
            raise ValueError(f"threads must be at least 1, not {threads}.")
        self._path, self._threads = path, threads
        with Path(path).open("rb") as file:
            cache = WeightCache.of(file, weight_cache)
            self.manifest = manifest_of(file, is_verified=bool(cache and cache.entries()))
            opened = cache and cache.open(threads)
        self.weight_cache: Path | None = opened[0] if opened else None
        self.signatures: dict[str, Any] = opened[1] if opened else self._interpreter_runners()
        self._inputs = {
            name: {
                key: (x["shape"].tolist(), x["dtype"])
                for key, x in runner.get_input_details().items()
            }
            for name, runner in self.signatures.items()
        }
        self.turn = threading.RLock()

    @cached_property
    def interpreter(self) -> Interpreter:
        """LiteRT's interpreter of the file, which runs the signatures if there is no cache."""
        path, threads = self._path, self._threads
        try:
            if sys.platform == "win32" and not str(path).isascii():  # LiteRT could not open it.
                interpreter = Interpreter(
                    model_content=Path(path).read_bytes(), num_threads=threads
                )
            else:
                interpreter = Interpreter(str(path), num_threads=threads)
            interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ValueError(
                f"LiteRT cannot load {path} ({error}). It is cut short or damaged, or LiteRT is "
                f"older than the runtime of TensorFlow Lite {self.manifest['min_runtime']}."
            ) from error
        return interpreter

    def _interpreter_runners(self) -> dict[str, Any]:
        names = self.interpreter.get_signature_list()
        return {name: self.interpreter.get_signature_runner(name) for name in names}

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Runs one signature of the file.

        Args:
            signature: The name of one of `signatures`.
            **inputs: An array for each input, of exactly the shape and type that the file declares.

        Returns:
            Its outputs, by name.
        """
        with self.turn:
            return dict(self.signatures[signature](**inputs))

    @property
    def steps(self) -> dict[str, Step]:
        """The signatures of the file's protocol as functions of a table, by name and in order."""
        names = self.manifest.get("protocol", {}).get("steps", ())
        return {name: partial(self.run_step, name) for name in names}

    @property
    def capacity(self) -> int:
        """The number of elements that the protocol's `input` holds."""
        return int(self._inputs[self.manifest["protocol"]["steps"][0]]["input"][0][1])

    def answer(self, text: str, **chosen: Any) -> Iterator[tuple[str, int]]:
        """Runs the file's whole job as a host that knows no task does, by `export/FORMAT.md`.

        Args:
            text: The input.
            **chosen: Values for the protocol's `choices`, such as `answer="spans"` for a tagger.

        Yields:
            The output and the fault of each pass.
        """
        steps = list(self.steps.values())
        start = chosen_entries(self.manifest["protocol"]["choices"], chosen)
        for table in text_passes(steps, start, text_bytes(text), self.capacity, self.turn):
            yield output_of(table), int(table["fault"])

    def inputs_from(self, table: Table, signature: str) -> dict[str, np.ndarray]:
        """Returns the arrays of a protocol's `table` that a signature takes, padded with zeros."""
        inputs = {}
        for name, (shape, dtype) in self._inputs[signature].items():
            values = np.asarray(table.get(name, 0))
            if values.ndim == 2:  # One result's attention fills a corner of the first result's.
                inputs[name] = np.zeros(shape, dtype)
                inputs[name][0, 0, : values.shape[0], : values.shape[1]] = values
            elif values.size == shape[-1] == math.prod(shape):  # Most are another step's outputs.
                inputs[name] = values.astype(dtype, copy=False).reshape(shape)
            else:
                inputs[name] = fitted(values, shape, dtype)
        return inputs

    def run_step(self, signature: str, table: Table) -> dict[str, np.ndarray]:
        """Runs a signature on `table`, and returns its outputs as numbers and flat vectors."""
        outputs = self.run(signature, **self.inputs_from(table, signature)).items()
        return {name: array[0] if array.ndim == 1 else array.ravel() for name, array in outputs}
