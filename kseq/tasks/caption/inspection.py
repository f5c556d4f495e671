"""The made-up input on which `kseq inspect` times a file of this task."""

import numpy as np

from kseq.evaluation.inspection.samples import Arrays, noise
from kseq.runtime.file import ModelFile


def fill_inputs(file: ModelFile, inputs: Arrays, outputs: Arrays) -> str:
    """Fills a signature's `inputs` with a made-up picture, and returns a description."""
    inputs["pixels"][:] = np.clip(128 + 40 * noise(*inputs["pixels"].shape), 0, 255)
    return "a picture of noise"
