"""The `generate` signature of a captioner's file."""

import keras
import numpy as np
from keras import ops

from kseq.export.generation import ARRAY_PROBES, array_to_sequence_plan, to_static_outputs
from kseq.export.plan import ExportPlan, Signature, Status
from kseq.export.text import add_detokenize
from kseq.layers.types import Tensor
from kseq.search import Search
from kseq.tasks.caption.model import Captioner


def export_plan(model: Captioner, search: Search | None = None) -> ExportPlan:
    """Returns the plan of a captioner's file, with `search` in place of the model's own."""
    search, side = model.checked_search(search), model.codec.image_size

    def generate(pixels: Tensor) -> dict[str, Tensor]:
        known = (pixels >= 0) & (pixels <= 255)  # NaN is neither.
        status = ops.reshape(Status.BAD_VALUE * ops.cast(ops.any(~known), "int32"), (1,))
        found = model.search_arrays(search, ops.where(known, pixels, 0.0))
        return to_static_outputs(
            found, status, found["attention"].shape[-1] if "attention" in found else 0
        )

    def probes() -> list[np.ndarray]:
        """Patches of colour, from coarse to fine."""
        random = np.random.default_rng(0)
        return [
            random.integers(256, size=(n, n, 3), dtype="uint8") for n in range(2, 2 + ARRAY_PROBES)
        ]

    inputs = {"pixels": keras.InputSpec("float32", (1, side, side, 3))}
    plan, codec = (
        array_to_sequence_plan(model, search, Signature(generate, inputs), probes),
        model.codec,
    )
    steps = search.length_limit(codec.max_target_length) + 1
    return add_detokenize(plan, codec.tokenizer, steps, codec.vocabulary_size)
