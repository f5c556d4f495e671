"""The Android library, on a desktop JVM, against `kseq.runtime`."""

import json
import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest

import kseq
from export import bare
from kseq.export.flatbuffer import Flatbuffer
from kseq.runtime.manifest import METADATA_NAME, read_manifest
from kseq.tasks.forecast.data.general import PACKAGED
from kseq.tasks.forecast.data.hashing import hashed
from tests.hosts import chat_cases, vector_cases
from tests.hosts import speech_cases as speech
from tests.hosts.jvm.driver import RefusalError, answers, start_jvm
from tests.stored.files import FOLDER, NEWEST, record_of

pytestmark = pytest.mark.hosts

TEXT_TASKS = ["seq2seq", "lm", "reply", "classify", "tag", "parse"]
KINDS = ["float", "int8"]
TRANSLATOR, CTC = (FOLDER / f"{task}.float.tflite" for task in ("seq2seq", "speech_ctc"))
FORECASTER, GENERAL = NEWEST / "forecast.float.tflite", PACKAGED / "general.tflite"

TestSpeech, TestPcm = speech.TestSpeech, speech.TestPcm
TestVectors, TestConversations = vector_cases.TestVectors, chat_cases.TestConversations


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    process = start_jvm(tmp_path_factory.mktemp("classes"))
    yield process
    process.close()


@pytest.fixture
def stored():
    """The newest stored file of a task."""
    return lambda task: NEWEST / f"{task}.int8.tflite"


@pytest.fixture
def edited(tmp_path):
    """A copy of a file, with other values in its manifest."""

    def merged(old, new):
        is_nested = isinstance(old, dict) and isinstance(new, dict)
        return old | {key: merged(old.get(key), new[key]) for key in new} if is_nested else new

    def edit(path, **changes):
        file, copy = Flatbuffer(path.read_bytes()), tmp_path / path.name
        file.set_metadata(METADATA_NAME, json.dumps(merged(read_manifest(path), changes)).encode())
        copy.write_bytes(file.pack())
        return copy

    return edit


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def without_manifest(content):
    file = Flatbuffer(content)
    file.model.metadata = [entry for entry in file.model.metadata if entry.name != METADATA_NAME]
    return file.pack()


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 0x40]) + content[place + 1 :]


