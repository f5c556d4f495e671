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
from kseq.data.incomplete import allow_incomplete
from kseq.layers.types import Tensor
from kseq.models.decoding import extras
from kseq.models.export_plan import Agreement, ExportPlan, Signature, Status
from kseq.models.text_export import reading_sources, writing
from kseq.search import Constraint, Search
from kseq.search.constraints import banned_texts

if TYPE_CHECKING:
    from kseq.models.generator import Generator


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


def seq2seq_plan(
    model: "Generator", search: Search, constraints: Sequence[Constraint], prefixes: bool
) -> ExportPlan:
    codec = model.codec_under(constraints)
    inputs = source_inputs(codec)
    if prefixes:
        inputs["prefix"] = keras.InputSpec("int32", (1, codec.max_target_length))
        inputs["prefix_length"] = keras.InputSpec("int32", (1,))
    memory_length = model.scorer(ops.zeros(inputs["tokens"].shape, "int32")).source_mask.shape[1]
    shortlist = getattr(model, "shortlist", None)

    def generate(
        tokens: Tensor, length: Tensor, prefix: Tensor = None, prefix_length: Tensor = None
    ) -> dict[str, Tensor]:
        source, status = checked_source(codec, tokens, length)
        if prefixes:
            size = codec.target_vocabulary_size
            prefix, fault = _checked(prefix, prefix_length, 0, size, codec.special_ids.pad)
            status = ops.where(status > 0, status, fault)
        return for_hosts(
            model.search_ids(source, search, *extras(constraints, prefix)), status, memory_length
        )

    plan = ExportPlan(
        task="seq2seq",
        signatures={"generate": Signature(generate, inputs)},
        manifest={
            "codec": codec.get_config(),
            "search": search_manifest(search),
            "shortlist_size": shortlist and len(shortlist),
            "constraints": [type(one).__name__ for one in constraints],
            "banned": banned_texts(constraints),
            "prefixes": prefixes,
            "scores": model.scores_kind,
        },
        prepare=partial(prepare_sources, codec),
        probes=partial(source_probes, codec),
        compare=partial(
            compare_outputs, model, {"search": search, "constraints": constraints}, prefixes
        ),
    )
    steps = search.length_limit(codec.max_target_length) + 1
    plan = writing(plan, codec.target_tokenizer, steps, codec.target_vocabulary_size)
    return reading_sources(plan, codec, model.reads_prompts)


def search_manifest(search: Any) -> dict[str, Any]:
    if not getattr(search, "exports", True):
        raise ValueError(
            f"A file cannot hold {type(search).__name__} search. Export greedy or beam search."
        )
    return {"name": type(search).__name__, **search.get_config()}


def source_inputs(codec: Codec) -> dict[str, keras.InputSpec]:
    return {
        "tokens": keras.InputSpec("int32", (1, codec.max_source_length)),
        "length": keras.InputSpec("int32", (1,)),
    }


def checked_source(codec: Codec, tokens: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """The real part of a host's `source_inputs`, so that time follows it, and a status."""
    tokens, status = _checked(
        tokens, length, 1, codec.source_vocabulary_size, codec.special_ids.pad
    )
    return tokens[:, : ops.clip(length[0], 1, codec.max_source_length)], status


def _checked(
    tokens: Tensor, length: Tensor, shortest: int, size: int, pad_id: int
) -> tuple[Tensor, Tensor]:
    # A host's buffer may hold anything past `length`, and its mistakes must not crash the file.
    real = ops.arange(tokens.shape[1]) < length[:, None]
    known = (tokens >= 0) & (tokens < size) & ops.not_equal(tokens, pad_id)
    status = ops.where(
        (length < shortest) | (length > tokens.shape[1]),
        Status.BAD_LENGTH,
        ops.cast(ops.any(real & ~known, axis=1), "int32") * Status.BAD_VALUE,
    )
    return ops.where(real & known, tokens, pad_id), status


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


def prepare_sources(codec: Codec, sources: Sequence[Item]) -> list[list[int]]:
    lines = codec.encode_sentences(as_items(sources, "check"))
    encoded = [ids for sentences in lines for ids in sentences]
    if not encoded:
        raise ValueError("Every check input is blank, so nothing would be checked.")
    return encoded


def source_probes(codec: Codec) -> list[list[int]]:
    """Random sources, from the shortest to the longest."""
    random = np.random.default_rng(0)
    special = codec.special_ids
    ids = np.setdiff1d(range(codec.source_vocabulary_size), list(vars(special).values()))
    ending = [special.end] if codec.source_tokenizer else []
    lengths = np.geomspace(1, codec.max_source_length, 24).round().astype(int)
    return [random.choice(ids, length - len(ending)).tolist() + ending for length in lengths]


def compare_outputs(
    model: Any,
    options: dict[str, Any],
    prefixed: bool,
    file: Any,
    encoded: Sequence[Any],
    quantize: str,
    probed: bool,
) -> Agreement:
    def best(generate: Any, sources: Sequence[Any], **given: Any) -> list[Any]:
        # A probe's output may well run to the length limit, and is compared as it is.
        return [hypotheses[0] for hypotheses in allow_incomplete(generate, sources, **given)]

    expected = best(model.generate, encoded, **options)
    prefixes = None
    if prefixed:  # The start of another source's output keeps the constraints, and is a surprise.
        prefixes = [expected[place - 1].tokens[: place % 3] for place in range(len(encoded))]
        expected = best(model.generate, encoded, prefixes=prefixes, **options)
    seconds, found = [], []
    for place, ids in enumerate(encoded):
        started = time.perf_counter()
        own = {"prefixes": [prefixes[place]]} if prefixes else {}
        found += best(file.generate, [ids], **own)
        seconds.append(time.perf_counter() - started)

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
