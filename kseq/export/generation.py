"""The parts of an export plan that all models with a search share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.data.inputs import as_items
from kseq.export.plan import Agreement, ExportPlan, Signature, time_each
from kseq.layers.types import Tensor
from kseq.models.array_to_sequence import ArrayToSequence
from kseq.search import Search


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


def search_manifest(search: Any) -> dict[str, Any]:
    if not getattr(search, "exports", True):
        raise ValueError(
            f"A file cannot hold {type(search).__name__} search. Export greedy or beam search."
        )
    return {"name": type(search).__name__, **search.get_config()}


def to_static_outputs(
    found: dict[str, Tensor], status: Tensor, memory_length: int
) -> dict[str, Tensor]:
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

    def run_file(place: int) -> Any:
        own = {"prefixes": [prefixes[place]]} if prefixes else {}
        return best(file.generate, [encoded[place]], **own)[0]

    found, milliseconds = time_each(run_file, range(len(encoded)))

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
        milliseconds=milliseconds,
    )


ARRAY_PROBES = 12


def array_to_sequence_plan(
    model: ArrayToSequence,
    search: Search,
    signature: Signature,
    probes: Callable[[], Sequence[Any]],
) -> ExportPlan:
    def prepare(inputs: Any) -> list[Any]:
        items = enumerate(as_items(inputs, "check"), 1)
        if not (real := [item for line, item in items if len(model.codec.encode(item, line))]):
            raise ValueError("Every check input is blank, so nothing would be checked.")
        return real

    return ExportPlan(
        task=model.task,
        signatures={"generate": signature},
        manifest={"codec": model.codec.get_config(), "search": search_manifest(search)},
        prepare=prepare,
        probes=probes,
        compare=partial(compare_outputs, model, {"search": search}, False),
    )
