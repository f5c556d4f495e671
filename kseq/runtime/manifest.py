"""The manifest and the checksum of an exported file. `export/FORMAT.md` defines both."""

import hashlib
import json
import struct
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from kseq.data.files import PathLike

FORMAT = 2
"""The newest format that this runtime reads."""

METADATA_NAME = b"kseq"
_DIGEST_SIZE = 32


def with_checksum(*parts: bytes | bytearray | memoryview) -> bytes:
    """Returns the whole file: the bytes of `parts`, then their digest, which LiteRT ignores."""
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return b"".join([*parts, checksum.digest()])


def read_manifest(path: PathLike) -> dict[str, Any]:
    """Returns a `.tflite` file's manifest, after checking the file, as damage could crash LiteRT.

    Raises:
        ValueError: If the file is damaged, is not kseq's, or has a newer format.
    """
    content = Path(path).read_bytes()
    if not schema.Model.ModelBufferHasIdentifier(content, 0):
        raise ValueError(f"{path} is not a .tflite file. Make one with `kseq export`.")
    damaged = ValueError(f"{path} is cut short, damaged or changed. Copy or export it again.")
    try:
        model = schema.Model.GetRootAs(content)
        entries = map(model.Metadata, range(model.MetadataLength()))
        manifests = [
            model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
            for entry in entries
            if entry.Name() == METADATA_NAME
        ]
    except (struct.error, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise damaged from error
    if not manifests:
        raise ValueError(
            f"{path} has no kseq manifest: it is damaged, or was not written by `kseq export`."
        )
    if hashlib.sha256(memoryview(content)[:-_DIGEST_SIZE]).digest() != content[-_DIGEST_SIZE:]:
        raise damaged
    manifest: dict[str, Any] = json.loads(manifests[0])
    if manifest["format"] > FORMAT:
        raise ValueError(
            f"{path} has format {manifest['format']}; this kseq reads up to {FORMAT}. Upgrade kseq."
        )
    return manifest
