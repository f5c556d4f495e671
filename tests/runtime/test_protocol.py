"""A file's protocol, and the bare host, against Keras and the `kseq` command."""

import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import soundfile

import kseq
from export import bare
from kseq.data.incomplete import allow_incomplete
from kseq.text.protocol import Fault
from tests.helpers import run_command
from tests.hosts.hard_texts import hard_texts
from tests.hosts.speech_cases import CTC, RATE, WHISPER, long_pause, python, talk
from tests.stored.files import FOLDER, NEWEST, load_keras_file, record_of

BARE = Path(__file__).parents[2] / "export" / "bare.py"
TEXT_FILES = ["seq2seq.float", "lm.int8", "reply.float", "classify.int8", "tag.int8", "parse.int8"]


def run_bare(path, lines, *options):
    text = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
    return subprocess.run([sys.executable, BARE, path, *options], input=text, capture_output=True)


@pytest.mark.parametrize("name", TEXT_FILES)
def test_the_bare_host_prints_what_the_command_prints(name, monkeypatch, capsys):
    lines, path = (
        [" ".join(text.splitlines()) for text in hard_texts(80)],
        NEWEST / f"{name}.tflite",
    )
    found, text = run_bare(path, lines), "".join(f"{line}\n" for line in lines).encode()
    status, printed, _ = run_command(f"predict {path}", monkeypatch, capsys, text)
    assert (found.returncode, found.stdout.decode()) == (status, printed)
    assert len(set(printed.splitlines())) > 2


def test_the_bare_host_writes_the_spans_that_the_command_writes(monkeypatch, capsys):
    texts = (" ".join(text.splitlines()) for text in [*hard_texts(80), "one,two 猫 three"])
    lines, path = [unicodedata.normalize("NFC", x) for x in texts], NEWEST / "tag.int8.tflite"
    found, text = run_bare(path, lines, "answer=spans"), "".join(f"{x}\n" for x in lines).encode()
    status, printed, _ = run_command(f"predict {path} --spans", monkeypatch, capsys, text)
    assert (found.returncode, found.stdout.decode()) == (status, printed)
    assert '"start": 4, "end": 7, "label": "TWO"' in printed.splitlines()[-1]


def test_the_bare_host_names_a_damaged_file_and_bytes_that_are_not_text(tmp_path):
    path = NEWEST / "classify.int8.tflite"
    (tmp_path / "cut.tflite").write_bytes(path.read_bytes()[:-1])
    assert b"is damaged" in run_bare(tmp_path / "cut.tflite", []).stderr
    assert b"Line 2: The bytes are not UTF-8" in run_bare(path, ["one", "\udcfc"]).stderr


@pytest.mark.parametrize(
    ("path", "choices", "flags"),
    [
        (WHISPER, [], ""),
        (
            WHISPER,
            ["language=de", "prompt=high", "pause=0.5"],
            "--language de --prompt high --pause 0.5",
        ),
        (NEWEST / "speech_attention.int8.tflite", [], ""),
        (CTC, [], ""),
    ],
)
def test_the_bare_host_transcribes_as_the_command(
    path, choices, flags, tmp_path, monkeypatch, capsys
):
    sound = talk(path, "low high", 1.2, "middle", long_pause(path), "high middle low")
    soundfile.write(wav := tmp_path / "talk.wav", sound, python(path).sample_rate, "PCM_16")
    found = run_bare(path, [], wav, *choices)
    status, printed, _ = run_command(f"predict {path} {wav} {flags}", monkeypatch, capsys)
    assert (found.returncode, found.stdout.decode()) == (status, printed)
    assert len(printed.split()) >= 3


