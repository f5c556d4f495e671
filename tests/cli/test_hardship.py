"""The commands with wrong arguments, a full disk, a read-only folder, a closed pipe and Ctrl-C."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from kseq.cli import loading, search_options
from kseq.search import beam
from tests.helpers import run_command
from tests.stored.files import FOLDER as STORED

resource = pytest.importorskip("resource")

OLD = ("old.keras", "old.tflite", "old.html")
FILES = {
    "line": "one two\n",
    "pairs.tsv": "one two\teins zwei\nthree\tdrei\nfour five\tvier fünf\n",
    "labels.csv": "text,label\none two,has one\n" + "two,lacks one\nthree,has one\n" * 10,
    **dict.fromkeys(OLD, "old"),
}
TASKS = ("seq2seq", "reply", "classify", "tag", "lm", "parse", "caption", "forecast", "speech")


def long(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder. Afterwards it must be as it was: old files whole, and no scratch."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KSEQ_DEBUG", raising=False)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    for name, text in FILES.items():
        Path(name).write_text(text, "utf-8")
    Path("v1").symlink_to(STORED)
    yield
    files = (one for one in tmp_path.iterdir() if one.name != "v1")
    assert {one.name: one.is_file() and one.read_text("utf-8") for one in files} == FILES


@pytest.fixture
def refusal(monkeypatch, capsys):
    """The last message of a command that must end with status 2."""

    def refusal(line):
        status, _, messages = run_command(line, monkeypatch, capsys)
        assert status == 2
        return messages.splitlines()[-1]

    return refusal


def process(line, first="", **streams):
    """`kseq` in a process of its own, after the code `first`."""
    code = f"{first}\nfrom kseq.__main__ import main; main()"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    ended = subprocess.run([sys.executable, "-c", code, *line.split()], text=True, **streams)
    return ended.returncode, ended.stderr


@contextmanager
def room_for(size):
    """No file grows past `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:  # Python would leave the bytecode of a module that it first imports now cut short.
        with (
            mock.patch.object(sys, "dont_write_bytecode", True),
            mock.patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="1"),
        ):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *[(f"train {task} --out old.keras", "Missing argument") for task in TASKS],
        ("train seq2seq pairs.tsv --out old.keras --minutes nan", "--minutes must be above 0"),
        ("train seq2seq pairs.tsv --out old.keras --tensorboard line", "line: File exists"),
        ("train classify pairs.tsv --out old.keras", "no header that names"),
        ("train forecast v1/forecast.csv --out old.keras", "Give --time"),
        (
            "train forecast v1/forecast.csv --time date --target sales --id shop --horizon 3"
            " --seasons 0 --out old.keras",
            "season",
        ),
        ("import line --out old.keras", "line is a file"),
        ("calibrate v1/seq2seq.int8.tflite pairs.tsv --out old.keras", "not a .keras file"),
        ("ensemble old.keras old.keras --out new.keras", "not a whole .keras file"),
        ("export old.tflite old.keras", "must end in .tflite"),
        ("export v1/seq2seq.keras old.tflite --beam 100000", "1024"),
        ("predict line v1/seq2seq.int8.tflite", "line is not a model"),
        ("predict v1/seq2seq.int8.tflite v1", "v1: Is a directory"),
        ("predict v1/seq2seq.keras line --import .", "Cannot import ."),
        ("predict v1/classify.int8.tflite line --beam 2", "--beam is not an option"),
        ("evaluate v1/seq2seq.int8.tflite pairs.tsv --widths 1", "is for --report"),
        ("inspect old.tflite", "not a .tflite file"),
    ],
)
def test_a_wrong_argument_is_named(refusal, line, cause):
    assert cause in refusal(line)


def test_the_widest_beam_is_that_of_the_searches():
    assert search_options.MAX_WIDTH == beam.MAX_WIDTH


@pytest.mark.parametrize(
    "line",
    [
        *[f"train {task} absent --out old.keras" for task in TASKS if task != "forecast"],
        "train forecast absent --time a --target b --horizon 1 --out old.keras",
        "import absent --out old.keras",
        "calibrate absent.keras absent --out old.keras",
        "ensemble absent.keras absent.keras --out old.keras",
        "export absent.keras old.tflite",
        "evaluate absent.keras line --report old.html",
    ],
)
def test_a_read_only_folder_is_refused_before_anything_is_read(refusal, monkeypatch, line):
    def refuse(**_):  # Permissions would not stop root.
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert refusal(line) == "kseq: Cannot write in the folder .: Read-only file system."


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("calibrate v1/classify.keras labels.csv --out old.keras", "old.keras"),
        long("ensemble v1/seq2seq.keras v1/seq2seq.keras --out old.keras", "old.keras"),
        long("train classify labels.csv --steps 1 --out old.keras", "old.keras.checkpoint"),
        long("export v1/classify.keras old.tflite", "the temporary folder"),
        long(
            "evaluate v1/forecast.int8.tflite v1/forecast.csv --windows 2 --report old.html",
            "old.html",
        ),
    ],
)
def test_a_full_disk_is_named(refusal, line, place):
    with room_for(20_000):
        message = refusal(line)
    assert message.startswith(f"kseq: Cannot write to {place}")
    assert message.endswith(": File too large.")


WRITERS = [
    "predict v1/classify.int8.tflite line",  # It flushes each line.
    "evaluate v1/classify.int8.tflite labels.csv",  # It leaves its table in the buffer.
    long("predict v1/forecast.int8.tflite v1/forecast.csv"),
    long("inspect v1/classify.int8.tflite"),
    long("--help"),
]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs Linux.")
@pytest.mark.parametrize("line", WRITERS)
def test_a_full_standard_output_is_named(line):
    with Path("/dev/full").open("w") as full:
        ended = process(line, stdout=full)
    assert ended == (2, "kseq: Cannot use standard output: No space left on device.\n")


@contextmanager
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        yield pipe


@pytest.mark.parametrize("line", WRITERS)
def test_a_closed_pipe_ends_in_silence(line):
    with closed_pipe() as pipe:
        assert process(line, stdout=pipe) == (1, "")


def test_a_message_that_cannot_be_written_changes_no_status():
    with closed_pipe() as pipe:
        assert process("inspect absent.tflite", stderr=pipe)[0] == 2


def test_a_command_runs_with_its_streams_closed():
    line = f"'{sys.executable}' -m kseq predict v1/classify.int8.tflite <&- >&- 2>&-"
    assert subprocess.run(line, shell=True).returncode == 0


@pytest.mark.parametrize(
    ("line", "event", "subject"),
    [
        ("predict v1/classify.int8.tflite line", "import", "typer"),
        ("predict v1/classify.int8.tflite line", "import", "numpy"),
        ("predict v1/classify.int8.tflite labels.csv", "open", "labels.csv"),
        long("predict v1/seq2seq.keras line", "import", "tensorflow.python.eager.context"),
        long("export v1/classify.keras old.tflite", "subprocess.Popen", sys.executable),
        long("calibrate v1/classify.keras labels.csv --out old.keras", "os.rename", "old.keras"),
    ],
)
def test_ctrl_c_ends_in_silence(line, event, subject):
    first = f"""
import signal, sys
def press(event, arguments):
    if event == {event!r} and str(arguments[0]).endswith({subject!r}):
        signal.raise_signal({int(signal.SIGINT)})
sys.addaudithook(press)"""
    assert process(line, first) == (130, "")


def test_ctrl_c_that_a_library_disguises_is_still_ctrl_c(monkeypatch, capsys):
    def fail(*_, **__):
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt as error:
            raise ImportError("initialization failed") from error

    monkeypatch.setattr(loading, "open_model", fail)
    assert run_command("predict v1/lm.int8.tflite line", monkeypatch, capsys) == (130, "", "")


def test_a_lack_of_memory_is_one_line(refusal, monkeypatch):
    monkeypatch.setattr(loading, "open_model", lambda *_, **__: bytes(2**60))
    assert "not enough memory" in refusal("predict v1/lm.int8.tflite line")
