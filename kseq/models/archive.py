"""The members of a `.keras` file, and the checks that they are whole and belong together."""

import io
import json
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import h5py

from kseq.data.files import PathLike
from kseq.layers.types import Config

_CONFIG, _METADATA, _WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
_CHECKSUMS = "kseq_crc32"


@dataclass(frozen=True)
class Archive:
    """The contents of a `.keras` file, apart from the values of its weights.

    Attributes:
        config: The serialised model.
        weight_paths: The path of each stored array. It is None if the file has kseq's checksums,
            which already prove that the weights belong to the configuration.
    """

    config: Config
    weight_paths: set[str] | None


def damage_error(path: PathLike, cause: str) -> ValueError:
    """Returns the error that refuses a damaged file."""
    return ValueError(
        f"{path} is not a whole .keras file: {cause}. Copy it again, or save the model again."
    )


def record_checksums(path: Path) -> None:
    """Adds the checksums of the file's other members to its metadata.

    A zip file has checksums of its own, but whatever repacks it computes them anew. These also
    reveal a member that was edited, or that comes from another model of the same shape.
    """
    copy = path.with_suffix(".part")
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy, "w") as target:
        members = [member for member in source.infolist() if member.filename != _METADATA]
        checksums = {member.filename: member.CRC for member in members}
        metadata = {**json.loads(source.read(_METADATA)), _CHECKSUMS: checksums}
        target.writestr(_METADATA, json.dumps(metadata))
        for member in members:
            with source.open(member) as reader, target.open(member, "w") as writer:
                shutil.copyfileobj(reader, writer)
    copy.replace(path)


def read_archive(path: PathLike) -> Archive:
    """Reads every member of a `.keras` file, and refuses one that is missing or changed."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if (fault := _find_damage(archive)) is None:
                    return _read_contents(archive)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, json and h5py each have errors of their own.
            raise damage_error(path, "it is cut short, damaged or foreign") from error
    raise damage_error(path, fault)


def _find_damage(archive: zipfile.ZipFile) -> str | None:
    """Returns a phrase that says which member is missing or changed, or None if none is."""
    if name := archive.testzip():
        return f"its {name} is damaged"
    checksums = {member.filename: member.CRC for member in archive.infolist()}
    for name in (_METADATA, _CONFIG, _WEIGHTS):
        if name not in checksums:
            return f"it lacks {name}"
    for name, checksum in _recorded_checksums(archive).items():
        if checksums.get(name) != checksum:
            return f"its {name} was changed after it was saved"
    return None


def _recorded_checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    """Returns the checksums that `record_checksums` stored, by member, if there are any."""
    return dict(json.loads(archive.read(_METADATA)).get(_CHECKSUMS, {}))


def _read_contents(archive: zipfile.ZipFile) -> Archive:
    """Reads the configuration and, for a file without kseq's checksums, the weights' paths."""
    config = json.loads(archive.read(_CONFIG))
    config["config"] = {**config["config"]}  # This fails unless both are JSON objects.
    if _recorded_checksums(archive):
        return Archive(config, None)
    with h5py.File(io.BytesIO(archive.read(_WEIGHTS))) as weights:
        paths: list[str] = []
        weights.visit(paths.append)
        return Archive(config, {path for path in paths if isinstance(weights[path], h5py.Dataset)})
