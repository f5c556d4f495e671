"""The JSON inside a file that tells a host how to use it. `export/FORMAT.md` defines it."""

import json
import struct
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from kseq.data.files import PathLike

FORMAT = 1
METADATA_NAME = b"kseq"


def read_manifest(path: PathLike) -> dict[str, Any]:
    """The manifest of a `.tflite` file."""
    content = Path(path).read_bytes()
    if not schema.Model.ModelBufferHasIdentifier(content, 0):
        raise ValueError(f"{path} is not a .tflite file. Make one with `kseq export`.")
    try:
        model = schema.Model.GetRootAs(content)
        entries = map(model.Metadata, range(model.MetadataLength()))
        manifests = [
            json.loads(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes())
            for entry in entries
            if entry.Name() == METADATA_NAME
        ]
    except (struct.error, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is cut short or damaged. Copy or export it again.") from error
    if not manifests:
        raise ValueError(f"{path} has no kseq manifest: it was not written by `kseq export`.")
    manifest: dict[str, Any] = manifests[0]
    if manifest["format"] > FORMAT:
        raise ValueError(
            f"{path} has format {manifest['format']}; this kseq reads up to {FORMAT}. Upgrade kseq."
        )
    return manifest
