"""Runs a file with LiteRT's WebGPU delegate alone, on the software adapter that Chromium brings."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

CHROMIUM = Path("/usr/lib/chromium")
ADAPTER = CHROMIUM / "vk_swiftshader_icd.json"


def run_on_webgpu(path, **inputs):
    """Returns the outputs of the file's first signature. Raises `RuntimeError` if it is not taken.

    It has a process of its own, as the environment names the adapter and Vulkan's loader. That is
    Chromium's too: a system need not have one.
    """
    arrays = Path(path).with_suffix(".npz")
    np.savez(arrays, **inputs)
    run = subprocess.run(
        [sys.executable, "-P", __file__, path, arrays],
        env={**os.environ, "VK_ICD_FILENAMES": str(ADAPTER), "LD_LIBRARY_PATH": str(CHROMIUM)},
        capture_output=True,
        text=True,
    )
    if run.returncode:
        raise RuntimeError(run.stderr)
    return dict(np.load(arrays))


def run_compiled(model, inputs):
    """Returns the float32 outputs of a `CompiledModel`'s first signature."""
    key = model.get_signature_by_index(0)["key"]
    given = {name: model.create_input_buffer_by_name(key, name) for name in inputs}
    for name, array in inputs.items():
        given[name].write(array)
    shapes = {name: one["shape"] for name, one in model.get_output_tensor_details(key).items()}
    taken = {name: model.create_output_buffer_by_name(key, name) for name in shapes}
    model.run_by_name(key, given, taken)
    return {
        name: taken[name].read(int(np.prod(shape)), np.float32).reshape(shape)
        for name, shape in shapes.items()
    }


if __name__ == "__main__":
    from ai_edge_litert.compiled_model import CompiledModel, HardwareAccelerator

    # With no CPU among the accelerators, LiteRT refuses a file that the GPU does not take whole.
    compiled = CompiledModel.from_file(sys.argv[1], HardwareAccelerator.GPU)
    np.savez(sys.argv[2], **run_compiled(compiled, dict(np.load(sys.argv[2]))))
