"""The web module in headless Chromium, against `kseq.runtime`."""

import io
import subprocess
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
import soundfile

import kseq
from kseq.export.flatbuffer import Flatbuffer
from kseq.runtime.manifest import with_checksum
from tests.hosts import chat_cases, vector_cases
from tests.hosts import speech_cases as speech
from tests.hosts.browser import WEB, Module, built_site, chromium, encoded, served, stored_path
from tests.stored.files import FOLDER, NEWEST, record_of
from tests.tables import series

pytestmark = pytest.mark.hosts

TABLE = (FOLDER / "forecast.csv").read_text()
TRANSLATOR = "v2/seq2seq.float"

TestVectors, TestConversations = vector_cases.TestVectors, chat_cases.TestConversations


@cache
def python(name):
    return kseq.runtime.load(stored_path(name))


def assert_close(found, expected):
    # A score near 0 is the logarithm of a probability near 1, which float32 holds to 1e-7.
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.fixture(scope="module")
def js():
    with built_site() as folder, served(folder) as address, chromium(address) as browser:
        yield Module(browser)


@pytest.fixture
def host(js):
    return lambda action, path, **arguments: js.ask(
        action, f"stored/{path.relative_to(FOLDER.parent)}", **arguments
    )


@pytest.fixture
def stored():
    """A task's float file if it has one, as WebAssembly's int8 kernels round in another way."""
    return lambda task: min(NEWEST.glob(f"{task}.*.tflite"))


