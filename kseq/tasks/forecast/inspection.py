"""The made-up input on which `kseq inspect` times a file of this task."""

import numpy as np

from kseq.evaluation.inspection.samples import Arrays
from kseq.runtime.file import ModelFile


def fill_inputs(file: ModelFile, inputs: Arrays, earlier_outputs: Arrays) -> str:
    """Fills a signature's `inputs` with a made-up series, and returns a description."""
    if "reading" in inputs:
        inputs["reading"][:], inputs["observed"][:] = 10, 1
        return "one reading and its forecast"
    rows, schema = np.arange(inputs["day"].size), file.manifest["schema"]
    inputs["values"][0, :, 0], inputs["observed"][:] = 10 + np.sin(rows), 1
    year = (schema["holidays"] or {}).get("first_year", 2020)
    inputs["day"][0] = np.datetime64(f"{year}-01-01").astype(int) + rows // 24
    inputs["second"][0] = rows % 24 * 3600
    return "one new row" if "state" in inputs else f"a wave of {schema['context']} rows"
