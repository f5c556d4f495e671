"""Runs the web host in headless Chromium. export/web/README.md has the setup."""

import base64
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.hosts.jvm.driver import RefusalError
from tests.stored.files import FOLDER

WEB = Path(__file__).parents[2] / "export" / "web"
SOFTWARE_GPU = ("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader")
NO_OPTIMIZER = "--js-flags=--no-wasm-dynamic-tiering --no-wasm-tier-up"
"""For tests that start LiteRT often and run it briefly, where optimising it would take longest."""

_PRELUDE = """async () => {
  window.kseq = await import("/kseq.js");
  window.buffer = (base64) => Uint8Array.from(atob(base64), (one) => one.charCodeAt()).buffer;
  const open = async (url, ...options) =>
    kseq.ModelFile.open(await (await fetch(url)).arrayBuffer(), ...options);
  window.load = (name, ...options) => open(`stored/${name}.tflite`, ...options);
  const files = {};
  window.fetched = (url) => (files[url] ??= open(url));
  window.stored = (name) => fetched(`stored/${name}.tflite`);
}"""

_ANSWERS = """async ({ texts, choices }) => {
  const file = await kseq.ModelFile.open(await (await fetch("model.tflite")).arrayBuffer());
  const answers = [];
  for (const text of texts) {
    let [answer, codes] = ["", []];
    for await (const { output, fault } of kseq.passes(file, text, choices)) {
      answer += output;
      if (fault) codes.push(fault.code);
    }
    answers.push([answer, codes]);
  }
  return answers;
}"""

_HEARD = """async ({ action, url, samples, choices, pieces, live }) => {
  const file = await fetched(url);
  let rest = new Float32Array(buffer(samples));
  try {
    if (action === "transcribe") return { result: await kseq.transcribe(file, rest, choices) };
    const [listener, steps] = [kseq.listen(file, choices, { live }), []];
    const note = async (segments) =>
      steps.push([{ ended: true, segments }, { ended: false, text: await listener.partial() }]);
    for (const count of pieces) {
      const piece = rest.slice(0, count);
      await note(await listener.push(piece));
      piece.fill(1); // A caller may use its buffer again.
      rest = rest.subarray(count);
    }
    await note(await listener.finish());
    return { result: steps };
  } catch ({ message, faults, partial }) {
    return { refusal: message, faults, partialAnswer: partial };
  }
}"""

_VECTORS = """async ({ action, url, text, saved, add = [], remove = [], texts = [] }) => {
  const file = await fetched(url);
  try {
    if (action === "embed") return { result: [...(await kseq.embed(file, text))] };
    const [additions, chosen] = [new kseq.Additions(file), []];
    if (saved !== undefined) await additions.load(saved);
    for (const pair of add) await additions.add(...pair);
    for (const answer of remove) additions.remove(answer);
    for (const text of texts) chosen.push(await additions.choose(text));
    return { result: { chosen, saved: additions.save() } };
  } catch ({ message }) {
    return { refusal: message };
  }
}"""

_CONVERSED = """async ({ url, texts, text, replies }) => {
  const file = await fetched(url);
  try {
    const [talk, resumed] = [new kseq.Conversation(file), new kseq.Conversation(file)];
    const partials = [];
    await talk.add("system", "Count.");
    for (const message of texts) {
      partials.push([]);
      await talk.send(message, (partial) => partials.at(-1).push(partial));
    }
    resumed.memory = talk.memory.slice();
    await resumed.add("user", "again");
    // Two jobs may run at once.
    const lists = await Promise.all([resumed.suggest(text, 1), resumed.choose(replies, 2)]);
    return { result: { partials, forgotten: talk.forgotten, best: lists.flat() } };
  } catch ({ message }) {
    return { refusal: message };
  }
}"""


def answers(path, texts, choices=None):
    """Returns each text's answer and fault codes, as Chromium gets them from the file at `path`.

    It starts a browser of its own, and Playwright allows one at a time. So give it all the texts
    at once, and do not call it from a module that holds a browser in a fixture.
    """
    with built_site() as folder, served(folder) as address, chromium(address) as browser:
        (folder / "model.tflite").symlink_to(Path(path).resolve())
        arguments = {"texts": list(texts), "choices": choices or {}}
        return [tuple(answer) for answer in Module(browser).page.evaluate(_ANSWERS, arguments)]


@contextmanager
def built_site():
    """Yields a folder with the page, the bundled module, and the stored files under `stored/`."""
    assert (WEB / "node_modules").is_dir(), f"Run `npm ci` in {WEB}."
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(["node", "build.js", name], cwd=WEB, check=True)
        (Path(name) / "stored").symlink_to(FOLDER.parent)
        yield Path(name)


@contextmanager
def served(folder):
    """Yields the address at which the package's own server serves `folder`."""
    options = {"cwd": WEB, "env": {**os.environ, "PORT": "0"}, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", "serve.js", folder], text=True, **options) as server:
        try:
            address = server.stdout.readline().strip()
            assert address, "The server did not start."
            yield address
        finally:
            server.terminate()


@contextmanager
def chromium(address, flags=("--disable-gpu",)):
    """Yields a Playwright context with a phone's screen, whose relative URLs lead to `address`."""
    from playwright.sync_api import sync_playwright  # Here, so that other tests need none.

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Put Chromium on the PATH."
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=program, args=["--disable-quic", *flags]
        )
        yield launched.new_context(
            base_url=address,
            viewport={"width": 390, "height": 844},
            timezone_id="Pacific/Auckland",  # Far from UTC, so that a time read as local shows.
            locale="en-GB",
        )
        launched.close()


class Module:
    """Evaluates JavaScript in a new page, which has the bundled module as `kseq`."""

    def __init__(self, browser):
        self.page = browser.new_page()
        self.visit("/")

    def visit(self, path):
        """Opens another page of the site, and imports the module there."""
        self.page.goto(path)
        self.page.evaluate(_PRELUDE)

    def __call__(self, expression, name=None, **values):
        """Returns the value of `expression`, with `values` and with the stored `name` as `file`."""
        opening = f"const file = await stored('{name}');" if name else ""
        code = f"async ({{{', '.join(values)}}}) => {{ {opening} return {expression}; }}"
        return self.page.evaluate(code, values)

    def ask(self, action, url, **arguments):
        """Answers as `Driver.java` does, about sound, vectors or chats, with the file at `url`."""
        code = {"embed": _VECTORS, "additions": _VECTORS, "converse": _CONVERSED}.get(
            action, _HEARD
        )
        reply = self.page.evaluate(code, {"action": action, "url": url, **arguments})
        if "refusal" in reply:
            raise RefusalError(reply)
        return reply["result"]

    def error(self, expression, name=None, **values):
        """Returns the message of the error that `expression` throws."""
        caught = f"(async () => {expression})().then(() => 'No error', (error) => error.message)"
        return self(caught, name, **values)


def stored_path(name):
    """Returns the path of a stored file, which is named as in `v2/seq2seq.float`."""
    return FOLDER.parent / f"{name}.tflite"


def encoded(content):
    """Returns bytes in the form that the page's function `buffer` takes."""
    return base64.b64encode(content).decode()
