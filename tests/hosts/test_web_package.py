"""The npm package as an app gets it, and its threads and delegate."""

import json
import subprocess

import pytest

from tests.hosts.browser import (
    NO_OPTIMIZER,
    SOFTWARE_GPU,
    WEB,
    Module,
    built_site,
    chromium,
    served,
    stored_path,
)
from tests.stored.files import FOLDER, NEWEST, record_of

pytestmark = pytest.mark.hosts

TOOLS = WEB / "node_modules" / ".bin"
APP = """
import { FaultError, ModelFile, generate } from "kseq-web";

async function translate(): Promise<string> {
  const content = await (await fetch("model.tflite")).arrayBuffer();
  const file = await ModelFile.open(content, "runtime/", { threads: 2 });
  const { text, score } = await generate(file, "One two. Five three four.");
  // @ts-expect-error The types are real, and not `any`.
  const wrong: string = score;
  return `${text} ${file.execution.warnings.length}`;
}

translate().then(postMessage, (error) => postMessage(error instanceof FaultError || `${error}`));
"""
TYPESCRIPT = {"strict": True, "noEmit": True, "module": "nodenext", "target": "es2023"}


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_packed_package_installs_and_runs_in_an_apps_worker(tmp_path):
    run(WEB, "npm", "pack", "--pack-destination", tmp_path)
    (tarball,) = tmp_path.glob("*.tgz")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "tsconfig.json").write_text(json.dumps({"compilerOptions": TYPESCRIPT}))
    (tmp_path / "app.ts").write_text(APP)
    run(tmp_path, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball)
    run(tmp_path, "node_modules/.bin/kseq-copy-runtime", "public/runtime")
    run(tmp_path, TOOLS / "tsc")
    run(tmp_path, TOOLS / "esbuild", "app.ts", "--bundle", "--outfile=public/app.js")
    (tmp_path / "public/model.tflite").symlink_to(stored_path("v2/seq2seq.float"))
    (tmp_path / "public/index.html").write_text("<!doctype html>")

    with served(tmp_path / "public") as address, chromium(address) as browser:
        page = browser.new_page()
        page.goto("/")
        page.evaluate("new Worker('app.js').onmessage = ({ data }) => (window.answer = data); 0")
        answer = page.wait_for_function("window.answer").json_value()
    assert answer == "Eins zwei. Fünf drei vier. 0"


class TestAcceleration:
    MEDIAN = "(await kseq.forecast(window.file, kseq.readCsv(csv)))[0].predictions[0].median"

    @pytest.fixture(scope="class")
    def browser(self):
        with (
            built_site() as folder,
            served(folder) as address,
            chromium(address, [*SOFTWARE_GPU, NO_OPTIMIZER]) as browser,
        ):
            yield browser

    @pytest.fixture
    def js(self, browser):
        module = Module(browser)
        yield module
        module.page.close()

    def open(self, js, name="v2/forecast.float", **options):
        call = "(window.file = await load(path, 'litert/', options)).execution"
        return js(call, path=name, options=options)

    def assert_forecasts_rightly(self, js):
        first, *_ = record_of("forecast", NEWEST)["outputs"]["forecast.float.tflite"]
        median = js(self.MEDIAN, csv=(FOLDER / "forecast.csv").read_text())
        assert median == pytest.approx(first["numbers"][0], rel=1e-4)

    def test_takes_as_many_threads_as_there_are_cores(self, js):
        cores = js("navigator.hardwareConcurrency")
        assert self.open(js, threads=999) == {"threads": cores, "delegate": None, "warnings": []}
        assert len(js.page.workers) == cores
        self.assert_forecasts_rightly(js)

    def test_a_page_that_is_not_isolated_gets_one_thread(self, js):
        js.page.route("**/plain", lambda route: route.fulfill(content_type="text/html", body=""))
        js.visit("/plain")
        execution = self.open(js, threads=2)
        assert execution["threads"] == 1
        assert "cross-origin isolated" in execution["warnings"][0]
        self.assert_forecasts_rightly(js)

    def test_the_cpu_takes_over_in_a_browser_with_no_gpu(self, js):
        js("delete Navigator.prototype.gpu")
        assert "offers no GPU" in self.open(js, delegate="webgpu")["warnings"][0]
        self.assert_forecasts_rightly(js)

    def test_the_cpu_takes_over_if_the_gpu_cannot_compile_a_search(self, js):
        execution = self.open(js, "v2/seq2seq.float", delegate="webgpu")
        assert execution["delegate"] is None
        assert "cannot compile" in execution["warnings"][0]
        assert js("kseq.generate(window.file, 'five')")["text"] == "fünf"

    def test_the_gpu_runs_until_it_is_lost_and_then_the_cpu_does(self, js):
        js("""void (GPUAdapter.prototype.requestDevice = new Proxy(
          GPUAdapter.prototype.requestDevice,
          { apply: async (...call) => (window.device = await Reflect.apply(...call)) },
        ))""")
        # The GPU compiles a network alone, but not the steps of a protocol.
        inputs = "{ values: [5, 1, 1, 7, 1, 1], observed: [1, 1, 1, 1], day: [], second: [] }"
        call = f"[...(await window.file.run('forecast', {inputs})).mean]"
        self.open(js, "v1/forecast.float", delegate="webgpu")
        on_gpu = js(call)
        assert js("window.file.execution") == {"threads": 1, "delegate": "webgpu", "warnings": []}

        js("device.destroy()")
        assert js(call) == pytest.approx(on_gpu, rel=1e-4)
        execution = js("window.file.execution")
        assert execution["delegate"] is None
        assert "WebGPU failed, so the CPU runs" in execution["warnings"][0]
