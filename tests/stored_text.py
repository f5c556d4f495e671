"""Find text in a model's files, however they store it. None of kseq's own readers is used."""

import base64
import io
import itertools
import re
import zipfile

import numpy as np
from ai_edge_litert import schema_py_generated as schema

_INTEGERS = {
    schema.TensorType.UINT8: "uint8",
    schema.TensorType.INT16: "int16",
    schema.TensorType.INT32: "int32",
}
_FRAGMENT = 6  # Shorter ones would turn up in the weights by chance.


def found_in(views, secrets):
    """The secrets of which any of the byte strings has a fragment, in any letter case."""
    text = b"\n".join(views).lower()
    return {
        secret
        for secret in secrets
        for start in range(len(secret) - _FRAGMENT + 1)
        if secret[start : start + _FRAGMENT].lower().encode() in text
    }


def decoded(content):
    """Yields a file's bytes, and all that they unpack to."""
    yield content
    yield content.replace(b"\0", b"")  # UTF-16, UTF-32, and bytes that are stored as integers.
    yield re.sub(rb"\\u([0-9a-f]{4})", _unescaped, content)
    for run in re.findall(rb"[A-Za-z0-9+/]{64,}", content):
        yield base64.b64decode(run[: len(run) // 4 * 4])
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from decoded(archive.read(name))
    if content[4:8] == b"TFL3":
        yield from in_tries(content)


def _unescaped(match):
    return chr(int(match[1], 16)).encode(errors="ignore")


def in_tries(content):
    """Yields the paths of every two constants of a `.tflite` file that could be a double array."""
    model, arrays = schema.ModelT.InitFromPackedBuf(content, 0), {}
    for tensor in (tensor for subgraph in model.subgraphs for tensor in subgraph.tensors or ()):
        data = model.buffers[tensor.buffer].data
        if data is not None and tensor.type in _INTEGERS:
            arrays[bytes(data)] = np.frombuffer(data, _INTEGERS[tensor.type])
    for bases, labels in itertools.permutations(arrays.values(), 2):
        if len(bases) == len(labels) >= 256 and labels.dtype == "uint8":
            yield from _paths(bases.tolist(), labels.tolist())


def _paths(bases, labels):
    waiting, seen = [(0, b"")], {0}
    while waiting:
        node, spelt = waiting.pop()
        yield spelt
        for byte in range(255):
            child = bases[node] ^ byte
            if 0 <= child < len(labels) and labels[child] == byte and child not in seen:
                seen.add(child)
                waiting.append((child, spelt + bytes([byte])))
