"""Run Python code in a process that has loaded nothing."""

import os
import pickle
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_FRAME = """
import pathlib, pickle, sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))  # Importing these now fails.
_file = pathlib.Path(sys.argv[1])
globals().update(pickle.loads(_file.read_bytes()))
{code}
_file.write_bytes(pickle.dumps(result))
"""


def in_fresh_process(
    code: str, without: Sequence[str] = (), backend: str | None = None, **variables: Any
) -> Any:
    """What `code` assigns to `result`, given `variables`, if the packages `without` are absent."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    if backend:
        environment["KERAS_BACKEND"] = backend
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "variables")
        file.write_bytes(pickle.dumps(variables))
        program = _FRAME.format(code=textwrap.dedent(code))
        command = [sys.executable, "-c", program, str(file), *without]
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        if run.returncode:
            raise AssertionError(f"The fresh process failed:\n{run.stderr[-4000:]}")
        return pickle.loads(file.read_bytes())
