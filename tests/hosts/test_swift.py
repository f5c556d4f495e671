"""The Swift package, on Linux, against `kseq.runtime`. `swift/install.sh` sets up what it needs."""

import functools
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import kseq
from tests.hosts import speech_cases as speech
from tests.hosts import test_jvm as shared
from tests.hosts.jvm.driver import Driver, RefusalError
from tests.hosts.test_jvm import TRANSLATOR
from tests.stored.files import NEWEST, load_keras_file

pytestmark = [
    pytest.mark.hosts,
    pytest.mark.skipif(not shutil.which("swift"), reason="Needs a Swift compiler."),
]

HERE = Path(__file__).parent

edited, TestJobs, TestTypedCalls = shared.edited, shared.TestJobs, shared.TestTypedCalls
TestForecasts, TestVectors = shared.TestForecasts, shared.TestVectors
TestConversations = shared.TestConversations
TestSpeech, TestPcm = speech.TestSpeech, speech.TestPcm


@pytest.fixture(scope="module")
def host():
    package = ["--package-path", HERE / "swift", "--scratch-path", HERE.parents[1] / "build/swift"]
    subprocess.run(["swift", "build", *package, "-Xswiftc", "-warnings-as-errors"], check=True)
    with closing(Driver(["swift", "run", "--skip-build", *package, "Driver"])) as driver:
        yield driver


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A float file of each task, as Debian's TensorFlow Lite is too old for int8."""

    @functools.cache
    def float_file(task):
        path = NEWEST / f"{task}.float.tflite"
        if not path.exists():
            path = tmp_path_factory.mktemp("float") / path.name
            kseq.export.to_tflite(load_keras_file(task, NEWEST), path, "none")
        return path

    return float_file


class TestFiles:
    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda content: b"", "not a .tflite"),
            (lambda content: content[:-1], "damaged"),
            (lambda content: shared.flipped(content, len(content) // 2), "damaged"),
            (shared.without_manifest, "not written by `kseq export`"),
        ],
    )
    def test_a_spoilt_or_foreign_one_is_refused(self, host, tmp_path, spoil, message):
        (tmp_path / "spoilt").write_bytes(spoil(TRANSLATOR.read_bytes()))
        with pytest.raises(RefusalError, match=message):
            host("open", tmp_path / "spoilt")

    def test_new_keys_are_ignored_and_a_new_format_is_refused(self, host, edited):
        assert host("open", edited(TRANSLATOR, novelty=[1])) == "seq2seq"
        with pytest.raises(RefusalError, match="format 3"):
            host("open", edited(TRANSLATOR, format=3))


def test_a_listener_can_report_only_texts(host):
    sound = speech.talk(speech.CTC, "low high", 2, "middle")
    assert speech.ask(host, "texts", speech.CTC, sound) == ["low high", "middle"]
