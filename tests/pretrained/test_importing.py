import json
import socket
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import kseq
from kseq.cli.main import run
from kseq.data.results import best_outputs, require_complete_hypotheses
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.search import Beam
from kseq.tasks.seq2seq.data.answers import answer
from kseq.tasks.seq2seq.data.passes import passes_of
from kseq.testing.number_words import number_words
from tests.helpers import sentence_ids
from tests.pretrained.checkpoints import UNITS, VOCABULARY, t5_vocabulary, write_t5

SOURCES, TARGETS = number_words(8)


@pytest.mark.exhaustive
def test_an_imported_model_fine_tunes_and_exports_with_its_table_stored_once(tmp_path):
    out = tmp_path / "t5.keras"
    assert (
        run(["import", str(write_t5(tmp_path)), "--out", str(out), "--source-prefix", "say:"]) == 0
    )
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


@pytest.mark.slow
def test_text_that_the_vocabulary_cannot_spell_is_reported(tmp_path):
    model = kseq.import_model(write_t5(tmp_path))
    with pytest.warns(UserWarning, match="cannot spell '猫' in 2 of the targets.*lines 1, 3"):
        model.fit(["one", "two", "two"], ["猫", "zwei", "zwei 猫"], steps=1, verbose=0)
    with pytest.raises(kseq.IncompleteError, match="Line 2 was read without '猫'") as raised:
        model.generate(["one", "one 猫"], search=kseq.search.Greedy(max_length=1))
    assert [bool(best.error) for (best,) in raised.value.result] == [False, True]
    with pytest.raises(kseq.IncompleteError, match=r"lines 1, 2\. .*'猫'.*'犬'") as raised:
        model.score(["one"] * 2, ["猫", "犬"])
    assert raised.value.result[0] == pytest.approx(raised.value.result[1])


@pytest.mark.slow
def test_a_classifier_does_not_label_text_that_it_cannot_read_in_silence(tmp_path):
    model = kseq.Classifier.from_seq2seq(kseq.import_model(write_t5(tmp_path)), ["a", "b"])
    with pytest.warns(UserWarning, match="cannot spell '猫' in 1 of the texts.*line 2"):
        model.fit(["one", "two 猫"], ["a", "b"], steps=1, verbose=0)
    with pytest.raises(kseq.IncompleteError, match="Line 2 was read without '猫'") as raised:
        model.predict(["one", "猫"])
    assert set(raised.value.result) <= {"a", "b"}


def test_only_translation_is_split_and_each_sentence_gets_the_prefix(tmp_path):
    codec = kseq.import_model(write_t5(tmp_path)).codec
    first, second, whole = sentence_ids(codec, ["say: One.", "say: Two.", "One. Two."])
    assert sentence_ids(codec, ["say: One. Two."]) == [first + second]
    assert len(whole) == 1


@pytest.mark.parametrize("split", [None, True])
def test_a_prefix_counts_however_it_is_typed_and_the_sources_own_wins(tmp_path, split):
    model = kseq.import_model(write_t5(tmp_path))
    expected = [[ids for (ids,) in sentence_ids(model.codec, ["say: One.", "say: Two."])]]
    model.split_sentences = split
    for prefix, source in [
        (" Say:", "One. Two."),
        ("one:", "SAY:One. Two."),
        ("say: ", "say: One. Two."),
    ]:
        model.source_prefix = prefix
        assert sentence_ids(model.codec, [source]) == expected


@pytest.mark.parametrize(
    "setting", [{"source_prefix": None}, {"split_sentences": "say:"}, {"translation_prefixes": "a"}]
)
def test_a_setting_of_the_wrong_type_is_refused(tmp_path, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        replace(kseq.import_model(write_t5(tmp_path)).codec, **setting)


def test_an_output_with_an_unknown_token_is_reported(tmp_path):
    def echo(encoded):
        for index, ids in enumerate(encoded):
            found = {"count": 1, "length": [len(ids) - 1], "tokens": np.array([ids])}
            found |= {"score": [0], "raw_score": [0], "token_scores": np.zeros((1, len(ids)))}
            yield index, found | {"truncated": [False]}

    codec = kseq.import_model(write_t5(tmp_path)).codec
    answers = answer(passes_of(codec), ["one", "Äzone"], echo)
    with pytest.raises(kseq.IncompleteError, match=r"1 of 2 outputs lack a character.*line 2"):
        require_complete_hypotheses(answers, strict=True)
    assert best_outputs(answers) == ["one", "zone"]


def test_an_unknown_language_code_is_refused():
    pieces = ["<pad>", "</s>", "<unk>", ">>deu<<", ">>fra<<"]
    tokenizer = PretrainedTokenizer(t5_vocabulary(), kseq.SpecialIds(0, 0, 1), pieces)
    assert tokenizer.encode(">>fra<<") == [4]
    with pytest.raises(ValueError, match=">>de<< is not one of >>deu<<, >>fra<<"):
        tokenizer.encode(">>de<< one")


def test_weights_that_the_config_leaves_out_are_refused(tmp_path):
    weights = load_file(write_t5(tmp_path) / "model.safetensors")
    weights["decoder.block.1.layer.0.layer_norm.weight"] = np.ones(UNITS, "float32")
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=r"has the weight decoder\.block\.1"):
        kseq.import_model(tmp_path)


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
        ({"model_type": "vit"}, {}, "model type 'vit'; kseq imports T5"),
        ({"without": ["decoder.final_layer_norm"]}, {}, "lacks the weight decoder.final_layer"),
        ({"d_ff": 64}, {}, "has the shape (48, 32), but config.json implies (64, 32)"),
        ({"d_kv": None}, {}, "lacks d_kv"),
        ({"feed_forward_proj": "gated-mish"}, {}, "activation 'mish'"),
        ({"eos_token_id": [1, 2]}, {}, "must be one number"),
        ({}, {"added_tokens.json": b'{"<extra_id_0>": 98, "<hl>": 99}'}, "such as '<hl>'"),
        ({}, {"tokenizer.json": b'{"added_tokens": [{"id": 99, "content": "{"}]}'}, "such as '{'"),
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


def test_a_mirrors_plain_404_means_that_an_optional_file_is_absent(tmp_path, monkeypatch):
    def download(name, file, revision):
        if (tmp_path / file).exists():
            return tmp_path / file
        refusal = OSError()
        refusal.response = SimpleNamespace(status_code=404)
        raise huggingface_hub.errors.LocalEntryNotFoundError(file) from refusal

    expected = kseq.import_model(write_t5(tmp_path)).codec
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert kseq.import_model("a/b").codec == expected


@pytest.mark.exhaustive
def test_a_hub_that_does_not_answer_is_one_line(tmp_path):
    with socket.socket() as deaf:  # Bound, so that it is ours, but it accepts nothing.
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HOME": tmp_path}
        command = [sys.executable, "-m", "kseq", "import", "a/b", "--out", tmp_path / "m.keras"]
        done = subprocess.run(command, env=hub, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "the hub did not deliver its config.json" in line