def test_types_and_format():
    checked = subprocess.run(["npm", "run", "check"], cwd=WEB, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


class TestText:
    @pytest.mark.parametrize("name", [TRANSLATOR, "v2/seq2seq.int8", "v2/lm.int8", "v2/parse.int8"])
    def test_generates_as_python_does(self, js, name):
        texts = record_of(stored_path(name).name.partition(".")[0], NEWEST)["inputs"] + ["", " \t"]
        if name == TRANSLATOR:  # int8 may turn the near ties of text that was never learnt.
            texts += ["-", " two\u00a0three\n", "fu\u0308nf 猫 🙂", "One.\n\nTwo\nfour. Five."]
            texts += ["one two. three four. five.", "Five. 12 one two."]
        answers = python(name).generate(texts, strict=False)
        for text, (best, *_) in zip(texts, answers, strict=True):
            found = js("kseq.generate(file, text)", name, text=text)
            assert (found["text"], found["truncated"]) == (best.text, best.truncated), text
            if name == TRANSLATOR:
                assert_close(found["score"], best.score)

    def test_replies_as_python_does(self, js):
        name, texts = "v2/reply.float", record_of("reply", NEWEST)["inputs"]
        for text, expected in zip(texts, python(name).generate(texts), strict=True):
            found = js("kseq.reply(file, text)", name, text=text)
            assert [reply["text"] for reply in found] == [reply.text for reply in expected]
            confidences = [reply["confidence"] for reply in found]
            assert_close(confidences, [reply.confidence for reply in expected])

    def test_labels_as_python_does(self, js):
        for text in record_of("classify", NEWEST)["inputs"]:
            best, _ = js("kseq.classify(file, text)", "v2/classify.int8", text=text)
            assert [best["text"]] == python("v2/classify.int8").predict([text])
        text = " one fu\u0308nf  two"
        words, labels = zip(*js("kseq.tag(file, text)", "v2/tag.int8", text=text), strict=True)
        assert words == ("one", "fünf", "two")
        assert list(labels) == [word.label for word in python("v2/tag.int8").tag([text])[0]]

    @pytest.mark.parametrize("task", ["reply", "classify", "tag"])
    def test_blank_text_has_no_labels_and_a_long_one_is_an_error(self, js, task):
        name = f"v2/{task}.int8"
        assert js(f"kseq.{task}(file, ' ')", name) == []
        assert "longer than" in js.error(f"kseq.{task}(file, 'one '.repeat(500))", name)

    def test_streams_a_text_that_is_longer_than_the_files_window(self, js):
        streamed = """(async () => {
          const [shown, window] = [[], file.capacity(file.manifest.protocol.steps[0], "input")];
          const text = "Five three four." + " ".repeat(window - 20) + "One two. Five three four.";
          await kseq.generate(file, text, (soFar) => shown.push(soFar));
          return shown;
        })()"""
        shown = list(dict.fromkeys(" ".join(text.split()) for text in js(streamed, TRANSLATOR)))
        sentences = ["Fünf drei vier.", "Eins zwei.", "Fünf drei vier."]
        assert shown == [" ".join(sentences[:count]) for count in (1, 2, 3)]

    def test_a_sentence_over_the_limit_is_named_and_costs_no_other(self, js):
        long = "One " + "two " * 40 + "three."
        call = "kseq.generate(file, text).catch((error) => ({ ...error }))"
        error = js(call, TRANSLATOR, text=f"One two. {long} Five three four.")
        assert error["name"] == "FaultError"
        assert [fault["source"].strip() for fault in error["faults"]] == [long]
        assert error["partial"].startswith("Eins zwei.")
        assert error["partial"].endswith("Fünf drei vier.")

    @pytest.mark.parametrize(
        ("call", "name"),
        [("generate", "seq2seq"), ("reply", "reply"), ("classify", "classify"), ("tag", "tag")],
    )
    def test_a_file_with_no_protocol_is_refused_with_the_way_up(self, js, call, name):
        message = js.error(f"kseq.{call}(file, 'one')", f"v1/{name}.int8")
        assert "Run `kseq export` on its .keras file again" in message


class TestProtocol:
    """A scripted file stands in for a model, so that each rule of the protocol shows."""

    RUN = """(async () => {
      const calls = [], choices = { task: { values: ["a", "b"], default: null } };
      const faults = ["", "First.", "Second.", "Cut."];
      const steps = ["read", "search", "retry", "write"];
      const protocol = { input: "text", steps, choices, faults };
      const file = {
        manifest: { normalization: "NFC", protocol },
        manifestOf() {},
        capacity: () => 4,
        async invoke(step, table) {
          const copied = Object.entries(table).map(([name, array]) => [name, Array.from(array)]);
          calls.push({ step, ...Object.fromEntries(copied) });
          const outputs = Object.entries(script.shift());
          return Object.fromEntries(outputs.map(([name, array]) => [name, Int32Array.from(array)]));
        },
      };
      return [await (async () => { %s })(), calls];
    })()"""

    def written(self, text, consumed, fault=0, done=0, **others):
        output = [*text.encode(), 33]
        numbers = {"output_length": len(output) - 1, "consumed": consumed, "fault": fault}
        numbers |= {"done": done, **others}
        return {"output": output, **{name: [number] for name, number in numbers.items()}}

    def test_follows_next_and_status_and_keeps_the_table(self, js):
        script = [
            *({"state": [7]}, {}, {"next": [1]}, {"next": [3]}, self.written("ü", 3)),
            *({"status": [4], "next": [2]}, self.written("", 2, fault=2, status=1)),
            *({"status": [0]}, {}, {}, self.written("z", 1, done=1)),
        ]
        body = """const job = kseq.passes(file, "ae\u0301cde", { task: "b" });
          return (await Array.fromAsync(job)).map(({ output, fault }) => [output, fault]);"""
        found, calls = js(self.RUN % body, script=script)
        fault = {"code": 2, "message": "Second.", "source": "cd"}
        assert found == [["ü", None], ["", fault], ["z", None]]
        steps = "read search retry search write read write read search retry write"
        assert [call["step"] for call in calls] == steps.split()
        reads = [call for call in calls if call["step"] == "read"]
        windows = [(bytes(call["input"]), *call["input_length"], *call["final"]) for call in reads]
        assert windows == [("aéc".encode(), 4, 0), (b"cde", 3, 1), (b"e", 1, 1)]
        assert (calls[0]["task"], calls[-1]["state"]) == ([2], [7])

    def test_leaving_the_loop_stops_the_job(self, js):
        body = "for await (const { output } of kseq.passes(file, 'abcdef')) return output;"
        found, calls = js(self.RUN % body, script=[{"next": [3]}, self.written("x", 1)] * 2)
        assert (found, len(calls)) == ("x", 2)

    def test_sound_has_times_from_its_start_and_reports_a_cut(self, js):
        spans = {"text": [*" né no".encode()], "segments": [1, 7, -2, 3], "segment_count": [1]}
        spans |= {"words": [1, 4, -2, 0, 5, 7, 1, 3], "word_count": [2]}
        script = [
            *({"next": [3]}, self.written("", 4)),
            *({"next": [3]}, self.written("né no", 4, fault=3, done=1) | spans),
        ]
        body = """Object.assign(file, { manifestOf: () => ({ sample_rate: 2 }) });
          protocol.input = "sound";
          return kseq.transcribe(file, new Float32Array(8));"""
        found, calls = js(self.RUN % body, script=script)
        words = [{"text": "né", "start": 1, "end": 2}, {"text": "no", "start": 2.5, "end": 3.5}]
        segment = {"text": "né no", "start": 1, "end": 3.5, "words": words, "truncated": True}
        assert found == {
            "text": "né no",
            "segments": [segment],
            "truncated": True,
            "language": None,
        }
        assert [call["final"] for call in calls[::2]] == [[0], [1]]

    def test_generate_adds_the_chosen_scores_and_reports_a_cut(self, js):
        script = [
            *({}, {"score": [-1, -2], "next": [3]}, self.written("x", 1, fault=3, rank=1)),
            *({"next": [3]}, self.written(" ", 1)),  # The table still holds the last score.
            *({}, {"score": [-10, -20], "next": [3]}, self.written("y", 1, done=1, rank=0)),
        ]
        found, _ = js(self.RUN % "return kseq.generate(file, 'a b');", script=script)
        assert found == {"text": "x y", "score": -12, "truncated": True}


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
    """The stored table, with other cells in a row that is numbered as in a spreadsheet."""
    table = pd.read_csv(io.StringIO(TABLE), dtype=str)
    table.loc[row - 2, list(cells)] = list(cells.values())
    return table.to_csv(index=False)


def tables_of_every_kind():
    """Returns tables whose cells a host must parse, each with the options of a general file."""
    autumn = pd.date_range("2024-10-25 12:00", periods=44, freq="h", tz="Europe/Berlin")
    hours = pd.date_range("2024-01-01", periods=2200, freq="h")
    items = pd.concat(
        [series(hours[::5], item="a 10"), series(hours[np.arange(30) ** 2], item="a 9")]
    )
    summed = {"id": "item", "aggregate": "sum", "frequency": "week"}
    return {
        "steps": (series(range(-100, 100, 5)).drop([33, 34]), {}),
        "quarters": (series(pd.period_range("1962-01", periods=30, freq="3M").astype(str)), {}),
        "clocks go back": (series(autumn), {}),
        "a column of hours": (series(hours.date, hour=hours.hour + 1), {"time": ["time", "hour"]}),
        "items of a log": (items, summed),
        "two targets": (series(hours[:40], z=np.sin(range(40))), {"target": ["y", "z"]}),
    }


class TestForecast:
    FORECAST = "kseq.forecast(file, kseq.readCsv(csv))"

    def test_forecasts_as_python_does(self, js, tmp_path):
        header, *rows = edited(39, offer=" HALF price").splitlines()
        untidy = "\r\n".join(["\ufeff" + header.title(), *rows[:31:-1], *rows[:29], "", ""])
        for csv in (TABLE, untidy, edited(36, sales="").replace(",", "\t")):
            (tmp_path / "table.csv").write_text(csv, "utf-8")
            expected = python("v2/forecast.float").forecast(tmp_path / "table.csv")
            found = js(self.FORECAST, "v2/forecast.float", csv=csv)
            assert [one["id"] for one in found] == expected.panel.keys.to_numpy().tolist()
            assert not any(one["warnings"] for one in found)
            assert_same_forecasts(found, expected)

    def test_known_columns_can_keep_their_last_values(self, js):
        table = pd.read_csv(io.StringIO(TABLE), parse_dates=["date"]).query("shop == 'north'")
        history, last = table.dropna(), table.dropna().iloc[-1]
        future = table[table["sales"].isna()].assign(price=last["price"], offer=last["offer"])
        call = "kseq.forecast(file, kseq.readCsv(csv), { holdKnown: true })"
        found = js(call, "v2/forecast.float", csv=history.to_csv(index=False))
        expected = python("v2/forecast.float").forecast(pd.concat([history, future]))
        assert_same_forecasts(found, expected)
        assert "last values of price and offer stay" in found[0]["warnings"][0]

        unpriced = history.assign(price=None).to_csv(index=False)
        assert "Add some, with price" in js.error(call, "v2/forecast.float", csv=unpriced)

    def test_int8_runs(self, js):
        found = js(self.FORECAST, "v2/forecast.int8", csv=TABLE)
        medians = [[one["median"] for one in forecast["predictions"]] for forecast in found]
        expected = python("v2/forecast.int8").forecast(FOLDER / "forecast.csv")
        np.testing.assert_allclose(medians, expected.median, rtol=0.02)

    @pytest.mark.parametrize("kind", tables_of_every_kind())
    def test_a_general_file_takes_any_table(self, js, kind):
        table, options = tables_of_every_kind()[kind]
        options = {"time": "time", "target": "y", "horizon": 5} | options
        call = "kseq.forecast(await fetched('samples/general.tflite'), kseq.readCsv(csv), options)"
        found = js(call, csv=table.to_csv(index=False), options=options)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            expected = kseq.runtime.GeneralForecaster().forecast(table, **options)
        walls = expected.panel.wall_times(expected.series[:, None], expected.steps)
        for key, values in {"time": walls, "quantiles": expected.quantiles}.items():
            steps = [[step[key] for step in one["predictions"]] for one in found]
            np.testing.assert_allclose(steps, values, 0, 1e-3 * (key != "time") * abs(values).max())

    def test_a_row_of_totals_is_not_added_to_a_sum(self, js):
        call = "kseq.forecast(await fetched('samples/general.tflite'), kseq.readCsv(csv), options)"
        options = {"time": "date", "target": "y", "horizon": 2, "aggregate": "sum"}
        csv = "date,item,y\n2024-01-01,Dim sum,3\n2024-01-01,Tea,4\n2024-01-01,Subtotal,7\n"
        assert "Row 4 is a total" in js.error(call, csv=csv, options=options)

    def test_a_glitch_is_named_by_its_row(self, js):
        call = "kseq.forecast(await fetched('samples/general.tflite'), kseq.readCsv(csv), options)"
        options = {"time": "date", "target": "sales", "id": "shop", "horizon": 2}
        north, *others = js(call, csv=edited(20, sales="90000"), options=options)
        assert [text[:39] for text in north["warnings"]] == [
            "Row 20: The reading looks like a glitch"
        ]
        assert not any(one["warnings"] for one in others)

    def test_readings_one_at_a_time_are_judged_as_by_a_stream(self, js):
        table, stream = pd.read_csv(io.StringIO(TABLE)), python("v2/forecast.float").stream()
        table.loc[(table["date"] == "2024-01-31") & (table["shop"] == "west"), "sales"] *= 3
        call, found = "kseq.forecast(file, kseq.readCsv(csv), { previous, horizon: 5 })", []
        for today in ("2024-01-29", "2024-01-30", "2024-01-31"):
            rows = table.assign(sales=table["sales"].where(table["date"] <= today))
            found = js(call, "v2/forecast.float", csv=rows.to_csv(index=False), previous=found)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                assert_same_forecasts(found, stream.update(rows, horizon=5))
        assert [one["verdict"]["anomaly"] for one in found] == [0, 0, 1]
        assert_close([one["verdict"]["expected"] for one in found], stream.flags["expected"])

    def test_a_file_without_the_protocol_is_refused(self, js):
        assert "no protocol for rows" in js.error(self.FORECAST, "v1/forecast.float", csv=TABLE)

    @pytest.mark.parametrize(
        ("csv", "message"),
        [
            (edited(4, date="03/01/2024"), 'Row 4: "03/01/2024" is not an ISO date'),
            (edited(4, date="2024-02-30"), 'Row 4: "2024-02-30" is not on the calendar'),
            (edited(4, date="2024-01-02"), "Row 4: It repeats the time of the row before"),
            (edited(4, date="2024-01-03 12:00"), "Row 4: Its time is out of step"),
            (edited(4, date="2024-01-03T00:00Z"), "no zone, but others have one"),
            (edited(41, date="2042-02-09"), "Row 41: Its time is far from all others"),
            (edited(4, sales="34,49"), 'Row 4: "34,49" is not a number'),
            (edited(4, sales="0x10"), 'Row 4: "0x10" is not a number'),
            (edited(4, sales="1e40"), 'Row 4: "1e40" is not a number'),
            (edited(4, shop=""), "Row 4: The id (shop) is empty"),
            (edited(38, price=""), "Row 38: price must be known"),
            (TABLE.replace("34.49", "34,49"), "Row 4 is not valid CSV. It has 6 cells"),
            (TABLE.replace("34.49", '"34.49'), "Row 4 is not valid CSV"),
            ("\n" + edited(4, shop="").replace("\n", "\n,,,,\n\n", 1), "Row 7: The id (shop)"),
            (edited(4, shop="").replace("full price", '"full\nprice"', 1), "Row 4: The id (shop)"),
            (TABLE.replace(",", ";"), "with commas between its cells"),
            ("date\tsales\n2024-01-01\t987\n2024-01-02\t1.234", "with decimal points"),
            (TABLE.replace("price\n", "cost\n", 1), "needs one column named price"),
            (TABLE.replace("price\n", "sales\n", 1), "several columns named sales"),
            ("\n".join(TABLE.splitlines()[:36]), "Row 36: No future rows follow"),
            (
                "\n".join(TABLE.splitlines()[:41:2]),
                "too far apart. The model takes a row for each day",
            ),
            ("", "The table has no rows"),
        ],
        ids=lambda value: value if len(value) < 60 else "table",
    )
    def test_an_unclear_table_is_refused(self, js, csv, message):
        assert message in js.error(self.FORECAST, "v2/forecast.float", csv=csv)

    @pytest.mark.parametrize(
        ("csv", "warning"),
        [
            (edited(37, offer="free"), 'The offer "free" is new to the model'),
            (TABLE.replace("2024-", "2044-"), "outside the years whose holidays"),
            (TABLE + "new,2024-02-10,full price,,1\n", "forecast as a new item"),
        ],
        ids=["category", "holidays", "history"],
    )
    def test_a_doubtful_forecast_has_a_warning(self, js, csv, warning):
        found = js(self.FORECAST, "v2/forecast.float", csv=csv)
        assert any(warning in text for one in found for text in one["warnings"])


class TestSpeech(speech.TestSpeech):
    @pytest.mark.parametrize("task", ["speech_ctc", "whisper"])
    def test_int8_runs(self, host, task):
        path = NEWEST / f"{task}.int8.tflite"
        found = speech.ask(host, "transcribe", path, speech.talk(path, "high middle low"))
        assert found["text"] == "high middle low"

    def test_a_string_chooses_the_language(self, js):
        call = "kseq.transcribe(file, new Float32Array(), 'de')"
        assert js(call, "v2/whisper.float")["language"] == "de"

    def test_a_listener_goes_on_after_a_fault_and_loses_no_utterance(self, js):
        scripted = """(async () => {
          const [listener, spoilt] = [kseq.listen(file), new Float32Array(buffer(sound))];
          spoilt[spoilt.length - 24000] = 32767;
          const error = await listener.push(spoilt).catch((error) => error.name);
          const ended = [...(await listener.push(spoilt.fill(0))), ...(await listener.finish())];
          const late = await listener.push(spoilt).catch((error) => error.message);
          return [error, ended.map(({ text }) => text), late];
        })()"""
        sound = encoded(speech.talk(speech.WHISPER, "low high", 4).tobytes())
        expected = ["FaultError", ["low high"], "This listener has finished. Start another."]
        assert js(scripted, "v2/whisper.float", sound=sound) == expected

    @pytest.mark.parametrize("left", [0, -1])
    def test_a_stereo_recording_is_mixed_and_resampled(self, js, left):
        mono, recording = kseq.read_audio(FOLDER / "low-high.wav", 44_100), io.BytesIO()
        soundfile.write(recording, np.stack([left * mono, mono], axis=1), 44_100, format="FLAC")
        call = "kseq.transcribe(file, await kseq.decodeAudio(buffer(flac), 16000))"
        found = js(call, "v2/speech_ctc.float", flac=encoded(recording.getvalue()))
        assert found["text"] == "low high"

    def test_a_damaged_recording_is_an_error(self, js):
        assert "is damaged" in js.error("kseq.decodeAudio(new ArrayBuffer(99), 16000)")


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
        content = change(stored_path("v1/reply.int8").read_bytes())
        assert message in js.error(self.OPEN, content=encoded(content))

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
            ("kseq.generate(file, 'one '.repeat(1e3))", "longer than the model reads"),
            ("kseq.generate(file, 'one \\ud83d')", "half of a surrogate pair"),
            ("kseq.generate(file, 'one', undefined, {tone: 'rude'})", 'no tone "rude"'),
            ("load('v2/seq2seq.int8', 'litert/', {threads: 0})", "a whole number from 1, not 0"),
            ("load('v2/seq2seq.int8', 'litert/', {delegate: 'gpu'})", 'delegate is "webgpu"'),
            ("kseq.reply(file, 'one')", "task is seq2seq, not reply"),
        ],
    )
    def test_a_bad_call_is_an_error_and_the_model_still_works(self, js, call, message):
        assert message in js.error(call, TRANSLATOR)
        assert js("kseq.generate(file, 'five')", TRANSLATOR)["text"] == "fünf"

    def test_a_failure_that_litert_only_logs_is_an_error(self, js):
        # With a loop's own output, which the exporter would copy, a second call fails.
        graph = Flatbuffer(stored_path("v2/seq2seq.int8").read_bytes())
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
        assert "LiteRT.js failed" in js.error(call, content=encoded(graph.pack()))
