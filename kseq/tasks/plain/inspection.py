"""The made-up input on which `kseq inspect` times a file of this task."""

import numpy as np

from kseq.evaluation.inspection.samples import USUAL_STEPS, Arrays
from kseq.runtime.file import ModelFile


def fill_inputs(file: ModelFile, inputs: Arrays, earlier_outputs: Arrays) -> str:
    """Fills a signature's `inputs` with made-up arrays, and returns a description."""
    for array in inputs.values():
        array[:] = 1
    counts = []
    for name, length in file.manifest["lengths"].items():
        inputs[name][0] = np.clip(USUAL_STEPS, length["min"], length["max"])
        counts.append(str(inputs[name][0]))
    return f"{' and '.join(counts)} steps of ones" if counts else "ones"
