"""The Android host, on a desktop JVM, against `kseq.runtime`."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import soundfile

import kseq
from kseq.export.flatbuffer import Flatbuffer
from kseq.runtime.manifest import METADATA_NAME, read_manifest, with_checksum
from kseq.tasks.forecast.data.hashing import hashed
from kseq.tasks.speech.data.whisper import whisper_inputs
from tests.hosts.jvm.driver import Jvm, RefusalError
from tests.stored.files import FOLDER, record_of

pytestmark = pytest.mark.hosts

RATE = 16_000
KINDS = ["float", "int8"]
TRANSLATOR, FORECASTER, CTC, WHISPER = (
    FOLDER / f"{task}.float.tflite" for task in ("seq2seq", "forecast", "speech_ctc", "whisper")
)


@pytest.fixture(scope="module")
def jvm(tmp_path_factory):
    process = Jvm(tmp_path_factory.mktemp("classes"))
    yield process
    process.close()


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
    def test_a_spoilt_or_foreign_one_is_refused(self, jvm, tmp_path, spoil, message):
        (tmp_path / "spoilt").write_bytes(spoil(TRANSLATOR.read_bytes()))
        with pytest.raises(RefusalError, match=message):
            jvm("open", tmp_path / "spoilt")

    def test_damage_to_the_tables_that_lead_to_the_manifest_is_refused(self, jvm, tmp_path):
        content = (FOLDER / "classify.int8.tflite").read_bytes()
        for place in range(200):
            (tmp_path / str(place)).write_bytes(flipped(content, place))
            with pytest.raises(RefusalError, match=r"damaged|no manifest|not a \.tflite"):
                jvm("open", tmp_path / str(place))

    def test_new_keys_are_ignored_and_a_new_format_is_refused(self, jvm, edited):
        assert jvm("open", edited(TRANSLATOR, novelty=[1])) == "seq2seq"
        with pytest.raises(RefusalError, match="format 3"):
            jvm("open", edited(TRANSLATOR, format=3))

    def test_another_task_is_refused(self, jvm):
        with pytest.raises(RefusalError, match="task is forecast, not seq2seq or lm"):
            jvm("generate", FORECASTER, text="one")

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
    def test_a_bad_call_is_refused(self, jvm, signature, inputs, message):
        with pytest.raises(RefusalError, match=message):
            jvm("run", TRANSLATOR, signature=signature, inputs=inputs)

    @pytest.mark.parametrize(
        ("path", "signature"), [(TRANSLATOR, "generate"), (CTC, "stream"), (CTC, "search")]
    )
    def test_every_output_is_that_of_python(self, jvm, path, signature):
        file, random = kseq.runtime.ModelFile(path), np.random.default_rng(0)
        inputs = {}
        for name, tensor in file.signatures[signature].get_input_details().items():
            low, high = (4, 30) if tensor["dtype"] == np.int32 else (-1, 0)
            inputs[name] = random.uniform(low, high, tensor["shape"]).astype(tensor["dtype"])
        flat = {name: array.ravel().tolist() for name, array in inputs.items()}
        found = jvm("run", path, signature=signature, inputs=flat)["arrays"]
        for name, expected in file.run(signature, **inputs).items():
            np.testing.assert_allclose(found[name], expected.ravel(), 1e-4, 1e-6, err_msg=name)


class TestText:
    @pytest.mark.parametrize("name", ["seq2seq.float", "seq2seq.int8", "lm.int8"])
    def test_generates_as_python_does(self, jvm, name):
        path = FOLDER / f"{name}.tflite"
        texts = record_of(name.partition(".")[0])["inputs"]
        texts += ["", " \u00a0\n", " - ", "  two\u00a0one ", "one cafe\u0301 猫", "One two. 🙂"]
        answers = kseq.runtime.load(path).generate(texts, strict=False)
        for text, (best, *_) in zip(texts, answers, strict=True):
            found = jvm("generate", path, text=text)
            assert (found["text"], found["truncated"]) == (best.text, best.truncated), text
            assert_close(found["logProbability"], best.raw_score)

    @pytest.mark.parametrize("splits", [None, False])
    @pytest.mark.parametrize("text", ["five one. Two three.", "four one. Two three."])
    def test_a_translation_prefix_goes_before_each_sentence(self, jvm, edited, splits, text):
        codec = {"translation_prefixes": ["five"], "split_sentences": splits}
        path = edited(TRANSLATOR, codec=codec)
        ((best, *_),) = kseq.runtime.load(path).generate([text])
        found = jvm("generate", path, text=text)
        assert found["text"] == best.text
        assert_close(found["logProbability"], best.raw_score)

    @pytest.mark.parametrize(
        ("text", "message"),
        [("one " * 40, "longer than"), ("one " * 10**5, "longer than"), ("a\ud83d", "not valid")],
        ids=["tokens", "bytes", "surrogate"],
    )
    def test_text_that_cannot_be_read_is_refused(self, jvm, text, message):
        with pytest.raises(RefusalError, match=message):
            jvm("generate", TRANSLATOR, text=text)

    @pytest.mark.parametrize("kind", KINDS)
    def test_replies_as_python_does(self, jvm, kind):
        path, texts = FOLDER / f"reply.{kind}.tflite", [*record_of("reply")["inputs"], " "]
        for text, replies in zip(texts, kseq.runtime.load(path).generate(texts), strict=True):
            found = jvm("reply", path, text=text)
            assert [one["text"] for one in found] == [one.text for one in replies]
            assert_close([one["confidence"] for one in found], [one.confidence for one in replies])

    def test_classifies_as_python_does(self, jvm):
        path, texts = FOLDER / "classify.int8.tflite", record_of("classify")["inputs"]
        for text, decision in zip(texts, kseq.runtime.load(path).classify(texts), strict=True):
            (found,) = jvm("label", path, text=text)
            assert found["label"] == decision.label
            assert_close(found["confidence"], decision.confidence)

    def test_tags_as_python_does(self, jvm):
        path, text = FOLDER / "tag.int8.tflite", " One  猫é five\ttwo"
        (words,), found = kseq.runtime.load(path).tag([text]), jvm("label", path, text=text)
        assert [one["text"] for one in found] == text.split()
        assert [one["label"] for one in found] == [word.label for word in words]
        assert_close([one["confidence"] for one in found], [word.confidence for word in words])

    def test_the_readmes_shortest_translator(self, jvm):
        texts = ["one two three", "five é", ""]
        expected = kseq.runtime.load(TRANSLATOR).predict(texts)
        assert [jvm("minimal", TRANSLATOR, text=text) for text in texts] == expected
        for text, status in [("one " * 40, 4), ("one " * 1000, 1)]:
            with pytest.raises(RefusalError, match=f"status {status}"):
                jvm("minimal", TRANSLATOR, text=text)


def sales(times=None):
    """One shop's rows as text, of which the last five are the future."""
    table = pd.read_csv(FOLDER / "forecast.csv", dtype=str, keep_default_na=False)
    table = table[table["shop"] == "north"].reset_index(drop=True)
    return table if times is None else table.assign(date=[str(one) for one in times[: len(table)]])


