"""Importing by name, from a cache in the hub's layout, with no network."""

import json

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants, errors
from safetensors.numpy import load_file, save_file

import kseq
from tests.helpers import run_command
from tests.pretrained.checkpoints import write_t5

MAIN, OLDER = "a" * 40, "b" * 40


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """Returns a function that writes a revision of `org/t5` to the cache, and gives its folder."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--org--t5"
    (repository / "refs").mkdir(parents=True)

    def snapshot(commit=MAIN, name="main", **settings):
        (repository / "refs" / name).write_text(commit)
        (folder := repository / "snapshots" / commit).mkdir(parents=True)
        return write_t5(folder, **settings)

    return snapshot


def save_bin(weights, path):
    import torch

    torch.save({name: torch.from_numpy(array) for name, array in weights.items()}, path)


def store_as(folder, name, sharded):
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    files = {key: f"{key[0]}-{name}" if sharded else name for key in weights}
    save = save_bin if name.endswith(".bin") else save_file
    for file in set(files.values()):
        save({key: array for key, array in weights.items() if files[key] == file}, folder / file)
    if sharded:
        (folder / f"{name}.index.json").write_text(json.dumps({"weight_map": files}))


@pytest.mark.parametrize("sharded", [False, True], ids=["whole", "sharded"])
@pytest.mark.parametrize(
    "name", ["model.safetensors", pytest.param("pytorch_model.bin", marks=pytest.mark.slow)]
)
def test_a_cached_checkpoint_imports_offline(snapshot, name, sharded):
    expected = kseq.import_model(folder := snapshot()).get_weights()
    store_as(folder, name, sharded)
    np.testing.assert_equal(kseq.import_model("org/t5").get_weights(), expected)


def test_a_revision_is_pinned_by_its_tag_or_its_commit(snapshot, tmp_path, monkeypatch, capsys):
    snapshot(eos_token_id=1)
    snapshot(OLDER, "v1", eos_token_id=2)
    assert kseq.import_model("org/t5").codec.special_ids.end == 1
    assert kseq.import_model("org/t5", revision=OLDER).codec.special_ids.end == 2
    line = f"import org/t5 --revision v1 --out {tmp_path}/m.keras"
    assert run_command(line, monkeypatch, capsys)[0] == 0
    assert kseq.load_model(tmp_path / "m.keras").codec.special_ids.end == 2


def test_every_file_is_fetched_at_the_pinned_revision(snapshot, monkeypatch):
    folder, revisions = snapshot(), set()

    def download(name, file, revision):
        revisions.add(revision)
        if not (folder / file).exists():
            raise errors.LocalEntryNotFoundError(file)
        return folder / file

    # The hub is out of reach, but the cache remembers which files it does not have.
    (absent := folder.parent.parent / ".no_exist" / MAIN).mkdir(parents=True)
    for name in ("tokenizer.json", "added_tokens.json"):
        (absent / name).touch()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    kseq.import_model("org/t5", revision=MAIN)
    assert revisions == {MAIN}


def test_what_the_cache_lacks_is_named(snapshot):
    store_as(folder := snapshot(), "model.safetensors", sharded=True)
    (folder / "d-model.safetensors").unlink()
    for name, revision, message in [
        ("org/t5", None, "has no d-model.safetensors"),
        ("org/t5", "v2", "revision v2 is not in the hub's cache"),
        ("org/other", None, "revision main is not in the hub's cache"),
        ("./no/such/folder", None, "is not a folder"),
        (folder, "v1", "is a folder, which has no revisions"),
    ]:
        with pytest.raises(ValueError, match=message):
            kseq.import_model(name, revision=revision)


@pytest.mark.slow
def test_a_damaged_bin_is_refused(snapshot):
    store_as(folder := snapshot(), "pytorch_model.bin", sharded=False)
    whole = (folder / "pytorch_model.bin").read_bytes()
    for content in (b"", b"hello", b"version https://git-lfs", whole[:5000], whole[:-30]):
        (folder / "pytorch_model.bin").write_bytes(content)
        with pytest.raises(ValueError, match="cut short or damaged"):
            kseq.import_model("org/t5")


def test_a_whisper_with_an_output_table_of_its_own_is_refused(tmp_path):
    config = {"model_type": "whisper", "tie_word_embeddings": False}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="output table of its own"):
        kseq.import_model(tmp_path)
