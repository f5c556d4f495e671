"""A `.tflite` file in LiteRT's interpreter."""

import threading

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from kseq.data.files import PathLike
from kseq.runtime.manifest import read_manifest


class ModelFile:
    """An opened kseq file, whose signatures run on the CPU with XNNPACK. Threads may share it.

    Args:
        path: The `.tflite` file.
        threads: The number of CPU threads to run on.

    Attributes:
        manifest: The file's JSON metadata, including the entries of `ExportPlan.manifest`.
        signatures: LiteRT's runner for each signature, by name.
    """

    def __init__(self, path: PathLike, threads: int = 1) -> None:
        if threads < 1:
            raise ValueError(f"threads must be at least 1, not {threads}.")
        self.manifest = read_manifest(path)
        try:
            self.interpreter = Interpreter(str(path), num_threads=threads)
            self.interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ValueError(
                f"LiteRT cannot load {path} ({error}). It is cut short or damaged, or LiteRT is "
                f"older than the runtime of TensorFlow Lite {self.manifest['min_runtime']}."
            ) from error
        names = self.interpreter.get_signature_list()
        self.signatures = {name: self.interpreter.get_signature_runner(name) for name in names}
        self._lock = threading.Lock()

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Runs one signature of the file.

        Args:
            signature: The name of one of `signatures`.
            **inputs: An array for each input, of exactly the shape and type that the file declares.

        Returns:
            Its outputs, by name.
        """
        with self._lock:
            return dict(self.signatures[signature](**inputs))
