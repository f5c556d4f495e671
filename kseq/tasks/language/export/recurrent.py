"""The `step` signature that a `LanguageModel`'s file has beside `generate`, and its check."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.export.generation import TOLERANCES
from kseq.export.plan import Agreement, ExportPlan, Signature
from kseq.layers.types import Tensor
from kseq.tasks.language.model import LanguageModel
from kseq.tasks.seq2seq import export as seq2seq_export
from kseq.text.protocol import Status

_CHECKED_TOKENS = 512


def export_plan(model: LanguageModel, **options: Any) -> ExportPlan:
    """Returns the plan of a `Seq2Seq` file with these `options`, and with the signature `step`."""
    plan = seq2seq_export.export_plan(model, **options)

    def step(token: Tensor, state: Tensor) -> dict[str, Tensor]:
        clipped = ops.clip(token, 0, model.tokenizer.vocabulary_size - 1)
        scores, state = model.advance_ids((clipped[:, None], state))
        status = Status.BAD_VALUE * ops.cast(ops.not_equal(clipped, token), "int32")
        return {"scores": scores[:, 0], "next_state": state, "status": status}

    def compare(file: Any, prompts: Sequence[list[int]], quantize: str, probed: bool) -> Agreement:
        agreement, tokens = plan.compare(file, prompts, quantize, probed), np.concatenate(prompts)
        chunks = (side.advance_in_chunks(tokens[:_CHECKED_TOKENS], None) for side in (file, model))
        actual, expected = (np.concatenate([scores for scores, _ in side]) for side in chunks)
        error = float((np.exp(expected) * abs(actual - expected)).sum(axis=1).mean())
        step_error = {"step score error": (error, TOLERANCES[quantize].token_error)}
        return replace(agreement, errors=agreement.errors | step_error)

    inputs = {
        "token": keras.InputSpec("int32", (1,)),
        "state": keras.InputSpec("float32", (1, model.state_size)),
    }
    signatures = {**plan.signatures, "step": Signature(step, inputs)}
    manifest = {**plan.manifest, "state_size": model.state_size}
    return replace(plan, task="lm", signatures=signatures, manifest=manifest, compare=compare)