def with_cell(table, row, column, text):
    table = table.copy()
    table.loc[table.index[row], column] = text
    return table


def every(count, unit, **columns):
    return {"frequency": {"unit": unit, "count": count}, "columns": columns}


def with_roles(price, offer, categories=("full price", "half price")):
    covariates = [
        {"name": "price", "role": price, "categories": None},
        {"name": "offer", "role": offer, "categories": categories},
    ]
    roles = ("past", "known", "static")
    columns = {role: [one["name"] for one in covariates if one["role"] == role] for role in roles}
    return {"covariates": covariates, "columns": columns}


def dates(start, step, zone=None):
    return pd.date_range(start, periods=60, freq=step, tz=zone)


AUTUMN = dates("2024-10-26", "h", "Europe/Paris")  # Its 27th and 28th are both 02:00.
TABLES = {
    "shuffled, with gaps": lambda: ({}, sales().drop([20, 21, 30]).sample(frac=1, random_state=0)),
    "empty cells": lambda: ({}, with_cell(with_cell(sales(), 30, "sales", ""), 31, "offer", "")),
    "short history": lambda: ({}, sales().tail(8)),
    "no history": lambda: ({}, sales().tail(5)),
    "part of the future": lambda: ({}, sales().drop(sales().index[[-1, -4]])),
    "absent is zero": lambda: ({"absent": "zero"}, sales().drop([28, 29]).tail(16)),
    "new category": lambda: ({}, with_cell(sales(), -2, "offer", "free")),
    "folded category": lambda: (
        with_roles("known", "known", ["strasse", "1"]),
        sales().replace({"full price": " Straße ", "half price": "TRUE"}),
    ),
    "hashed category": lambda: (
        with_roles("known", "known", [hashed("zoë strasse"), "half price"]),
        sales().replace({"full price": "Zoe\u0308\u00a0Straße"}),
    ),
    "blank category": lambda: (
        with_roles("known", "known", ["", "half price"]),
        sales().replace({"full price": ""}),
    ),
    "past and static": lambda: (
        with_roles("past", "static"),
        with_cell(sales().assign(offer=""), 2, "offer", "half price").head(-5),
    ),
    "outside the holidays": lambda: ({}, sales(dates("1969-12-01", "D"))),
    "business days": lambda: (every(1, "business day"), sales(dates("2024-03-01", "B")).tail(12)),
    "ends of months": lambda: (every(1, "month"), sales(dates("2024-02-29", "ME"))),
    "quarters": lambda: (every(3, "month"), sales(dates("2020-01-01", "QS")).drop([30])),
    "step numbers": lambda: (every(10, "step"), sales(range(70, 700, 10)).drop([30])),
    "date and hour": lambda: (
        every(3600, "second", time=["date", "hour"]),
        sales(dates("2024-03-01", "h").date).assign(hour=lambda rows: (rows.index % 24).map(str)),
    ),
    "clocks go back": lambda: (every(3600, "second"), sales(AUTUMN)),
    "clocks go back, in UTC": lambda: (
        every(3600, "second", timezone="Europe/Paris"),
        sales(AUTUMN.tz_convert("UTC")),
    ),
    "clocks go back, unmarked": lambda: (
        every(3600, "second", timezone="Europe/Paris"),
        sales(AUTUMN.tz_localize(None)),
    ),
    "clocks go forward": lambda: (
        every(3600, "second"),
        sales(dates("2024-03-30", "h", "Europe/Paris")),
    ),
}
BAD_TABLES = {
    "no rows": lambda: ({}, sales().head(0)),
    "no column price": lambda: ({}, sales().drop(columns="price")),
    "one series at a time": lambda: ({}, with_cell(sales(), 3, "shop", "south")),
    '"01/04/2024" is not a time': lambda: ({}, with_cell(sales(), 3, "date", "01/04/2024")),
    '"2024-02-30" is not a time': lambda: ({}, with_cell(sales(), 3, "date", "2024-02-30")),
    '"1,234" is not a number': lambda: ({}, with_cell(sales(), 3, "sales", "1,234")),
    '"1e39" is not a number': lambda: ({}, with_cell(sales(), 3, "price", "1e39")),
    "T12:00 is out of step": lambda: ({}, with_cell(sales(), 3, "date", "2024-01-04 12:00")),
    "06T00:00 is out of step": lambda: (every(1, "business day"), sales()),
    "others have none": lambda: ({}, with_cell(sales(), 3, "date", "2024-01-04T00:00Z")),
    "two rows for 2024-01-03": lambda: ({}, with_cell(sales(), 3, "date", "2024-01-03")),
    "two rows for 2024-10-27": lambda: (every(3600, "second"), sales(AUTUMN.tz_localize(None))),
    "too far apart": lambda: ({}, sales(dates("2024-01-01", "W"))),
    "Add future rows": lambda: ({}, sales().head(-5)),
    "price is empty": lambda: ({}, with_cell(sales(), -2, "price", "")),
    "past the horizon": lambda: ({}, with_cell(sales(), -6, "sales", "")),
    "offer is static": lambda: (with_roles("past", "static"), sales()),
    "Name one of the targets": lambda: ({"columns": {"target": ["sales", "returns"]}}, sales()),
}


