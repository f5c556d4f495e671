"""Read the blocks of code in a page, and run a shell's lines in this process."""

import io
import re
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import kseq
from kseq.cli.main import run
from kseq.tasks.speech.contract import whistled

ROOT = Path(__file__).parents[2]
# They install kseq, test it or measure it, which is no use of the product.
_NOT_RUN = ("pip", "make", ".venv/bin/python")


class Block(NamedTuple):
    language: str
    code: str  # After empty lines, so that a traceback has the page's line numbers.


def blocks(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return [
        Block(found[1], "\n" * text.count("\n", 0, found.start(2)) + found[2])
        for found in re.finditer(r"^ *```(\w*)\n(.*?)^ *```$", text, re.M | re.S)
    ]


def run_shell(code):
    """Each `kseq` command must end with the status 0. Variables before one are left unset."""
    for line in code.replace("\\\n", " ").replace("&&", "\n").splitlines():
        words = shlex.split(line, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        if words and words[0] not in _NOT_RUN:
            _run_command(words)


def _run_command(words):
    given, out_path = b"", None
    if "|" in words:
        pipe = words.index("|")
        given, words = _output_of(*words[:pipe]), words[pipe + 1 :]
    if words[-2] == ">":
        *words, _, out_path = words
    assert words[0] == "kseq", f"The tests cannot run {words[0]}."
    stdin, out = io.TextIOWrapper(io.BufferedReader(io.BytesIO(given))), io.StringIO()
    with mock.patch.object(sys, "stdin", stdin), redirect_stdout(out):
        status = run(words[1:])
    assert status == 0, f"{shlex.join(words)} ended with {status}."
    if out_path:
        Path(out_path).write_text(out.getvalue(), encoding="utf-8")


def _output_of(program, *arguments):
    if program == "arecord":
        return (kseq.read_audio(whistled("low high"), 16000) * 32767).astype("<i2").tobytes()
    assert program == "echo", f"The tests cannot run {program}."
    return f"{' '.join(arguments)}\n".encode()
