"""The signatures `tokenize` and `detokenize`, which any plan can take on, and their check."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final

import keras
import numpy as np
from keras import ops

from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.export.plan import Agreement, ExportPlan, Signature, Status
from kseq.export.token_graph import TextGraph
from kseq.layers.text.rewriting import ids_to_bytes
from kseq.layers.text.unicode import END, SPACE, append_end, is_non_space, is_utf8, strip_to_mask
from kseq.layers.text.vectors import gather_clamped, last_index
from kseq.layers.types import Tensor

BYTES_A_TOKEN = 16
"""The room in `tokenize`. A word of Hindi takes about that, and a subword of English four."""

NORMALIZATION: Final = "NFC"
_ODD_TEXTS = (" A  dog\N{NO-BREAK SPACE}(runs).\n", "Straße ﬁ ½ 猫 कुत्ता 🐕", "")
TEXT_PROBES = 24


def add_detokenize(
    plan: ExportPlan, tokenizer: Tokenizer | BytePairTokenizer | None, limit: int, size: int
) -> ExportPlan:
    """With `detokenize`, for `limit` ids that are below `size`."""
    if isinstance(tokenizer, JsonTokenizer | None):
        return plan
    spellings = tokenizer.spellings()
    spellings += [b""] * (size - len(spellings))
    opening = tokenizer.opening if type(tokenizer) is Tokenizer else None

    def agrees(file: Any) -> Iterator[bool]:
        for ids in _ids(tokenizer, limit):
            found = _run(file, "detokenize", "tokens", ids, limit)
            text = tokenizer.decode(ids)
            spelt = bytes(found["bytes"][: found["length"]].tolist()).decode(errors="replace")
            yield spelt == (text.strip() if opening is None else text)

    signature = Signature(partial(_detokenize, spellings, opening), _inputs("tokens", limit))
    return _with(plan, "detokenize", signature, agrees)


def add_tokenize(
    plan: ExportPlan,
    graph: TextGraph,
    limit: int,
    texts: Sequence[str],
    expected: Callable[[str], Any],
) -> ExportPlan:
    room = BYTES_A_TOKEN * limit

    def agrees(file: Any) -> Iterator[bool]:
        for text in (unicodedata.normalize(NORMALIZATION, one) for one in (*texts, *_ODD_TEXTS)):
            if len(text.encode()) <= room:
                found, ids = _run(file, "tokenize", "bytes", text.encode(), room), expected(text)
                steps = found["words" if "words" in found else "tokens"][: found["length"]]
                yield (
                    found["status"] == Status.TOO_LONG
                    if ids is None
                    else np.array_equal(steps, ids)
                )

    plan = replace(plan, manifest={**plan.manifest, "normalization": NORMALIZATION})
    signature = Signature(partial(_tokenize, graph, limit), _inputs("bytes", room))
    return _with(plan, "tokenize", signature, agrees)


def _tokenize(graph: TextGraph, limit: int, bytes: Tensor, length: Tensor) -> dict[str, Tensor]:
    text, status = _real_part(bytes, length)
    status = ops.where(ops.equal(status, 0) & ~is_utf8(append_end(text)), Status.BAD_TEXT, status)
    steps, count = graph(append_end(text[: ops.where(status > 0, 0, length[0])]))
    status = ops.maximum(status, steps.pop("status", 0))
    status = ops.where(count > limit, Status.TOO_LONG, status)
    return _outputs(steps, ops.where(status > 0, 0, count), limit, status)


def _detokenize(
    spellings: Sequence[bytes], opening: str | None, tokens: Tensor, length: Tensor
) -> dict[str, Tensor]:
    """`opening` is dropped from the start; if it is None, all white space from both ends."""
    ids, status = _real_part(tokens, length)
    real = ops.arange(tokens.shape[1]) < length[:, None]
    unknown = ops.any(real & ((tokens < 0) | (tokens >= len(spellings))))
    status = ops.where(ops.equal(status, 0) & unknown, Status.BAD_VALUE, status)
    ids = ids[: ops.where(status > 0, 0, length[0])]
    text = ids_to_bytes([*spellings, bytes([END])], append_end(ids, len(spellings)))
    if opening is None:
        text = strip_to_mask(text, is_non_space(text))
    elif opening:
        text = text[ops.cast(ops.equal(text[0], SPACE), "int32") :]
    room = tokens.shape[1] * max(map(len, spellings))
    return _outputs({"bytes": text}, last_index(text), room, status)


def _inputs(name: str, size: int) -> dict[str, keras.InputSpec]:
    return {name: keras.InputSpec("int32", (1, size)), "length": keras.InputSpec("int32", (1,))}


def _real_part(buffer: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    fits = (length[0] >= 0) & (length[0] <= buffer.shape[1])
    return buffer[0, : ops.where(fits, length[0], 0)], ops.where(fits, 0, Status.BAD_LENGTH)


def _outputs(
    rows: dict[str, Tensor], count: Tensor, size: int, status: Tensor
) -> dict[str, Tensor]:
    """The first `count` of each of `rows`, and zeros up to a static `size`."""
    slots, padded = ops.arange(size, dtype="int32"), {}
    for name, values in rows.items():
        real = ops.reshape(slots < count, (size, *[1] * (len(values.shape) - 1)))
        padded[name] = ops.where(real, gather_clamped(values, slots), 0)[None]
    return {**padded, "length": count[None], "status": status[None]}


def _with(
    plan: ExportPlan, name: str, signature: Signature, agrees: Callable[[Any], Iterator[bool]]
) -> ExportPlan:
    def compare(model: Any, *given: Any) -> Agreement:
        agreement = plan.compare(model, *given)
        wrong = sum(not same for same in agrees(model.file))
        return replace(agreement, errors=agreement.errors | {f"errors of {name}": (wrong, 0)})

    return replace(plan, signatures={**plan.signatures, name: signature}, compare=compare)


def _run(file: Any, signature: str, name: str, values: Sequence[int], size: int) -> dict[str, Any]:
    buffer = np.zeros((1, size), "int32")
    buffer[0, : len(values)] = list(values)
    found = file.run(signature, **{name: buffer, "length": np.array([len(values)], "int32")})
    return {key: array[0] for key, array in found.items()}


def _ids(tokenizer: Tokenizer | BytePairTokenizer, limit: int) -> list[list[int]]:
    """Random ids of whole characters. Decoders differ in how they mark broken ones."""
    spellings, random = tokenizer.spellings(), np.random.default_rng(0)
    whole = [n for n, one in enumerate(spellings) if one.decode(errors="ignore").encode() == one]
    return [random.choice(whole, min(limit, 1 + n % 8)).tolist() for n in range(TEXT_PROBES)]


def probe_texts(tokenizer: Tokenizer) -> list[str]:
    return list(map(tokenizer.decode, _ids(tokenizer, TEXT_PROBES)))
