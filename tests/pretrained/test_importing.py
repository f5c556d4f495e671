import json
import socket
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import kseq
from kseq.cli.main import run
from kseq.search import Beam
from kseq.testing.seq2seq import number_words
from tests.pretrained.checkpoints import UNITS, VOCABULARY, write_t5

SOURCES, TARGETS = number_words(8)


def test_an_imported_model_fine_tunes_and_exports_with_its_table_stored_once(tmp_path):
    out = tmp_path / "t5.keras"
    assert run(["import", str(write_t5(tmp_path)), "--out", str(out), "--prefix", "say:"]) == 0
    model = kseq.load_model(out)
    before = model.score(SOURCES, TARGETS)
    model.fit(SOURCES, TARGETS, steps=60, verbose=0)
    assert (model.score(SOURCES, TARGETS) > before).all()

    model.search = Beam(2, max_length=30)
    report = kseq.export.to_tflite(model, tmp_path / "t5.tflite", "none", check=SOURCES)
    assert report.agreement.identical == len(SOURCES)
    table = model.decoder.embedding.get_weights()[0]
    assert table.shape == (VOCABULARY, UNITS)
    assert report.path.read_bytes().count(table[7].tobytes()) == 1
    assert kseq.runtime.load(report.path).codec == model.codec


def test_text_that_the_vocabulary_cannot_spell_is_reported(tmp_path):
    model = kseq.import_model(write_t5(tmp_path))
    with pytest.warns(UserWarning, match="cannot spell '猫' in 2 of the targets.*lines 1, 3"):
        model.fit(["one", "two", "two"], ["猫", "zwei", "zwei 猫"], steps=1, verbose=0)
    with pytest.warns(UserWarning, match="cannot spell '猫' in 1 of the sources.*line 2"):
        model.codec.encode_sentences(["one", "one 猫"])


def test_only_translation_is_split_and_each_sentence_gets_the_prefix(tmp_path):
    codec = kseq.import_model(write_t5(tmp_path)).codec
    first, second, whole = codec.encode_sentences(["say: One.", "say: Two.", "One. Two."])
    assert codec.encode_sentences(["say: One. Two."]) == [first + second]
    assert len(whole) == 1


def test_shards_give_the_same_model(tmp_path):
    expected = kseq.import_model(write_t5(tmp_path)).get_weights()
    weights = load_file(tmp_path / "model.safetensors")
    (tmp_path / "model.safetensors").unlink()
    shards = {name: f"{name[0]}.safetensors" for name in weights}
    for shard in set(shards.values()):
        save_file({n: w for n, w in weights.items() if shards[n] == shard}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for ours, theirs in zip(kseq.import_model(tmp_path).get_weights(), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("options", "spoil", "message"),
    [
        ({"model_type": "bert"}, {}, "model type 'bert'; kseq imports T5"),
        ({"without": ["decoder.final_layer_norm"]}, {}, "lacks the weight decoder.final_layer"),
        ({"d_ff": 64}, {}, "has the shape (48, 32), but config.json implies (64, 32)"),
        ({"d_kv": None}, {}, "lacks d_kv"),
        ({"feed_forward_proj": "gated-mish"}, {}, "activation 'mish'"),
        ({}, {"config.json": b"{"}, "config.json of"),
        ({}, {"model.safetensors": b"version https://git-lfs"}, "cut short or damaged"),
        ({}, {"model.safetensors": None}, "has no weights"),
        ({}, {"spiece.model": b"text"}, "not a SentencePiece model"),
        ({}, {"spiece.model": None}, "has no spiece.model"),
    ],
)
def test_a_bad_checkpoint_is_one_line(tmp_path, capsys, options, spoil, message):
    write_t5(tmp_path, **options)
    for name, content in spoil.items():
        (tmp_path / name).write_bytes(content) if content else (tmp_path / name).unlink()
    assert run(["import", str(tmp_path), "--out", str(tmp_path / "m.keras")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "m.keras").exists()


def test_a_hub_that_does_not_answer_is_one_line(tmp_path):
    with socket.socket() as deaf:  # Bound, so that it is ours, but it accepts nothing.
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HOME": tmp_path}
        command = [sys.executable, "-m", "kseq", "import", "a/b", "--out", tmp_path / "m.keras"]
        done = subprocess.run(command, env=hub, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "the hub did not deliver its config.json" in line
