"""A damaged model file is refused in one line, or else loads exactly what was saved."""

import contextlib
import io
import json
import random
import zipfile

import h5py
import keras
import numpy as np
import pytest

import kseq
from kseq.networks import TransformerDecoder, TransformerEncoder
from tests.helpers import numbers_tokenizer, run_command, small_model
from tests.stored.files import FOLDER

CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"


@pytest.fixture(scope="module")
def model():
    tokenizer = numbers_tokenizer()
    decoder = TransformerDecoder(tokenizer.vocabulary_size, 16, 1, 2)
    model = kseq.Seq2Seq(TransformerEncoder(16, 2, 2), decoder, tokenizer, tokenizer)
    model.compile()
    return model


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    """The file as kseq saves it, with checksums, and as Keras does."""
    folder = tmp_path_factory.mktemp("saved")
    model.save(folder / "kseq.keras")
    keras.saving.save_model(model, folder / "keras.keras")
    return {path.stem: path.read_bytes() for path in folder.iterdir()}


def repacked(content, name, change, compression=zipfile.ZIP_STORED):
    """The zip file with one member changed or, for None, left out. Its own checksums are right."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        for member in old.namelist():
            data = change(old.read(member)) if member == name else old.read(member)
            if data is not None:
                new.writestr(member, data, compression)
    return result.getvalue()


def in_config(change):
    def edit(content):
        config = json.loads(content)
        change(config["config"])
        return json.dumps(config)

    return CONFIG, edit


def in_weights(change):
    def edit(content):
        with h5py.File(buffer := io.BytesIO(content), "a") as file:
            change(file["encoder"])
        return buffer.getvalue()

    return WEIGHTS, edit


def first_array(group):
    return group.visititems(lambda _, item: item if isinstance(item, h5py.Dataset) else None)


def in_encoder(**settings):
    return in_config(lambda config: config["encoder"]["config"].update(settings))


MISFITS = {
    "no config": (CONFIG, lambda _: None),
    "no metadata": (METADATA, lambda _: None),
    "no weights": (WEIGHTS, lambda _: None),
    "config cut": (CONFIG, lambda content: content[:500]),
    "config a list": (CONFIG, lambda _: "[]"),
    "config of nothing": (CONFIG, lambda _: '{"config": {"format": 1}}'),
    "metadata a list": (METADATA, lambda _: "[1]"),
    "weights cut": (WEIGHTS, lambda content: content[: len(content) // 2]),
    "weights are text": (WEIGHTS, lambda _: "version https://git-lfs"),
    "a weight is missing": in_weights(lambda group: group.pop(first_array(group).name)),
    "a layer's weights are missing": in_weights(lambda group: group.clear()),
    "no encoder": in_config(lambda config: config.pop("encoder")),
    "encoder is null": in_config(lambda config: config.update(encoder=None)),
    "fewer layers": in_encoder(num_layers=1),
    "more layers": in_encoder(num_layers=3),
    "no heads": in_encoder(num_heads=0),
    "units are text": in_encoder(units="16"),
}
EDITS_THAT_FIT = {
    "other heads": in_encoder(num_heads=4),
    "other values": in_weights(lambda group: first_array(group).__setitem__(..., 7)),
}


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    def refusal(content):
        (tmp_path / "bad.keras").write_bytes(content)
        status, out, err = run_command(f"inspect {tmp_path}/bad.keras", monkeypatch, capsys)
        (line,) = err.splitlines()
        assert (status, out) == (2, "")
        assert "bad.keras" in line and len(line) < 600
        return line

    return refusal


@pytest.mark.parametrize("writer", ["kseq", "keras"])
@pytest.mark.parametrize("damage", MISFITS)
def test_members_that_do_not_make_a_model_are_refused(saved, refusal, writer, damage):
    refusal(repacked(saved[writer], *MISFITS[damage]))


@pytest.mark.parametrize("damage", EDITS_THAT_FIT)
def test_a_changed_member_is_refused_though_it_fits(saved, refusal, damage):
    name, change = EDITS_THAT_FIT[damage]
    assert f"its {name} was changed" in refusal(repacked(saved["kseq"], name, change))


@pytest.mark.parametrize("keep", [0, 100, 50_000, -10])
def test_a_cut_file_is_refused(saved, refusal, keep):
    assert "is not a whole" in refusal(saved["kseq"][:keep])


@pytest.mark.parametrize("writer", ["kseq", "keras"])
def test_a_file_that_was_only_compressed_loads(model, saved, writer, tmp_path):
    content = repacked(saved[writer], None, None, zipfile.ZIP_DEFLATED)
    (tmp_path / "m.keras").write_bytes(content)
    np.testing.assert_equal(
        kseq.load_model(tmp_path / "m.keras").get_weights(), model.get_weights()
    )


def test_a_whole_file_loads_though_it_has_weights_that_the_model_does_not_need(tmp_path):
    model = small_model()
    model.teacher = small_model()
    model.teacher.ensure_built()
    model.save(tmp_path / "m.keras")
    loaded = kseq.load_model(tmp_path / "m.keras")
    np.testing.assert_equal(loaded.decoder.get_weights(), model.decoder.get_weights())


def with_flipped_bits(content, count):
    """Copies with one wrong bit each. Most are near the ends, where a file's tables are."""
    choose, size = random.Random(0), len(content)
    for _ in range(count):
        copy = bytearray(content)
        places = choose.choice([range(400), range(size - 250, size), range(size)])
        copy[choose.choice(places)] ^= 1 << choose.randrange(8)
        yield copy


def test_a_flipped_bit_is_refused_or_changes_no_weight(model, saved, tmp_path):
    for content in with_flipped_bits(saved["kseq"], 60):
        (tmp_path / "m.keras").write_bytes(content)
        with contextlib.suppress(ValueError):
            loaded = kseq.load_model(tmp_path / "m.keras", compile=False)
            np.testing.assert_equal(loaded.get_weights(), model.get_weights())


def test_any_change_to_an_exported_file_is_refused(tmp_path):
    whole = (FOLDER / "keras.int8.tflite").read_bytes()
    others = [b"", whole + b"\0", whole * 2, whole.replace(b"\n", b"\r\n"), bytes(len(whole))]
    for content in (*others, *with_flipped_bits(whole, 1000)):
        (tmp_path / "m.tflite").write_bytes(content)
        with pytest.raises(ValueError, match=r"^\S*m\.tflite .*\.$"):
            kseq.runtime.load(tmp_path / "m.tflite")
