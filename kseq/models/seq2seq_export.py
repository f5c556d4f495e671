"""The `generate` signature of a `Seq2Seq` file, and the check of that file."""

import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.data import Codec
from kseq.data.codec import Item, as_items
from kseq.layers.types import Tensor
from kseq.models.export_plan import Agreement, ExportPlan, Signature
from kseq.search import Search

if TYPE_CHECKING:
    from kseq.models.seq2seq import Seq2Seq

BAD_LENGTH, BAD_TOKEN = 1, 2


class Tolerance(NamedTuple):
    token_error: float  # In nats, the mean over all tokens.
    output_error: float  # The same mean, within the worst output.
    margin: float  # An output is worse than Keras's if it scores lower by more than this share.
    worse: float  # The share of outputs that may be worse.


TOLERANCES = {
    "none": Tolerance(token_error=0.001, output_error=0.002, margin=0.001, worse=0.1),
    "float16": Tolerance(token_error=0.01, output_error=0.03, margin=0.02, worse=0.3),
    "int8": Tolerance(token_error=0.06, output_error=0.3, margin=0.05, worse=0.5),
}
# On nonsense a trained model can be chaotic, and rounding then ruins one output in a few dozen.
# So probes judge a rounded file by its median output.
PROBE_TOLERANCES = {"float16": 0.01, "int8": 0.1}


def seq2seq_plan(model: "Seq2Seq", search: Search) -> ExportPlan:
    codec = model.codec
    inputs = {
        "tokens": keras.InputSpec("int32", (1, codec.max_source_length)),
        "length": keras.InputSpec("int32", (1,)),
    }
    memory, _ = model.encode(ops.zeros((1, codec.max_source_length), "int32"))
    return ExportPlan(
        task="seq2seq",
        signatures={
            "generate": Signature(partial(_generate, model, search, memory.shape[1]), inputs)
        },
        manifest={
            "codec": codec.get_config(),
            "search": {"name": type(search).__name__, **search.get_config()},
            "shortlist_size": None if model.shortlist is None else len(model.shortlist),
        },
        prepare=partial(_prepare, codec),
        probes=partial(_probes, codec),
        compare=partial(_compare, model, search),
    )


def _generate(
    model: "Seq2Seq", search: Search, memory_length: int, tokens: Tensor, length: Tensor
) -> dict[str, Tensor]:
    codec, pad_id = model.codec, model.codec.special_ids.pad
    # A host's buffer may hold anything past `length`, and its mistakes must not crash the file.
    real = ops.arange(codec.max_source_length) < length[:, None]
    known = (tokens >= 0) & (tokens < codec.source_vocabulary_size) & ops.not_equal(tokens, pad_id)
    status = ops.where(
        (length < 1) | (length > codec.max_source_length),
        BAD_LENGTH,
        ops.cast(ops.any(real & ~known, axis=1), "int32") * BAD_TOKEN,
    )
    # Only the real part is encoded, so that time follows the source and not the limit.
    used = ops.clip(length[0], 1, codec.max_source_length)
    found = model.search_ids(ops.where(real & known, tokens, pad_id)[:, :used], search)
    return for_hosts(found, status, memory_length)


def for_hosts(found: dict[str, Tensor], status: Tensor, memory_length: int) -> dict[str, Tensor]:
    """A search's results in static shapes and 32 bits. There are none unless `status` is 0."""
    if "attention" in found:
        whole = ops.zeros((*found["tokens"].shape, memory_length), "float32")
        found["attention"] = ops.slice_update(whole, ops.zeros(4, "int32"), found["attention"])
    ok = ops.cast(ops.equal(status, 0), "int32")
    return {
        **found,
        "count": found["count"] * ok,
        "length": found["length"] * ok[:, None],
        "truncated": ops.cast(found["truncated"], "int32"),
        "status": status,
    }


def _prepare(codec: Codec, sources: Sequence[Item]) -> list[list[int]]:
    lines = codec.encode_sentences(as_items(sources, "check"))
    encoded = [ids for sentences in lines for ids in sentences]
    if not encoded:
        raise ValueError("Every check input is blank, so nothing would be checked.")
    return encoded


def _probes(codec: Codec) -> list[list[int]]:
    """Random sources, from the shortest to the longest."""
    random = np.random.default_rng(0)
    special = codec.special_ids
    ids = np.setdiff1d(range(codec.source_vocabulary_size), list(vars(special).values()))
    ending = [special.end] if codec.source_tokenizer else []
    lengths = np.geomspace(1, codec.max_source_length, 24).round().astype(int)
    return [random.choice(ids, length - len(ending)).tolist() + ending for length in lengths]


def _compare(
    model: "Seq2Seq",
    search: Search,
    file: Any,
    encoded: Sequence[list[int]],
    quantize: str,
    probed: bool,
) -> Agreement:
    seconds, found = [], []
    for ids in encoded:
        started = time.perf_counter()
        found.append(file.generate([ids])[0][0])
        seconds.append(time.perf_counter() - started)
    expected = [hypotheses[0] for hypotheses in model.generate(encoded, search=search)]

    # Rounding may tip a search to another output that is as good. So the file's scores are
    # compared with Keras's for the file's own tokens, and the searches by what they reach.
    rescored = model.token_scores(encoded, [one.tokens for one in found])
    gaps = [abs(one.token_scores - scores) for one, scores in zip(found, rescored, strict=True)]
    both = list(zip(found, expected, strict=True))
    if probed and quantize in PROBE_TOLERANCES:
        median = float(np.median([gap.mean() for gap in gaps]))
        errors = {"median output error": (median, PROBE_TOLERANCES[quantize])}
    else:
        limits = TOLERANCES[quantize]
        worse = sum(
            theirs.score - ours.score > limits.margin * max(1, abs(theirs.score))
            for ours, theirs in both
        )
        errors = {
            "token score error": (float(np.concatenate(gaps).mean()), limits.token_error),
            "worst output error": (
                float(np.max([gap.mean() for gap in gaps])),
                limits.output_error,
            ),
            # Of at least ten, or one near tie among a few inputs would refuse a sound file.
            "share of worse outputs": (worse / max(10, len(both)), limits.worse),
        }
    return Agreement(
        inputs=len(encoded),
        identical=sum(ours.tokens == theirs.tokens for ours, theirs in both),
        errors=errors,
        milliseconds=1000 * float(np.median(seconds)),
    )
