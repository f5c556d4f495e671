"""The web host in headless Chromium, against `kseq.runtime`. export/web/README.md has the setup."""

import base64
import io
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import kseq
from kseq.data.series import Forecast
from kseq.export.flatbuffer import Flatbuffer
from kseq.runtime.manifest import with_checksum
from tests.stored.files import FOLDER, record_of
from tests.tables import LastValue, schema_of, series

pytestmark = pytest.mark.hosts

WEB = Path(__file__).parents[2] / "export" / "web"
RATE = 16_000
TABLE = (FOLDER / "forecast.csv").read_text()
SPEECH = ["speech_ctc.float", "whisper.float", "speech_attention.int8"]

PRELUDE = """async () => {
  window.kseq = await import("/kseq.js");
  window.buffer = (base64) => Uint8Array.from(atob(base64), (one) => one.charCodeAt()).buffer;
  window.load = async (name) => kseq.ModelFile.open(await (await fetch(name)).arrayBuffer());
  const files = {};
  window.stored = (name) => (files[name] ??= load(name));
}"""


def path_of(name):
    return FOLDER / f"{name}.tflite"


@cache
def python(name):
    return kseq.runtime.load(path_of(name))


def encoded(content):
    return base64.b64encode(content).decode()


def whistle(words):
    return kseq.read_audio(FOLDER / f"{words.replace(' ', '-')}.wav", RATE)


def silence(seconds):
    return np.zeros(int(seconds * RATE), "float32")


def assert_close(found, expected):
    # A score near 0 is the logarithm of a probability near 1, which float32 holds to 1e-7.
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.fixture(scope="module")
def site():
    assert (WEB / "node_modules").is_dir(), f"Run `npm ci` in {WEB}."
    options = {"cwd": WEB, "env": {**os.environ, "PORT": "0"}, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", "build.js", "--serve"], text=True, **options) as server:
        address = server.stdout.readline().strip()
        assert address, "The page did not build."
        yield address
        server.terminate()


@pytest.fixture(scope="module")
def browser(site, tmp_path_factory):
    from playwright.sync_api import sync_playwright  # Here, so that other tests need none.

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Put Chromium on the PATH."
    heard = tmp_path_factory.mktemp("microphone") / "heard.wav"
    sound = np.concatenate([silence(1), whistle("high middle low"), silence(2)])
    soundfile.write(heard, sound, RATE, "PCM_16")
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={heard}%noloop",
        "--disable-gpu",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=flags)
        # Far from UTC, so that a time read as local would show.
        place = {"timezone_id": "Pacific/Auckland", "locale": "en-GB"}
        yield launched.new_context(base_url=site, viewport={"width": 390, "height": 844}, **place)
        launched.close()


@pytest.fixture(scope="module")
def js(browser):
    """Evaluates an expression with the module `kseq`, a stored `file`, and named values."""
    page = browser.new_page()
    page.route("**/*.tflite", lambda to: to.fulfill(path=FOLDER / Path(to.request.url).name))
    page.goto("/")
    page.evaluate(PRELUDE)

    def evaluate(expression, name=None, **values):
        opening = f"const file = await stored('{name}.tflite');" if name else ""
        code = f"async ({{{', '.join(values)}}}) => {{ {opening} return {expression}; }}"
        return page.evaluate(code, values)

    return evaluate


def error_of(js, expression, name=None, **values):
    caught = f"(async () => {expression})().then(() => 'No error', (error) => error.message)"
    return js(caught, name, **values)