def test_the_bare_host_refuses_sound_that_it_would_misread(tmp_path):
    sound = talk(WHISPER, "middle")
    soundfile.write(tmp_path / "good.wav", sound, RATE, "PCM_16")
    soundfile.write(tmp_path / "fast.wav", sound, 44_100, "PCM_16")
    soundfile.write(tmp_path / "stereo.wav", np.stack([sound, sound], 1), RATE, "PCM_16")
    for name, subtype in [("float.wav", "FLOAT"), ("deep.wav", "PCM_24"), ("a.flac", "PCM_16")]:
        soundfile.write(tmp_path / name, sound, RATE, subtype)
    good = (tmp_path / "good.wav").read_bytes()
    for name, content in [("empty.wav", b""), ("cut.wav", good[:-2]), ("joined.wav", good * 2)]:
        (tmp_path / name).write_bytes(content)
    assert bare.main(WHISPER, str(tmp_path / "good.wav")) == 0
    bad = [[str(path)] for path in tmp_path.iterdir() if path.name != "good.wav"]
    for options in [*bad, ["absent.wav"], []]:
        with pytest.raises(SystemExit, match="WAV file of mono 16-bit PCM at 16000 Hz"):
            bare.main(WHISPER, *options)
    for choice in ("language=xx", "pause=long", "tone=rude"):
        with pytest.raises(SystemExit, match="choices are"):
            bare.main(WHISPER, str(tmp_path / "good.wav"), choice)
    with pytest.raises(SystemExit, match=r"`kseq export` on its \.keras file"):
        bare.main(FOLDER / WHISPER.name, str(tmp_path / "good.wav"))


def test_the_bare_host_is_short_and_needs_only_litert_and_numpy():
    lines = BARE.read_text().splitlines()
    packages = {
        line.split()[1].split(".")[0] for line in lines if line.startswith(("import", "from"))
    }
    assert len(lines) <= 100 and packages - sys.stdlib_module_names == {"numpy", "ai_edge_litert"}


@pytest.mark.slow
def test_a_file_with_no_protocol_is_refused_with_a_way_up_that_works(tmp_path, monkeypatch, capsys):
    record = record_of("seq2seq")
    refusal = run_bare(FOLDER / "seq2seq.float.tflite", record["inputs"])
    assert refusal.returncode == 1 and b"`kseq export` on its .keras file" in refusal.stderr
    path = tmp_path / "new.tflite"
    run_command(f"export {FOLDER / 'seq2seq.keras'} {path} --quantize none", monkeypatch, capsys)
    expected = [one["text"] for one in record["outputs"]["seq2seq.float.tflite"]]
    assert run_bare(path, record["inputs"]).stdout.decode().splitlines() == expected


def test_keras_and_the_file_give_the_same_text():
    texts, file = hard_texts(120), kseq.runtime.load(NEWEST / "seq2seq.float.tflite")
    expected = allow_incomplete(load_keras_file("seq2seq", NEWEST).predict, texts)
    assert allow_incomplete(file.predict, texts) == expected
    assert ["".join(part for part, _ in file.file.answer(text)) for text in texts] == expected


def test_each_pass_answers_one_sentence_and_has_its_own_fault():
    file = kseq.runtime.load(NEWEST / "seq2seq.float.tflite").file
    long = "one " * 40 + "two."
    expected = [("Eins zwei.", 0), (f"\n\n{long}", Fault.TOO_LONG), (" Fünf drei vier.", 0)]
    assert [*file.answer(f"One two.\n\n{long} Five three four.")] == expected


@pytest.mark.parametrize("name", TEXT_FILES)
def test_no_bytes_crash_a_file_or_keep_it_from_ending(name):
    file, random = kseq.runtime.load(NEWEST / f"{name}.tflite").file, np.random.default_rng(0)
    window = file.signatures["read"].get_input_details()["input"]["shape"][1]
    alphabet = [*b"one two. <b>{}\n", *"ü猫🎉".encode(), 0, 0xFE, 0xFF, -1, 1000]
    for size in [*range(12), 40, 200, window]:
        table = {
            "input": random.choice(alphabet, size),
            "input_length": size,
            "final": size < window,
        }
        table |= (outputs := file.steps["read"](table))
        for name, step in [*file.steps.items()][outputs["next"] :]:
            table |= step(table) if name == "write" or not table["status"] else {}
        assert table["done"] or table["consumed"] > 0
        assert 0 <= table["output_length"] <= len(table["output"])