class TestForecasts:
    @staticmethod
    def assert_as_python(jvm, path, table, series=0, **options):
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as told:
            expected = kseq.runtime.load(path).forecast(table, strict=False)
        found = jvm("forecast", path, rows=table.to_dict("records"), **options)
        wanted = expected.rows({"lead": expected.steps - expected.origins[:, None]})
        leads = wanted["lead"].unique()
        for name in ("quantiles", "total", "mean"):
            steps = [step[name] for step in found["steps"]]
            assert_close(steps, getattr(expected, name)[series, leads])
        walls = expected.panel.wall_times(expected.series[[series]], expected.steps[series, leads])
        times = [step["time"] for step in found["steps"]]
        dated = expected.schema.frequency.dated
        assert np.array(times, "datetime64[s]" if dated else int).astype(int).tolist() == [*walls]
        assert len(found["warnings"]) == sum(one.category is UserWarning for one in told)

    @pytest.mark.parametrize("kind", KINDS)
    def test_are_those_of_python(self, jvm, kind):
        self.assert_as_python(jvm, FOLDER / f"forecast.{kind}.tflite", sales())

    @pytest.mark.parametrize("case", TABLES)
    def test_rows_are_read_as_python_reads_them(self, jvm, edited, case):
        schema, table = TABLES[case]()
        self.assert_as_python(jvm, edited(FORECASTER, schema=schema), table)

    def test_several_targets_share_an_origin(self, jvm, edited):
        path = edited(FORECASTER, schema={"columns": {"target": ["sales", "returns"]}})
        table = sales().assign(returns=lambda rows: rows["price"].where(rows.index < 30, ""))
        self.assert_as_python(jvm, path, table, series=1, target="returns")

    @pytest.mark.parametrize("message", BAD_TABLES)
    def test_a_doubtful_table_is_refused(self, jvm, edited, message):
        schema, table = BAD_TABLES[message]()
        with pytest.raises(RefusalError, match=message):
            jvm("forecast", edited(FORECASTER, schema=schema), rows=table.to_dict("records"))