class TestFiles:
    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda content: b"", "not a .tflite"),
            (lambda content: (FOLDER / "seq2seq.keras").read_bytes(), "not a .tflite"),
            (lambda content: content[:8], "cut short"),
            (lambda content: content[: len(content) // 2], "cut short"),
            (lambda content: content[:-1], "cut short"),
            (lambda content: flipped(content, len(content) // 2), "damaged"),
            (without_manifest, "no manifest"),
        ],
    )
    def test_a_spoilt_or_foreign_one_is_refused(self, host, tmp_path, spoil, message):
        (tmp_path / "spoilt").write_bytes(spoil(TRANSLATOR.read_bytes()))
        with pytest.raises(RefusalError, match=message):
            host("open", tmp_path / "spoilt")

    def test_damage_to_the_tables_that_lead_to_the_manifest_is_refused(self, host, tmp_path):
        content = (FOLDER / "classify.int8.tflite").read_bytes()
        for place in range(200):
            (tmp_path / str(place)).write_bytes(flipped(content, place))
            with pytest.raises(RefusalError, match=r"damaged|no manifest|not a \.tflite"):
                host("open", tmp_path / str(place))

    def test_new_keys_are_ignored_and_a_new_format_is_refused(self, host, edited):
        assert host("open", edited(TRANSLATOR, novelty=[1])) == "seq2seq"
        with pytest.raises(RefusalError, match="format 3"):
            host("open", edited(TRANSLATOR, format=3))

    @pytest.mark.parametrize(
        ("signature", "inputs", "message"),
        [
            ("tokenize", {"bytes": [0x61, 0xE7, 0x8C], "length": [3]}, "not valid UTF-8"),
            ("tokenize", {"bytes": [0x61], "length": [2**31 - 1]}, "outside its buffer"),
            ("generate", {"tokens": [5, 2], "length": [33]}, "outside its buffer"),
            ("generate", {"tokens": [10**6, 2], "length": [2]}, "out of range"),
            ("generate", {"tokens": [5] * 33, "length": [1]}, "holds 32, not 33"),
            ("generate", {"ids": [5]}, r"no int\[\] ids"),
            ("detokenize", {"tokens": [5], "length": [-1]}, "outside its buffer"),
            ("translate", {}, "no signature translate"),
        ],
    )
    def test_a_bad_call_is_refused(self, host, signature, inputs, message):
        with pytest.raises(RefusalError, match=message):
            host("run", TRANSLATOR, signature=signature, inputs=inputs)

    @pytest.mark.parametrize(
        ("path", "signature"), [(TRANSLATOR, "generate"), (CTC, "stream"), (CTC, "search")]
    )
    def test_every_output_is_that_of_python(self, host, path, signature):
        file, random = kseq.runtime.ModelFile(path), np.random.default_rng(0)
        inputs = {}
        for name, tensor in file.signatures[signature].get_input_details().items():
            low, high = (4, 30) if tensor["dtype"] == np.int32 else (-1, 0)
            inputs[name] = random.uniform(low, high, tensor["shape"]).astype(tensor["dtype"])
        flat = {name: array.ravel().tolist() for name, array in inputs.items()}
        found = host("run", path, signature=signature, inputs=flat)["arrays"]
        for name, expected in file.run(signature, **inputs).items():
            np.testing.assert_allclose(found[name], expected.ravel(), 1e-4, 1e-6, err_msg=name)


def reference(path, text, choices=None):
    """The answer and the faults of `export/bare.py`."""
    protocol, file = read_manifest(path)["protocol"], kseq.runtime.ModelFile(path)
    table = {
        name: np.int32([protocol["choices"][name]["values"].index(value) + 1])
        for name, value in (choices or {}).items()
    }
    source = np.frombuffer(unicodedata.normalize("NFC", text).encode(), np.uint8)
    answer, faults = bare.run_job(
        [file.signatures[step] for step in protocol["steps"]], table, source
    )
    return answer.decode(errors="replace"), faults


def confidences(results):
    return [result["confidence"] for result in results]


def outcome(job):
    return job["passes"][-1]["answer"], [step["fault"] for step in job["passes"] if step["fault"]]


TEXTS = ["", " \u00a0\n", " - ", "  two\u00a0one ", "one cafe\u0301 猫", "One two. 🙂\n\nThree."]
LONG_SENTENCE = "Five " + "one " * 60 + "two."
TOO_LONG, CUT_SHORT = 1, 3


class TestJobs:
    """The Swift package passes this class and the next too."""

    @pytest.mark.parametrize("task", TEXT_TASKS)
    def test_answer_as_the_reference_host_does(self, host, stored, task):
        path, over_a_window = stored(task), "One two é. " * 160
        for text in [*record_of(task, NEWEST)["inputs"], *TEXTS, LONG_SENTENCE, over_a_window]:
            assert outcome(host("job", path, text=text)) == reference(path, text), text

    def test_the_answer_grows_with_each_pass_and_can_be_stopped(self, host, stored):
        text = "One two. Three four. Five one."
        passes = host("job", stored("seq2seq"), text=text, passes=2)["passes"]
        assert [step["answer"] for step in passes] == ["Eins zwei.", "Eins zwei. Drei vier."]

    def test_a_fault_comes_with_its_stretch_and_the_job_goes_on(self, host, stored):
        job = host("job", stored("seq2seq"), text=f"One two 🙂. {LONG_SENTENCE} Three four.")
        (failed,) = (step for step in job["passes"] if step["fault"])
        assert (failed["source"].strip(), failed["fault"]) == (LONG_SENTENCE, TOO_LONG)
        assert "longer than the model reads" in failed["message"]
        assert job["passes"][-1]["answer"].endswith("Drei vier.")

    def test_a_choice_reaches_the_file_and_an_unlisted_one_is_refused(self, host, stored, edited):
        choices = {"task": {"values": ["first", "second"], "default": None}}
        path = edited(stored("seq2seq"), protocol={"choices": choices})
        # The graph has no tasks, so it reports any that it is given.
        chosen = outcome(host("job", path, text="one", choices={"task": "first"}))
        assert chosen == reference(path, "one", {"task": "first"}) != reference(path, "one")
        for choice in ({"task": "third"}, {"style": "first"}):
            with pytest.raises(RefusalError, match=r"must be in \[.*\], not (third|first)"):
                host("job", path, text="one", choices=choice)

    def test_a_file_without_the_protocol_is_refused_with_the_way_up(self, host, stored, edited):
        for path in (TRANSLATOR, edited(stored("seq2seq"), protocol={"input": "smell"})):
            for action in ("job", "generate"):
                with pytest.raises(RefusalError, match=r"`kseq export` on its \.keras file again"):
                    host(action, path, text="one")

    @pytest.mark.parametrize(
        ("delegate", "failed"),
        [("idle", [False, False]), ("load", [True, True]), ("run", [False, True])],
    )
    def test_the_cpu_takes_over_from_a_delegate_that_fails(self, host, stored, delegate, failed):
        path, text = stored("seq2seq"), "One two. Three four."
        job = host("job", path, text=text, delegate=delegate)
        assert outcome(job) == ("Eins zwei. Drei vier.", [])
        assert job["delegateFailed"] == failed


class TestTypedCalls:
    @pytest.mark.parametrize("task", ["seq2seq", "lm", "parse"])
    def test_generates_as_python_does(self, host, stored, task):
        path, texts = stored(task), [*record_of(task, NEWEST)["inputs"], ""]
        for text, expected in zip(texts, kseq.runtime.load(path).predict(texts), strict=True):
            found = host("generate", path, text=text)
            assert (found["text"], found["truncated"]) == (expected, False)

    @pytest.mark.parametrize(
        ("task", "text", "faults"),
        [("seq2seq", "one " * 25, [CUT_SHORT]), ("lm", "One two. Three four.\n\nFive.", [])],
    )
    def test_an_output_at_the_length_limit_is_flagged(self, host, stored, task, text, faults):
        found = host("generate", stored(task), text=text)
        assert (found["text"], faults) == reference(stored(task), text)
        assert found["truncated"]

    @pytest.mark.parametrize(
        ("action", "task"),
        [("generate", "seq2seq"), ("reply", "reply"), ("label", "classify"), ("label", "tag")],
    )
    def test_any_other_fault_is_thrown_with_the_partial_answer(self, host, stored, action, task):
        path, text = stored(task), f"One two. {LONG_SENTENCE} Three four."
        with pytest.raises(RefusalError, match="longer than the model reads") as thrown:
            host(action, path, text=text)
        (fault,) = thrown.value.reply["faults"]
        assert "Five one one" in fault["source"]
        assert thrown.value.reply["partialAnswer"] == reference(path, text)[0]

    def test_replies_as_python_does(self, host, stored):
        path, texts = stored("reply"), [*record_of("reply", NEWEST)["inputs"], " "]
        for text, replies in zip(texts, kseq.runtime.load(path).generate(texts), strict=True):
            found = host("reply", path, text=text)
            assert [reply["text"] for reply in found] == [reply.text for reply in replies]
            assert_close(confidences(found), [reply.confidence for reply in replies])

    def test_classifies_as_python_does(self, host, stored):
        path, texts = stored("classify"), record_of("classify", NEWEST)["inputs"]
        for text, decision in zip(texts, kseq.runtime.load(path).classify(texts), strict=True):
            (found,) = host("label", path, text=text)
            assert (found["text"], found["label"]) == (text, decision.label)
            assert_close(found["confidence"], decision.confidence)

    def test_tags_as_python_does(self, host, stored):
        path, text = stored("tag"), " One  猫e\u0301 five\ttwo"
        (words,), found = kseq.runtime.load(path).tag([text]), host("label", path, text=text)
        assert [word["text"] for word in found] == ["One", "猫é", "five", "two"]
        assert [word["label"] for word in found] == [word.label for word in words]
        assert_close(confidences(found), [word.confidence for word in words])

    @pytest.mark.parametrize("task", ["classify", "tag"])
    def test_blank_text_has_no_labels(self, host, stored, task):
        assert host("label", stored(task), text=" \n") == []

    def test_another_task_is_refused(self, host):
        with pytest.raises(RefusalError, match="task is forecast, not seq2seq or lm"):
            host("generate", FORECASTER, text="one")


class TestJavaOnly:
    @pytest.mark.parametrize("text", ["one two", "One two. Five three four.", "?!", ""])
    def test_the_log_probability_is_that_of_all_the_searches(self, host, stored, text):
        ((best, *_),) = kseq.runtime.load(stored("seq2seq")).generate([text])
        assert_close(
            host("generate", stored("seq2seq"), text=text)["logProbability"], best.raw_score
        )

    @pytest.mark.parametrize("language", ["", "de"])
    def test_whisper_takes_a_bare_language_and_gives_its_log_probability(self, host, language):
        sound, model = speech.talk(speech.WHISPER, "middle"), kseq.runtime.load(speech.WHISPER)
        scores, run = [], model.file.run

        def spy(signature, **inputs):
            outputs = run(signature, **inputs)
            scores.extend(outputs.get("raw_score", []))
            return outputs

        model.file.run = spy
        (expected,) = model.transcribe([(sound, speech.RATE)], language=language or "auto")
        found = speech.ask(host, "transcribe", speech.WHISPER, sound, language=language)
        assert (found["text"], found["language"]) == (expected.text, expected.language)
        assert_close(found["logProbability"], scores[-1][0])

    def test_half_of_a_surrogate_pair_is_refused(self, host, stored):
        with pytest.raises(RefusalError, match="not valid UTF-8"):
            host("job", stored("seq2seq"), text="a\ud83d")

    def test_the_cpu_takes_over_from_a_delegate_whose_library_is_absent(self, host, stored):
        job = host("job", stored("seq2seq"), text="one two", delegate="absent")
        assert (outcome(job), job["delegateFailed"]) == (("eins zwei", []), [True, True])

    def test_many_texts_are_answered_from_one_open_file(self):
        path, texts = NEWEST / "seq2seq.float.tflite", [*TEXTS, LONG_SENTENCE]
        assert answers(path, texts) == [reference(path, text) for text in texts]


def sales(times=None):
    """One shop's rows as text, of which the last five are the future."""
    table = pd.read_csv(FOLDER / "forecast.csv", dtype=str, keep_default_na=False)
    table = table[table["shop"] == "north"].reset_index(drop=True)
    return table if times is None else table.assign(date=[str(one) for one in times[: len(table)]])


def with_cell(table, row, column, text):
    table = table.copy()
    table.loc[table.index[row], column] = text
    return table


def with_offers(*categories):
    price, offer, shop = read_manifest(FORECASTER)["schema"]["covariates"]
    return {"covariates": [price, offer | {"categories": categories}, shop]}


def dates(start, step, zone=None):
    return pd.date_range(start, periods=60, freq=step, tz=zone)


def log():
    """Returns more sales than one pass takes, the newest first."""
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(40 * 86_400, size=2500))[::-1]
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"date": times, "sales": random.integers(1, 9, 2500)}).astype(str)


