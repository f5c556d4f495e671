import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, cwd=ROOT, **options
    )


def test_own_classes_fit_reload_export_and_work_in_commands(tmp_path):
    out = python("examples/own_classes.py", "--folder", tmp_path, check=True).stdout
    assert out.startswith("1999-03-03")
    assert int(re.search(r"rewrites (\d+) of 100", out)[1]) >= 95

    predict = ["-m", "kseq", "predict", tmp_path / "dates.keras"]
    assert "needs own_classes>CosineAttention" in python(*predict, input="").stderr
    run = python(*predict, "--import", "examples/own_classes.py", input="9 May 2001\n")
    assert (run.stdout, run.stderr) == ("2001-05-09\n", "")


@pytest.mark.parametrize("package", ["kseq", "kseq.runtime", "kseq.cli", "kseq.evaluation"])
def test_importing_is_lazy(package):
    code = f"import sys, {package}; print({{'keras', 'tensorflow'}} & set(sys.modules))"
    assert python("-c", code).stdout == "set()\n"


def test_help_loads_no_numerical_library():
    run = python("-X", "importtime", "-m", "kseq", "--help", check=True)
    assert "typer" in run.stderr
    assert "numpy" not in run.stderr