def clip(name):
    return soundfile.read(FOLDER / f"{name}.wav", dtype="int16")[0]


def silence(seconds):
    return np.zeros(int(seconds * RATE), "int16")


def hiss(seconds):
    return np.random.default_rng(0).normal(0, 30, int(seconds * RATE)).astype("int16")


def listen(jvm, path, pcm, piece=1600):
    return jvm("listen", path, pcm=pcm.tolist(), rate=RATE, piece=piece)


def ended(heard):
    return [one["text"] for one in heard if one["ended"] and one["text"]]


def utterances(path, pcm):
    (transcript,) = kseq.runtime.load(path).transcribe([(pcm, RATE)])
    return [segment.text for segment in transcript.segments]


class TestSpeech:
    @pytest.mark.parametrize("kind", KINDS)
    def test_a_stream_is_heard_as_python_hears_it_however_it_is_cut(self, jvm, kind):
        path = FOLDER / f"speech_ctc.{kind}.tflite"
        pcm = np.concatenate([clip("low-high"), silence(1.5), clip("high-middle-low")[:-3300]])
        heard = listen(jvm, path, pcm)
        assert ended(heard) == utterances(path, pcm) == ["low high", "high middle low"]
        assert heard[0] == {"text": "low", "ended": False}
        for piece in (1, 999, len(pcm)):
            assert listen(jvm, path, pcm, piece) == heard

    def test_a_long_utterance_ends_between_words(self, jvm, edited):
        path = edited(CTC, framing={"max_frames": 30})
        pcm = np.tile(clip("high-middle-low"), 4)
        expected = utterances(path, pcm)
        assert len(expected) > 3
        assert ended(listen(jvm, path, pcm)) == expected

    def test_a_character_that_two_tokens_spell_comes_whole(self, jvm, edited, tmp_path):
        cat, content = "猫".encode(), CTC.read_bytes()[:-32]
        for word, halved in [(b" low", b"ab" + cat[:2]), (b" high", cat[2:] + b"cdef")]:
            assert content.count(word) == 1
            content = content.replace(word, halved)
        path = tmp_path / "halved.tflite"
        path.write_bytes(with_checksum(content))
        heard = listen(jvm, path, clip("low-high"))
        assert [one["text"] for one in heard] == ["ab", "ab猫cdef", "ab猫cdef"]

        short, pcm = edited(path, framing={"max_frames": 40}), np.tile(clip("low-high"), 6)
        parts = ended(listen(jvm, short, pcm))
        assert len(parts) > 2
        assert "".join(parts) == "ab猫cdef" * 6

    @pytest.mark.parametrize("name", ["whisper.float", "whisper.int8", "speech_attention.int8"])
    def test_a_clip_is_transcribed_as_python_does_it(self, jvm, name):
        path = FOLDER / f"{name}.tflite"
        model = kseq.runtime.load(path)
        rate = model.sample_rate
        for sound in map(clip, ["low-high", "middle", "high-middle-low"]):
            pcm = sound[:: RATE // rate]
            found = jvm("transcribe", path, pcm=pcm.tolist(), rate=rate)
            assert found["text"] == model.predict([(pcm, rate)])[0] != ""

    @pytest.mark.parametrize("language", ["", "de"])
    def test_whisper_is_told_the_language(self, jvm, language):
        model, pcm = kseq.runtime.load(WHISPER), clip("middle")
        inputs = whisper_inputs(
            np.trim_zeros(pcm, "b") / np.float32(32768), model.ids.decoder_prompt(language)
        )
        found = jvm("transcribe", WHISPER, pcm=pcm.tolist(), rate=RATE, language=language)
        assert_close(found["logProbability"], model.run("transcribe", **inputs)["raw_score"])

    def test_silence_has_no_text(self, jvm):
        for pcm in (silence(0), silence(2), silence(2) + 500):
            assert listen(jvm, CTC, pcm) == []
        for pcm in (silence(0), silence(2), hiss(2)):
            assert jvm("transcribe", WHISPER, pcm=pcm.tolist(), rate=RATE)["text"] == ""

    def test_a_long_clip_is_refused_unless_the_rest_is_silence(self, jvm):
        pcm = np.concatenate([clip("middle"), silence(31)])
        assert jvm("transcribe", WHISPER, pcm=pcm.tolist(), rate=RATE)["text"] == "middle"
        with pytest.raises(RefusalError, match=r"longer than the model's 30\.0 s"):
            jvm("transcribe", WHISPER, pcm=[*pcm.tolist(), *clip("middle").tolist()], rate=RATE)

    def test_another_rate_or_an_unknown_language_is_refused(self, jvm):
        for action, path in [("listen", CTC), ("transcribe", WHISPER)]:
            with pytest.raises(RefusalError, match="16000 samples a second, not 44100"):
                jvm(action, path, pcm=[0], rate=44_100, piece=1)
        with pytest.raises(RefusalError, match="language xx"):
            jvm("transcribe", WHISPER, pcm=[0], rate=RATE, language="xx")