AUTUMN = dates("2024-10-26", "h", "Europe/Paris")  # Its 27th and 28th are both 02:00.
TABLES = {
    "shuffled, with gaps": lambda: ({}, sales().drop([20, 21, 30]).sample(frac=1, random_state=0)),
    "empty cells": lambda: ({}, with_cell(with_cell(sales(), 30, "sales", ""), 31, "offer", "")),
    "no history": lambda: ({}, sales().tail(5)),
    "part of the future": lambda: ({}, sales().drop(sales().index[[-1, -4]])),
    "past the horizon": lambda: ({}, with_cell(sales(), -6, "sales", "")),
    "folded category": lambda: (
        with_offers("strasse", "1"),
        sales().replace({"full price": " Straße ", "half price": "TRUE"}),
    ),
    "hashed category": lambda: (
        with_offers(hashed("zoë strasse"), "half price"),
        sales().replace({"full price": "Zoe\u0308\u00a0Straße"}),
    ),
    "blank category": lambda: (with_offers("", "half price"), sales().replace({"full price": ""})),
    "outside the holidays": lambda: ({}, sales(dates("1969-12-01", "D"))),
}
UNTRAINED_TABLES = {
    "business days": lambda: (sales(dates("1969-12-01", "B")).head(-5), {}),
    "ends of months": lambda: (sales(dates("2024-02-29", "ME")).head(-5), {}),
    "step numbers": lambda: (sales(range(-70, 700, 10)).drop([30]).head(-5), {}),
    "a glitch": lambda: (with_cell(sales(), 20, "sales", "90000").head(-5), {}),
    "a sum": lambda: (log(), {"aggregate": "sum", "frequency": "week"}),
    "the last": lambda: (
        log().assign(date=log()["date"].str[:10]),
        {"aggregate": "last", "frequency": "day"},
    ),
}
BAD_TABLES = {
    "no column price": lambda: sales().drop(columns="price"),
    "one series at a time": lambda: with_cell(sales(), 3, "shop", "south"),
    '"01/04/2024" is not a time': lambda: with_cell(sales(), 3, "date", "01/04/2024"),
    '"2024-02-30" is not a time': lambda: with_cell(sales(), 3, "date", "2024-02-30"),
    '"1,234" is not a number': lambda: with_cell(sales(), 3, "sales", "1,234"),
    '"1e39" is not a number': lambda: with_cell(sales(), 3, "price", "1e39"),
    "04T12:00.*out of step": lambda: with_cell(sales(), 3, "date", "2024-01-04 12:00"),
    "2024-01-03.*repeats": lambda: with_cell(sales(), 3, "date", "2024-01-03"),
    "^The rows are too far apart": lambda: sales(dates("2024-01-01", "W")),
    "No future rows": lambda: sales().head(-5),
    "price must be known": lambda: with_cell(sales(), -2, "price", ""),
}


