"""The signatures `tokenize` and `detokenize`, which any export plan can add, and their checks."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.token_facts import describe_tokens
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.export.plan import Agreement, ExportPlan, Signature
from kseq.export.token_graph import TokenizerGraph
from kseq.layers.types import Tensor
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.text.protocol import BYTES_PER_TOKEN, NORMALIZATION, Status
from kseq.text.rewriting import ids_to_bytes
from kseq.text.unicode import END, SPACE, append_end, is_non_space, is_utf8, strip_to_mask
from kseq.text.vectors import last_index

_UNUSUAL_TEXTS = (" A  dog\N{NO-BREAK SPACE}(runs).\n", "Straße ﬁ ½ 猫 कुत्ता 🐕", "")
NUM_TEXT_PROBES = 24

_Outputs = dict[str, Tensor]
_Check = Callable[[ExportedModel], Iterator[bool]]


def add_detokenize(
    plan: ExportPlan, tokenizer: Tokenizer | BytePairTokenizer | None, limit: int, size: int
) -> ExportPlan:
    """Returns `plan` with a checked signature `detokenize`, from token ids to UTF-8 bytes.

    Args:
        plan: The plan to extend.
        tokenizer: The target's tokenizer. For None, nothing is added.
        limit: The maximum number of ids.
        size: The size of the model's vocabulary. Ids beyond the tokenizer's give no text.
    """
    if tokenizer is None:
        return plan
    spellings = tokenizer.spellings()
    spellings += [b""] * (size - len(spellings))
    prefix = tokenizer.line_prefix if type(tokenizer) is Tokenizer else None

    def check(model: ExportedModel) -> Iterator[bool]:
        for ids in _random_ids(tokenizer, limit):
            outputs = _run(model.file, "detokenize", "tokens", ids, limit)
            text = tokenizer.decode(ids)
            decoded = bytes(outputs["bytes"][: outputs["length"]].tolist()).decode(errors="replace")
            yield decoded == (text.strip() if prefix is None else text)

    signature = Signature(partial(_detokenize, spellings, prefix), _input_specs("tokens", limit))
    return _add_signature(plan, "detokenize", signature, check)


def add_tokenize(
    plan: ExportPlan,
    graph: TokenizerGraph,
    limit: int,
    texts: Sequence[str],
    expected: Callable[[str], Any],
    tokenizer: Tokenizer | None = None,
) -> ExportPlan:
    """Returns `plan` with a checked signature `tokenize`, from UTF-8 bytes to the model's input.

    Args:
        plan: The plan to extend.
        graph: The tokenizer as a function of tensors.
        limit: The maximum number of tokens.
        texts: Texts to check the signature on, in addition to a few unusual ones.
        expected: Returns the Python tokenizer's ids for a text, or None if the text is too long.
        tokenizer: The tokenizer, if `graph` gives `tokens`. The signature then describes them too.
    """
    size = BYTES_PER_TOKEN * limit

    def check(model: ExportedModel) -> Iterator[bool]:
        for text in map(partial(unicodedata.normalize, NORMALIZATION), (*texts, *_UNUSUAL_TEXTS)):
            if len(text.encode()) <= size:
                outputs, ids = (
                    _run(model.file, "tokenize", "bytes", text.encode(), size),
                    expected(text),
                )
                steps = outputs["words" if "words" in outputs else "tokens"][: outputs["length"]]
                is_refused = outputs["status"] == Status.TOO_LONG
                yield is_refused if ids is None else np.array_equal(steps, ids)

    plan = replace(plan, manifest={**plan.manifest, "normalization": NORMALIZATION})
    signature = Signature(partial(_tokenize, graph, tokenizer, limit), _input_specs("bytes", size))
    return _add_signature(plan, "tokenize", signature, check)


def _tokenize(
    graph: TokenizerGraph, tokenizer: Tokenizer | None, limit: int, bytes: Tensor, length: Tensor
) -> _Outputs:
    """Computes the signature `tokenize`: checks a host's bytes, and runs `graph` on them."""
    text, status = _strip_padding(bytes, length)
    status = ops.where(ops.equal(status, 0) & ~is_utf8(append_end(text)), Status.BAD_TEXT, status)
    steps, count = graph(append_end(text[: ops.where(status > 0, 0, length[0])]))
    status = ops.maximum(status, steps.pop("status", 0))
    status = ops.where(count > limit, Status.TOO_LONG, status)
    count, facts = ops.where(status > 0, 0, count), {}
    if tokenizer:
        facts = describe_tokens(tokenizer, steps["tokens"], count)
        steps["widths"] = facts.pop("widths")
    numbers = {name: number[None] for name, number in facts.items()}
    return _padded_outputs(steps, count, limit, status) | numbers