def test_types_and_format():
    checked = subprocess.run(["npm", "run", "check"], cwd=WEB, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


class TestText:
    @pytest.mark.parametrize("name", ["seq2seq.float", "seq2seq.int8", "lm.int8"])
    def test_generates_as_python_does(self, js, name):
        texts = record_of(name.partition(".")[0])["inputs"] + ["", " \t"]
        if name == "seq2seq.float":  # int8 may turn the near ties of text that was never learnt.
            texts += ["-", " two\u00a0three\n", "fu\u0308nf 猫 🙂", "One.\n\nTwo\nfour. Five."]
        answers = python(name).generate(texts, strict=False)
        for text, (best, *_) in zip(texts, answers, strict=True):
            found = js("kseq.generate(file, text)", name, text=text)
            assert (found["text"], found["truncated"]) == (best.text, best.truncated), text
            if name.endswith("float"):
                assert_close(found["score"], best.score)

    @pytest.mark.parametrize("name", ["reply.float", "reply.int8"])
    def test_replies_as_python_does(self, js, name):
        texts = record_of("reply")["inputs"]
        for text, expected in zip(texts, python(name).generate(texts), strict=True):
            found = js("kseq.reply(file, text)", name, text=text)
            assert found[0]["text"] == expected[0].text
            if name.endswith("float"):
                assert [one["text"] for one in found] == [one.text for one in expected]
                confidences = [one["confidence"] for one in found]
                assert_close(confidences, [one.confidence for one in expected])
        assert js("kseq.reply(file, ' ')", name) == []

    def test_labels_as_python_does(self, js):
        for text in record_of("classify")["inputs"]:
            best, _ = js("kseq.classify(file, text)", "classify.int8", text=text)
            assert [best["text"]] == python("classify.int8").predict([text])
        text = " one fu\u0308nf  two"
        words, labels = zip(*js("kseq.tag(file, text)", "tag.int8", text=text), strict=True)
        assert words == ("one", "fünf", "two")
        assert list(labels) == [word.label for word in python("tag.int8").tag([text])[0]]

    @pytest.mark.parametrize(
        ("default", "text", "expected"),
        [
            ("", "To fr: A b. C d.", ["to FR: A b.", "to FR: C d."]),
            ("to FR:", "Dr. J. Li is. So am I!", ["Dr. J. Li is.", "So am I!"]),
            ("sum up:", "A b. C d.", ["A b. C d."]),
        ],
    )
    def test_a_translation_prefix_splits_sentences_and_leads_each(
        self, js, default, text, expected
    ):
        spy = """(async () => {
          const file = await load("seq2seq.float.tflite"), run = file.run.bind(file), read = [];
          Object.assign(file.manifest.codec, codec);
          file.run = (name, inputs) => {
            if (name === "tokenize") read.push(new TextDecoder().decode(inputs.bytes));
            return run(name, inputs);
          };
          await kseq.generate(file, text);
          return read;
        })()"""
        codec = {"source_prefix": default, "translation_prefixes": ["to FR:"]}
        assert js(spy, codec={**codec, "split_sentences": None}, text=text) == expected


def assert_same_forecasts(found, expected):
    times = [one["time"] for forecast in found for one in forecast["predictions"]]
    table = expected.table(expected.schema.levels, mean=True, total=True)
    assert times == table["date"].astype("datetime64[s]").astype("int64").tolist()
    numbers = [
        [one["median"], one["mean"], *one["quantiles"], *one["total"]]
        for forecast in found
        for one in forecast["predictions"]
    ]
    assert_close(numbers, table.drop(columns=["shop", "date"]))


def edited(row, **cells):
    """The stored table, with other cells in a row that is counted from 1."""
    table = pd.read_csv(io.StringIO(TABLE), dtype=str)
    table.loc[row - 1, list(cells)] = list(cells.values())
    return table.to_csv(index=False)


def tables_of_every_kind():
    days = pd.date_range("2024-01-01", periods=40)
    autumn = pd.date_range("2024-10-25 12:00", periods=44, freq="h", tz="Europe/Berlin")
    spring = pd.date_range("2024-03-29 12:00", periods=44, freq="h", tz="Europe/Berlin")
    hours = pd.date_range("2024-01-01", periods=60, freq="h")
    items = pd.concat([series(days[::3], item="a 10"), series(days[4:30:2], item="a 9")])
    described = series(days, size=[7.5, *[None] * 39], z=np.arange(40.0), heat=np.sin(range(40)))
    events = series(days, event=["Straße", "", "", "SALE ", "sale"] * 8, open=[True, False] * 20)
    events.loc[37:, "y"] = np.nan
    return {
        "steps": (series(range(100, 300, 5)).drop([33, 34]), {}),
        "month ends": (series(pd.date_range("2021-01-31", periods=37, freq="ME")).drop(33), {}),
        "quarters": (series(pd.period_range("1962-01", periods=30, freq="3M").astype(str)), {}),
        "business days": (series(pd.bdate_range("1969-11-12", periods=42)).drop(38), {}),
        "clocks go back": (series(autumn), {}),
        "clocks go forward": (series(spring.tz_convert("UTC")), {"timezone": "Europe/Berlin"}),
        "a column of hours": (series(hours.date, hour=hours.hour + 1), {"time": ["time", "hour"]}),
        "absent is zero": (items, {"id": "item", "absent": "zero", "frequency": "day"}),
        "two targets": (described, {"target": ["y", "z"], "static": "size", "past": "heat"}),
        "hashed categories": (
            series(days, name=[*["usual"] * 38, "Zoë Straße", "ΟΔΟΣ\u00a01"], item="A"),
            {"id": "item", "static": "item", "past": "name"},
        ),
        "known categories": (events, {"known": ["event", "open"]}),
    }


class TestForecast:
    FORECAST = "kseq.forecast(file, kseq.readCsv(csv))"

    def test_forecasts_as_python_does(self, js, tmp_path):
        header, *rows = edited(38, offer=" HALF price").splitlines()
        untidy = "\r\n".join(["\ufeff" + header.title(), *rows[:31:-1], *rows[:29], "", ""])
        for csv in (TABLE, untidy):
            (tmp_path / "table.csv").write_text(csv, "utf-8")
            expected = python("forecast.float").forecast(tmp_path / "table.csv")
            found = js(self.FORECAST, "forecast.float", csv=csv)
            assert [one["id"] for one in found] == expected.panel.keys.to_numpy().tolist()
            assert not any(one["warnings"] for one in found)
            assert_same_forecasts(found, expected)

    def test_int8_runs(self, js):
        found = js(self.FORECAST, "forecast.int8", csv=TABLE)
        medians = [[one["median"] for one in forecast["predictions"]] for forecast in found]
        expected = python("forecast.int8").forecast(FOLDER / "forecast.csv")
        np.testing.assert_allclose(medians, expected.median, rtol=0.02)

    @pytest.mark.parametrize("kind", tables_of_every_kind())
    def test_gives_the_model_the_inputs_that_python_does(self, js, kind):
        table, options = tables_of_every_kind()[kind]
        schema, expected = schema_of(table, context=12, **options), {}

        def run(windows):
            expected.update(windows)
            return LastValue(schema).run_windows(windows)

        Forecast.from_data(schema, table, run).checked(strict=True)
        spy = """(async () => {
          const calls = [], empty = new Float32Array(1000);
          const outputs = { quantiles: empty, total: empty, mean: empty, status: [0] };
          const file = { manifestOf: () => manifest, run: (_, one) => (calls.push(one), outputs) };
          await kseq.forecast(file, kseq.readCsv(csv));
          return calls;
        })()"""
        manifest = {"schema": schema.get_config(), "levels": schema.levels}
        calls = js(spy, manifest=manifest, csv=table.to_csv(index=False))
        for name, arrays in expected.items():
            for call, array in zip(calls, arrays, strict=True):
                assert_close(call[name] or np.zeros(array.size), array.ravel())

    @pytest.mark.parametrize(
        ("csv", "message"),
        [
            (edited(3, date="03/01/2024"), 'Row 3: "03/01/2024" is not an ISO date'),
            (edited(3, date="2024-02-30"), 'Row 3: "2024-02-30" is not on the calendar'),
            (edited(3, date="2024-01-02"), "Row 3: It repeats the time of row 2"),
            (edited(3, date="2024-01-03 12:00"), "Row 3: Its time is out of step"),
            (edited(3, date="2024-01-03T00:00Z"), "no zone, but others have one"),
            (edited(40, date="2042-02-09"), "Row 40: Its time is far from all others"),
            (edited(3, sales="34,49"), 'Row 3: "34,49" is not a number'),
            (edited(3, sales="0x10"), 'Row 3: "0x10" is not a number'),
            (edited(3, sales="1e40"), 'Row 3: "1e40" is not a number'),
            (edited(3, shop=""), "Row 3: The id (shop) is empty"),
            (edited(37, price=""), "Row 37: price must be known"),
            (TABLE.replace("34.49", "34,49"), "Row 3 is not valid CSV. Too many fields"),
            (TABLE.replace("34.49", '"34.49'), "Row 3 is not valid CSV"),
            (TABLE.replace(",", ";"), "with commas between its cells"),
            (TABLE.replace("price\n", "cost\n", 1), "needs one column named price"),
            (TABLE.replace("price\n", "sales\n", 1), "several columns named sales"),
            ("\n".join(TABLE.splitlines()[:36]), "Row 35: No future rows follow"),
            ("\n".join(TABLE.splitlines()[:41:2]), "The model takes a row for each day"),
            ("", "The table has no rows"),
        ],
        ids=lambda value: value if len(value) < 60 else "table",
    )
    def test_an_unclear_table_is_refused(self, js, csv, message):
        assert message in error_of(js, self.FORECAST, "forecast.float", csv=csv)

    @pytest.mark.parametrize(
        ("csv", "warning"),
        [
            (edited(36, offer="free"), 'The offer "free" is new to the model'),
            (TABLE + "north,2024-02-15,full price,,1\n", "past the horizon of 5 steps"),
            (TABLE.replace("2024-", "2044-"), "outside the years whose holidays"),
            (TABLE + "new,2024-02-10,full price,,1\n", "forecast as a new item"),
        ],
        ids=["category", "horizon", "holidays", "history"],
    )
    def test_a_doubtful_forecast_has_a_warning(self, js, csv, warning):
        found = js(self.FORECAST, "forecast.float", csv=csv)
        assert any(warning in text for one in found for text in one["warnings"])


class TestSpeech:
    def transcribed(self, js, name, sound):
        sound = kseq.read_audio((sound, RATE), python(name).sample_rate)
        call = "kseq.transcribe(file, new Float32Array(buffer(sound)))"
        return js(call, name, sound=encoded(sound.tobytes()))["text"]

    @pytest.mark.parametrize("name", [*SPEECH, "speech_ctc.int8", "whisper.int8"])
    def test_transcribes_as_python_does(self, js, name):
        for words in ("low high", "middle", "high middle low"):
            (expected,) = python(name).predict([(whistle(words), RATE)])
            assert expected
            assert self.transcribed(js, name, whistle(words)) == expected

    @pytest.mark.parametrize("name", SPEECH)
    def test_silence_has_no_text(self, js, name):
        assert self.transcribed(js, name, silence(0)) == ""
        assert self.transcribed(js, name, silence(5)) == ""

    @pytest.mark.parametrize("name", SPEECH)
    def test_a_long_recording_is_heard_to_its_end(self, js, name):
        clips = [whistle("low high"), silence(31), whistle("middle"), silence(31)]
        sound = np.concatenate([*clips, whistle("high middle low")])
        (expected,) = python(name).predict([(sound, RATE)])
        assert len(expected.split()) >= 3
        assert self.transcribed(js, name, sound) == expected

    def test_a_stream_has_the_partial_texts_and_utterances_of_python(self, js):
        # The second utterance is longer than one search takes.
        sound = np.concatenate([whistle("middle"), silence(2), np.tile(whistle("low high"), 40)])
        stream, expected, partial = python("speech_ctc.float").stream(RATE), [], ""
        for start in range(0, len(sound), 3001):
            segments = stream.push(sound[start : start + 3001])
            if segments:
                partial = "" if segments[-1].final else segments[-1].text
            expected.append([[one.text for one in segments if one.final], partial])
        expected.append([[one.text for one in stream.finish()], ""])
        assert sum(len(ended) for ended, _ in expected) == 3

        streamed = """(async () => {
          const [listener, all, steps] = [kseq.listen(file), new Float32Array(buffer(sound)), []];
          const note = async (ended) =>
            steps.push([ended.map((one) => one.text), await listener.partial()]);
          for (let at = 0; at < all.length; at += 3001) {
            await note(await listener.push(all.subarray(at, at + 3001)));
          }
          await note(await listener.finish());
          return steps;
        })()"""
        assert js(streamed, "speech_ctc.float", sound=encoded(sound.tobytes())) == expected

    def test_the_streams_numbers_are_pythons(self, js):
        model, run = python("speech_ctc.float"), "(await file.run('stream', inputs))"
        chunks = whistle("low high")[: 4 * model.framing.chunk_samples].reshape(4, 1, -1)
        ours, theirs = [], np.zeros((1, model.framing.state_size), "float32")
        for audio in chunks:
            expected = model.run("stream", audio=audio, state=theirs)
            names = ["next_state", "log_probabilities"]
            ours, found = js(
                f"[{run}].flatMap((found) => names.map((name) => [...found[name]]))",
                "speech_ctc.float",
                names=names,
                inputs={"audio": audio[0].tolist(), "state": ours},
            )
            theirs = expected["next_state"]
            assert_close(found, expected["log_probabilities"].ravel())

    def test_a_character_of_several_tokens_is_never_shown_in_part(self, js):
        scripted = """(async () => {
          const file = await load("speech_ctc.float.tflite"), run = file.run.bind(file), shown = [];
          const { frame_samples, chunk_frames } = file.manifest.framing;
          const noise = new Float32Array(frame_samples * chunk_frames).map(Math.random);
          const listener = kseq.listen(file);
          for (const byte of new TextEncoder().encode("a猫")) {
            file.run = async (name, inputs) => {
              const found = await run(name, inputs);
              if (name === "stream") found.tokens.fill(0)[0] = 4 + byte;
              return found;
            };
            await listener.push(noise);
            shown.push(await listener.partial());
          }
          return shown;
        })()"""
        assert js(scripted) == ["a", "a", "a", "a猫"]

    def test_a_stereo_recording_is_mixed_and_resampled(self, js):
        mono, recording = kseq.read_audio((whistle("low high"), RATE), 44_100), io.BytesIO()
        soundfile.write(recording, np.stack([0 * mono, mono], axis=1), 44_100, format="FLAC")
        call = "kseq.transcribe(file, await kseq.decodeAudio(buffer(flac), 16000))"
        assert js(call, SPEECH[0], flac=encoded(recording.getvalue()))["text"] == "low high"


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


class TestFaults:
    OPEN = "kseq.ModelFile.open(buffer(content))"

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda content: b"", "not a .tflite file"),
            (lambda content: TABLE.encode(), "not a .tflite file"),
            (lambda content: content[:12], "cut short"),
            (lambda content: content[: len(content) // 2], "cut short"),
            (lambda content: content[:-32], "cut short"),
            (lambda content: flipped(content, len(content) // 2), "damaged"),
            (lambda content: content[:8] + b"\xff" * 1000, "damaged"),
            (lambda content: content.replace(b"kseq\0", b"else\0"), "no kseq manifest"),
            (
                lambda content: with_checksum(content[:-32].replace(b'format": 1', b'format": 3')),
                "has format 3; this host reads up to 2",
            ),
        ],
    )
    def test_a_bad_file_is_refused(self, js, change, message):
        content = change(path_of("reply.int8").read_bytes())
        assert message in error_of(js, self.OPEN, content=encoded(content))

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            ("file.run('tokenize', {bytes: [111, 255, 195], length: [3]})", "not UTF-8"),
            ("file.run('tokenize', {bytes: [111], length: [1e6]})", "outside its buffer"),
            ("file.run('generate', {tokens: [5], length: [1e6]})", "outside its buffer"),
            ("file.run('generate', {tokens: [1e6], length: [1]})", "out of range"),
            ("file.run('detokenize', {tokens: [5], length: [-1]})", "outside its buffer"),
            ("file.run('generate', {tokens: Array(1e4), length: [1]})", "values, not 10000"),
            ("file.run('generate', {tokens: [5]})", "The input length is missing"),
            ("file.run('forecast', {})", "no signature forecast"),
            ("kseq.generate(file, 'one '.repeat(40))", "longer than the model reads"),
            ("kseq.generate(file, 'one '.repeat(1e5))", "longer than the model reads"),
            ("kseq.generate(file, 'one \\ud83d')", "half of a surrogate pair"),
            ("kseq.reply(file, 'one')", "task is seq2seq, not reply"),
        ],
    )
    def test_a_bad_call_is_an_error_and_the_model_still_works(self, js, call, message):
        name = "seq2seq.float"
        assert message in error_of(js, call, name)
        assert [js("kseq.generate(file, 'five')", name)["text"]] == python(name).predict(["five"])

    def test_a_failure_that_litert_only_logs_is_an_error(self, js):
        # With a loop's own output, which the exporter would copy, a second call fails.
        graph = Flatbuffer(path_of("seq2seq.int8").read_bytes())
        (signature,) = (one for one in graph.model.signatureDefs if one.signatureKey == b"generate")
        (score,) = (one for one in signature.outputs if one.name == b"score")
        subgraph = graph.model.subgraphs[signature.subgraphIndex]
        (copy,) = (one for one in subgraph.operators if score.tensorIndex in one.outputs)
        subgraph.operators.remove(copy)
        subgraph.outputs = [
            copy.inputs[0] if i == score.tensorIndex else i for i in subgraph.outputs
        ]
        score.tensorIndex = copy.inputs[0]
        call = f"kseq.generate(await {self.OPEN}, 'One. Two.')"
        assert "LiteRT.js failed" in error_of(js, call, content=encoded(graph.pack()))

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            ("kseq.transcribe(file, Float32Array.of(0, NaN))", "between -1 and 1"),
            ("kseq.transcribe(file, Float32Array.of(0, 32767))", "between -1 and 1"),
            ("kseq.listen(file, 'xx')", "The language is one of auto, en, de"),
            ("kseq.decodeAudio(new ArrayBuffer(99), 16000)", "This recording is damaged"),
        ],
    )
    def test_bad_sound_is_an_error(self, js, call, message):
        assert message in error_of(js, call, "whisper.float")