def assert_as_python(host, path, table, **options):
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as told:
        expected = kseq.runtime.load(path).forecast(table, strict=False, **options)
    choices = {name: str(value) for name, value in options.items()}
    found = host("forecast", path, rows=table.to_dict("records"), choices=choices)
    wanted = expected.rows({"lead": expected.steps - expected.origins[:, None]})
    leads = wanted["lead"].unique()
    for name in found["steps"][0].keys() - {"time"}:
        steps = [step[name] for step in found["steps"]]
        np.testing.assert_allclose(steps, getattr(expected, name)[0, leads], 1e-3, 1e-3)
    walls = expected.panel.wall_times(expected.series[:1], expected.steps[0, leads])
    times = [step["time"] for step in found["steps"]]
    dated = expected.schema.frequency.dated
    assert np.array(times, "datetime64[s]" if dated else int).astype(int).tolist() == [*walls]
    assert len(found["warnings"]) == sum(one.category is UserWarning for one in told)


class TestForecasts:
    """What the Swift package does too."""

    @pytest.mark.parametrize("case", TABLES)
    def test_rows_are_read_as_python_reads_them(self, host, edited, case):
        schema, table = TABLES[case]()
        assert_as_python(host, edited(FORECASTER, schema=schema), table)

    @pytest.mark.parametrize("case", UNTRAINED_TABLES)
    def test_a_general_file_takes_any_table(self, host, case):
        table, options = UNTRAINED_TABLES[case]()
        assert_as_python(host, GENERAL, table, time="date", target="sales", horizon=7, **options)

    @pytest.mark.parametrize("message", BAD_TABLES)
    def test_a_doubtful_table_is_refused(self, host, message):
        with pytest.raises(RefusalError, match=message):
            host("forecast", FORECASTER, rows=BAD_TABLES[message]().to_dict("records"))

    def test_a_row_of_totals_is_not_added_to_a_sum(self, host):
        items = ["Dim sum", "Tea", " Subtotal"]
        rows = [{"date": "2024-01-01", "item": item, "y": "3"} for item in items]
        choices = {"time": "date", "target": "y", "aggregate": "sum", "frequency": "day"}
        with pytest.raises(RefusalError, match="Row 3 is a total"):
            host("forecast", GENERAL, rows=rows, choices=choices)

    def test_a_reading_is_judged_by_the_forecast_before_it(self, host):
        found = {"memory": []}
        for rows, value in enumerate(["36", "9000"], 30):
            table = sales().head(rows + 5)
            table.loc[rows - 1 :, "sales"] = [value, *[""] * 5]
            found = host(
                "forecast", FORECASTER, rows=table.to_dict("records"), memory=found["memory"]
            )
        assert (found["verdict"]["outside"], found["verdict"]["anomaly"]) == (1, 1)

    def test_a_file_without_the_protocol_is_refused(self, host):
        with pytest.raises(RefusalError, match="no protocol for rows"):
            host("forecast", FOLDER / "forecast.float.tflite", rows=sales().to_dict("records"))


