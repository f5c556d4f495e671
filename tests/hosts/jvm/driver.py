"""Compile the Android host for a desktop JVM, and talk to `Driver.java`."""

import json
import re
import select
import subprocess
from pathlib import Path

import ai_edge_litert

HERE = Path(__file__).parent
ANDROID = HERE.parents[2] / "export" / "android"
JARS = [Path("/usr/share/java/jna.jar"), Path("/usr/share/java/com.android.json.jar")]
PATIENCE = 60  # Seconds.


class RefusalError(Exception):
    """The host threw the exception that it documents."""


class Jvm:
    """One process for all requests, so a crash fails every later test too."""

    def __init__(self, folder):
        assert all(map(Path.exists, JARS)), "apt-get install libjna-java libandroid-json-java"
        translator = folder / "Translator.java"
        translator.write_text(_listing("class Translator"), encoding="utf-8")
        classpath = ["-cp", ":".join(map(str, [folder, *JARS]))]
        sources = [*ANDROID.rglob("*.java"), *HERE.rglob("*.java"), translator]
        strict = ["--release", "17", "-encoding", "UTF-8", "-Xlint:all", "-Werror"]
        subprocess.run(["javac", *strict, *classpath, "-d", folder, *sources], check=True)
        library = f"-Djna.library.path={Path(ai_edge_litert.__file__).parent}"
        self._process = subprocess.Popen(
            ["java", library, *classpath, "Driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            encoding="utf-8",
        )

    def __call__(self, action, file, **arguments):
        request = json.dumps({"action": action, "file": str(file), **arguments})
        print(request, file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], PATIENCE)[0]:
            self._process.kill()
        line = self._process.stdout.readline()
        assert line, "The JVM crashed or hung."
        answer = json.loads(line)
        refusal = "IllegalArgumentException" if action == "minimal" else "KseqException"
        if refusal in answer:
            raise RefusalError(answer[refusal])
        assert "result" in answer, answer
        return answer["result"]

    def close(self):
        self._process.communicate(timeout=PATIENCE)


def _listing(marker):
    readme = (ANDROID / "README.md").read_text(encoding="utf-8")
    (code,) = (one for one in re.findall(r"```java\n(.*?)```", readme, re.S) if marker in one)
    return code