def _detokenize(
    spellings: Sequence[bytes], prefix: str | None, tokens: Tensor, length: Tensor
) -> _Outputs:
    """Computes the signature `detokenize`: checks a host's ids, and joins their spellings.

    If `prefix` is None, white space is stripped from both ends of the text. Otherwise it is what
    the tokenizer puts before a text, and is removed from the start.
    """
    ids, status = _strip_padding(tokens, length)
    real = ops.arange(tokens.shape[1]) < length[:, None]
    unknown = ops.any(real & ((tokens < 0) | (tokens >= len(spellings))))
    status = ops.where(ops.equal(status, 0) & unknown, Status.BAD_VALUE, status)
    ids = ids[: ops.where(status > 0, 0, length[0])]
    text = ids_to_bytes([*spellings, bytes([END])], append_end(ids, len(spellings)))
    if prefix is None:
        text = strip_to_mask(text, is_non_space(text))
    elif prefix:
        text = text[ops.cast(ops.equal(text[0], SPACE), "int32") :]
    max_bytes = tokens.shape[1] * max(map(len, spellings))
    return _padded_outputs({"bytes": text}, last_index(text), max_bytes, status)


def _input_specs(name: str, size: int) -> dict[str, keras.InputSpec]:
    """Returns the specs of an int32 buffer called `name` and of its `length`."""
    return {name: keras.InputSpec("int32", (1, size)), "length": keras.InputSpec("int32", (1,))}


def _strip_padding(buffer: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the first `length` values of a buffer and a status; none if `length` is invalid."""
    fits = (length[0] >= 0) & (length[0] <= buffer.shape[1])
    return buffer[0, : ops.where(fits, length[0], 0)], ops.where(fits, 0, Status.BAD_LENGTH)


def _padded_outputs(rows: _Outputs, count: Tensor, size: int, status: Tensor) -> _Outputs:
    """Returns the first `count` of each row, zero-padded to `size`, with the length and status."""
    padded = {}
    for name, values in rows.items():
        # The zeros are made at run time, or the file would store them.
        zeros = ops.zeros((size + 1 - count, *values.shape[1:]), "int32")
        joined = ops.concatenate([values[:count], zeros])
        padded[name] = ops.reshape(joined[:size], (1, size, *values.shape[1:]))
    return {**padded, "length": count[None], "status": status[None]}


def add_check(plan: ExportPlan, name: str, check: _Check) -> ExportPlan:
    """Returns `plan` with one more check of the file. The export fails if it yields any False."""

    def compare(model: ExportedModel, inputs: Any, quantize: str, probed: bool) -> Agreement:
        agreement = plan.compare(model, inputs, quantize, probed)
        if not probed:  # The check has inputs of its own, so once is enough.
            return agreement
        wrong = sum(not same for same in check(model))
        return replace(agreement, errors=agreement.errors | {f"errors of {name}": (wrong, 0)})

    return replace(plan, compare=compare)


def _add_signature(plan: ExportPlan, name: str, signature: Signature, check: _Check) -> ExportPlan:
    """Returns `plan` with one more signature, and its check."""
    return add_check(replace(plan, signatures={**plan.signatures, name: signature}), name, check)


def _run(file: ModelFile, signature: str, name: str, ids: Sequence[int], size: int) -> _Outputs:
    """Runs a text signature with `ids` padded into its input `name`; drops the batch axis."""
    buffer = np.zeros((1, size), "int32")
    buffer[0, : len(ids)] = list(ids)
    outputs = file.run(signature, **{name: buffer, "length": np.array([len(ids)], "int32")})
    return {key: array[0] for key, array in outputs.items()}


def _random_ids(tokenizer: Tokenizer | BytePairTokenizer, limit: int) -> list[list[int]]:
    """Returns random rows of ids for whole characters, as decoders differ on broken ones."""
    spellings, random = tokenizer.spellings(), np.random.default_rng(0)
    whole = [i for i, text in enumerate(spellings) if text.decode(errors="ignore").encode() == text]
    return [random.choice(whole, min(limit, 1 + n % 8)).tolist() for n in range(NUM_TEXT_PROBES)]


def probe_texts(tokenizer: Tokenizer) -> list[str]:
    """Returns short random texts made of the tokenizer's pieces."""
    return list(map(tokenizer.decode, _random_ids(tokenizer, NUM_TEXT_PROBES)))