class TestForecastsOfTheJvm:
    def test_int8_runs(self, host):
        assert_as_python(host, NEWEST / "forecast.int8.tflite", sales())

    def test_a_new_category_has_a_warning(self, host):
        assert_as_python(host, FORECASTER, with_cell(sales(), -2, "offer", "free"))

    def test_an_hour_may_come_twice_if_offsets_or_the_zone_show_it(self, host, edited):
        options, table = {"time": "date", "target": "sales", "horizon": 3}, sales(AUTUMN).head(-5)
        assert_as_python(host, GENERAL, table, **options)
        path, choices = edited(GENERAL, schema={"columns": {"timezone": "Europe/Paris"}}), options
        expected = host("forecast", GENERAL, rows=table.to_dict("records"), choices=choices)
        for times in (AUTUMN.tz_convert("UTC"), AUTUMN.tz_localize(None)):
            rows = sales(times).head(-5).to_dict("records")
            assert host("forecast", path, rows=rows, choices=choices) == expected
        with pytest.raises(RefusalError, match=r"27T02:00.*repeats"):
            host("forecast", GENERAL, rows=rows, choices=choices)
        with pytest.raises(RefusalError, match="others have none"):
            host(
                "forecast",
                GENERAL,
                rows=[*rows[:9], *table[9:].to_dict("records")],
                choices=choices,
            )

    def test_a_time_may_have_a_column_of_hours(self, host, edited):
        path = edited(FORECASTER, schema={"columns": {"time": ["date", "hour"]}})
        assert_as_python(host, path, sales().assign(hour="7"))

    def test_several_targets_share_an_origin(self, host, edited):
        path = edited(FORECASTER, schema={"columns": {"target": ["sales", "returns"]}})
        table = sales().assign(returns=lambda rows: rows["price"].where(rows.index < 30, ""))
        rows = table.to_dict("records")
        found = host("forecast", path, rows=rows, choices={"target": "returns"})
        expected = kseq.runtime.load(path).forecast(table).quantiles[1]
        assert_close([step["quantiles"] for step in found["steps"]], expected)
        with pytest.raises(RefusalError, match="Name one of the targets"):
            host("forecast", path, rows=rows)
