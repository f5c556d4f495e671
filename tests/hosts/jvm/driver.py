"""Compile the Android library for a desktop JVM, and talk to `Driver.java`."""

import json
import select
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import ai_edge_litert

HERE = Path(__file__).parent
ANDROID = HERE.parents[2] / "export" / "android"
JARS = [Path("/usr/share/java/jna.jar"), Path("/usr/share/java/com.android.json.jar")]
PATIENCE = 60  # Seconds.


class RefusalError(Exception):
    """The host threw an error that it documents. `reply` has all that the error carried."""

    def __init__(self, reply):
        super().__init__(reply["refusal"])
        self.reply = reply


class Driver:
    """A process that answers each line of JSON with one. A crash fails every later request too."""

    def __init__(self, command):
        self.patience = PATIENCE
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def __call__(self, action, file, **arguments):
        request = json.dumps({"action": action, "file": str(Path(file).resolve()), **arguments})
        print(request, file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], self.patience)[0]:
            self._process.kill()
        line = self._process.stdout.readline()
        assert line, "The host crashed or hung."
        reply = json.loads(line)
        if "refusal" in reply:
            raise RefusalError(reply)
        return reply["result"]

    def close(self):
        self._process.communicate(timeout=PATIENCE)


def compile_library(folder):
    """Compiles the library, the driver and LiteRT's stand-in. Returns their class path."""
    assert all(map(Path.exists, JARS)), "apt-get install libjna-java libandroid-json-java"
    classpath = ":".join(map(str, [folder, *JARS]))
    sources = [*(ANDROID / "kseq/src").rglob("*.java"), *HERE.rglob("*.java")]
    strict = ["--release", "17", "-encoding", "UTF-8", "-Xlint:all", "-Werror"]
    subprocess.run(["javac", *strict, "-cp", classpath, "-d", folder, *sources], check=True)
    return classpath


def start_jvm(folder):
    """Returns a running driver, whose classes are compiled into `folder`."""
    library = f"-Djna.library.path={Path(ai_edge_litert.__file__).parent}"
    return Driver(["java", library, "-cp", compile_library(folder), "Driver"])


def answers(path, texts, choices=None) -> list[tuple[str, list[int]]]:
    """Returns the JVM's answer to each text, and the codes of the faults in its passes."""
    with tempfile.TemporaryDirectory() as folder, closing(start_jvm(folder)) as jvm:
        jobs = [jvm("job", path, text=text, choices=choices, reuse=True) for text in texts]
    return [
        (job["passes"][-1]["answer"], [step["fault"] for step in job["passes"] if step["fault"]])
        for job in jobs
    ]
