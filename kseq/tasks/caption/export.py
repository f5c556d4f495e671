"""The `generate` signature of a captioner's file."""

import keras
import numpy as np
from keras import ops

from kseq.export.generation import NUM_ARRAY_PROBES, array_to_sequence_plan, to_static_outputs
from kseq.export.plan import ExportPlan, Signature
from kseq.export.text import add_detokenize
from kseq.layers.types import Tensor
from kseq.search import Search
from kseq.tasks.caption.model import Captioner
from kseq.text.protocol import Status


def export_plan(model: Captioner, search: Search | None = None) -> ExportPlan:
    """Returns the plan of a captioner's file, with `search` in place of the model's own."""
    search, codec = model.resolve_search(search), model.codec

    def generate(pixels: Tensor) -> dict[str, Tensor]:
        in_range = (pixels >= 0) & (pixels <= 255)  # False for NaN.
        status = ops.reshape(Status.BAD_VALUE * ops.cast(ops.any(~in_range), "int32"), (1,))
        outputs = model.search_batch(search, ops.where(in_range, pixels, 0.0))
        regions = outputs["attention"].shape[-1] if "attention" in outputs else 0
        return to_static_outputs(outputs, status, regions)

    inputs = {"pixels": keras.InputSpec("float32", (1, codec.image_size, codec.image_size, 3))}
    plan = array_to_sequence_plan(model, search, Signature(generate, inputs), _probe_images)
    steps = search.length_limit(codec.max_target_length) + 1
    return add_detokenize(plan, codec.tokenizer, steps, codec.vocabulary_size)


def _probe_images() -> list[np.ndarray]:
    """Returns images of random colour patches, from coarse to fine, to check an export on."""
    random, sides = np.random.default_rng(0), range(2, 2 + NUM_ARRAY_PROBES)
    return [random.integers(256, size=(side, side, 3), dtype="uint8") for side in sides]
