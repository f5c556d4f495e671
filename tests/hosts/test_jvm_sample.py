"""The sample app, compiled against a real Android platform. Nothing here can run it."""

import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.hosts.jvm.driver import ANDROID, compile_library

SDK = Path(os.environ.get("ANDROID_HOME", "/usr/lib/android-sdk"))
PLATFORM = max(SDK.glob("platforms/*/android.jar"), default=None)
SAMPLE = ANDROID / "sample/src/main"

pytestmark = [
    pytest.mark.hosts,
    pytest.mark.skipif(
        not (PLATFORM and shutil.which("aapt2")), reason="Needs aapt2, and ANDROID_HOME."
    ),
]


def test_its_resources_link_and_its_code_compiles(tmp_path):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    # Gradle takes the package from the module's namespace.
    manifest = ElementTree.parse(SAMPLE / "AndroidManifest.xml")
    manifest.getroot().set("package", "kseq.sample")
    manifest.write(tmp_path / "AndroidManifest.xml")
    run("aapt2", "compile", "--dir", SAMPLE / "res", "-o", "res.zip")
    outputs = ["--java", "generated", "-o", "sample.apk"]
    run("aapt2", "link", "-I", PLATFORM, "--manifest", "AndroidManifest.xml", *outputs, "res.zip")

    sources = [*SAMPLE.rglob("*.java"), *tmp_path.glob("generated/**/R.java")]
    classpath = f"{compile_library(tmp_path)}:{PLATFORM}"
    run("javac", "--release", "17", "-encoding", "UTF-8", "-cp", classpath, "-d", ".", *sources)