class TestPage:
    @pytest.fixture
    def page(self, browser, site):
        page, faults = browser.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda one: one.url.startswith(site) or faults.append(one.url))
        page.goto("/")
        yield page
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()
        assert not faults

    def choose(self, page, label, file):
        page.get_by_label(label, exact=True).set_input_files(file)
        self.settle(page)

    def settle(self, page):
        page.locator("#status", has_text="…").wait_for(state="detached")

    def ask(self, page, text, action):
        page.get_by_label("Text").fill(text)
        page.get_by_role("button", name=action).click()
        self.settle(page)
        return page.locator("output").text_content()

    def test_translates_in_a_worker_and_survives_faults(self, page):
        drop = """(content) => {
          const bytes = Uint8Array.from(atob(content), (one) => one.charCodeAt());
          const dataTransfer = new DataTransfer();
          dataTransfer.items.add(new File([bytes], "<b>x</b>.tflite"));
          document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }"""
        page.evaluate(drop, encoded(path_of("seq2seq.int8").read_bytes()))
        self.settle(page)
        assert page.locator("#model-name").text_content() == "<b>x</b>.tflite"
        assert self.ask(page, "<!-- & -->", "Translate") == "<!-- & -->"

        assert self.ask(page, "one " * 99, "Translate") == ""
        assert "longer than the model reads" in page.get_by_role("alert").text_content()
        self.choose(page, "Model file", FOLDER / "forecast.csv")
        assert "not a .tflite file" in page.get_by_role("alert").text_content()

        text = "One two. Five three four."
        assert [self.ask(page, text, "Translate")] == python("seq2seq.int8").predict([text])
        assert not page.locator("#error").is_visible()
        fetched = page.evaluate("performance.getEntriesByType('resource').map((one) => one.name)")
        assert not any("litert" in name for name in fetched)

    def test_suggests_replies(self, page):
        self.choose(page, "Model file", path_of("reply.float"))
        self.ask(page, "three one", "Suggest replies")
        (expected,) = python("reply.float").generate(["three one"])
        assert page.locator(".scored > span").all_text_contents() == [one.text for one in expected]

    def test_forecasts_with_a_chart(self, page):
        self.choose(page, "Model file", path_of("forecast.float"))
        self.choose(page, "Table", FOLDER / "forecast.csv")
        first = page.locator("#chart").screenshot()
        page.get_by_label("Series").select_option("west · sales")
        assert page.locator("#chart").screenshot() != first

        table = python("forecast.float").predict(FOLDER / "forecast.csv").query("shop == 'west'")
        shown = np.reshape(page.locator("td").all_text_contents(), (-1, 4))
        assert shown[:, 0].tolist() == table["date"].astype(str).tolist()
        numbers = np.char.replace(shown[:, 1:], ",", "").astype(float)
        np.testing.assert_allclose(numbers, table[["q10", "q50", "q90"]], rtol=1e-3)

        latin = {"name": "a.csv", "mimeType": "text/csv", "buffer": "café".encode("latin-1")}
        self.choose(page, "Table", latin)
        assert "UTF-8" in page.get_by_role("alert").text_content()
        assert not page.locator("#chart").is_visible()

    @pytest.mark.parametrize(
        ("name", "heard"),
        # After silence the tiny Whisper mixes up its words, in Python too.
        [("speech_ctc.float", "high middle low"), ("whisper.float", "(high|middle|low| )+")],
    )
    def test_transcribes_a_recording_and_the_microphone(self, page, name, heard):
        self.choose(page, "Model file", path_of(name))
        self.choose(page, "Recording", FOLDER / "low-high.wav")
        assert page.get_by_role("log").text_content() == "low high "

        page.get_by_role("button", name="Use the microphone").click()
        page.locator("#partial", has_text=re.compile(heard)).wait_for()
        page.wait_for_timeout(1000)  # The rest of the whistle.
        page.get_by_role("button", name="Stop").click()
        self.settle(page)
        assert re.fullmatch(heard, page.get_by_role("log").text_content().strip())
        assert page.locator("#partial").text_content() == ""
