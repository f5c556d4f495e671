"""The steps of an export: convert the model, rewrite and check the file, and put it in place."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import keras

from kseq import registry
from kseq._keras_internals import all_layers
from kseq.data.files import PathLike, atomic_write, check_writable
from kseq.export.accelerator import accelerator_plan
from kseq.export.caching import keep_stores
from kseq.export.centering import center_features
from kseq.export.checking import thinned, write_and_check
from kseq.export.convert import as_on_a_cpu, convert
from kseq.export.drafting import draft_scores
from kseq.export.flatbuffer import Flatbuffer
from kseq.export.fusion import fold_scales, simplify_shapes
from kseq.export.int4 import record_moments, to_int4
from kseq.export.micro import to_micro
from kseq.export.mixing import HADAMARD
from kseq.export.plan import CheckSet, ExportPlan
from kseq.export.report import MIN_CALIBRATION_INPUTS, ExportError, Report
from kseq.export.rewrites import (
    fill_zeros_at_run_time,
    separate_outputs,
    to_float16,
    to_int8,
)
from kseq.layers import MixtureOfExperts
from kseq.models.base import TaskModel
from kseq.training.precision import computing_in
from kseq.training.replicas import undistributed

QUANTIZATIONS = ("none", "float16", "int8", "int4")
TARGETS = ("cpu", "accelerator", "micro")


def to_tflite(
    model: keras.Model,
    path: PathLike,
    quantize: str | None = "int8",
    check: Any = None,
    target: str = "cpu",
    **options: Any,
) -> Report:
    """Writes `model`, with its pre- and post-processing, as one file of builtin operators.

    The file is run in LiteRT and compared with the model before it replaces `path`.

    Args:
        model: A kseq model, a subclass of one, or a plain Keras model.
        path: The file to write. Its name ends in `.tflite`.
        quantize: How weight matrices are stored: "int8", "int4", "float16", or "none" for
            float32.
        check: Inputs as `predict` takes them; at most 200, evenly spread, are used. They are
            checked in addition to the random probes that every export runs, and are not stored.
            For int4, every other one of 40 or more guides the rounding, and is not checked.
        target: What will run the file: "cpu", "accelerator" for a GPU or NPU beside the CPU, or
            "micro" for a microcontroller.
        **options: The arguments of the task's `export_plan`. `Seq2Seq` and `LanguageModel` take
            `search`, `constraints` and `prefixes`. Recognisers take `search`, `Replier` takes
            `num_results`, and `Forecaster` takes `step`. A plain model takes `max_source_length`,
            the maximum number of steps in its inputs.

    Returns:
        A `Report` with the file's size and its agreement with the model.

    Raises:
        ExportError: If conversion fails or the file disagrees. `path` is then unchanged.
    """
    quantize = quantize or "none"
    if quantize not in QUANTIZATIONS:
        raise ValueError(f"quantize is one of {', '.join(QUANTIZATIONS)}; got {quantize!r}.")
    if target not in TARGETS:
        raise ValueError(f"target is one of {', '.join(TARGETS)}; got {target!r}.")
    if not isinstance(model, keras.Model):
        raise ValueError(f"to_tflite takes a kseq model or a keras.Model, not {type(model)}.")
    if keras.backend.backend() != "tensorflow":
        raise ExportError("Export needs KERAS_BACKEND=tensorflow. Save the model; load it there.")
    check_writable(path, ".tflite")
    if isinstance(model, TaskModel):
        model.ensure_built()
    if target == "micro":
        return to_micro(model, Path(path), quantize, check, **options)
    if not isinstance(model, TaskModel):
        options["check"] = check  # It shows the inputs of a subclass of `keras.Model`.
    with as_on_a_cpu(model):
        plan = (accelerator_plan if target == "accelerator" else plan_for)(model, **options)
        if columns := getattr(model, "table_columns", None):
            plan = replace(plan, manifest={**plan.manifest, "table_columns": columns})
        # A rounded gate would send some tokens to other experts.
        gates = [x.gate.numpy() for x in all_layers(model) if isinstance(x, MixtureOfExperts)]
        plan = replace(plan, exact=[*plan.exact, *gates])
        inputs = [] if check is None else plan.prepare(check)
        calibration: Sequence[Any] = []
        if quantize == "int4" and len(inputs) >= 2 * MIN_CALIBRATION_INPUTS:
            # The rounding fits its own inputs best, so a check on those would flatter the file.
            inputs, calibration = inputs[::2], inputs[1::2]
        return _write(model, plan, Path(path), quantize, thinned(inputs), thinned(calibration))


def plan_for(model: keras.Model, **options: Any) -> ExportPlan:
    """Returns the export plan that the task of `model` makes for it."""
    return cast(
        ExportPlan, registry.find(registry.task_name(model), "export.export_plan")(model, **options)
    )


def _write(
    model: keras.Model,
    plan: ExportPlan,
    path: Path,
    quantize: str,
    inputs: CheckSet,
    calibration: CheckSet,
) -> Report:
    """Converts and quantises the model, and writes the file to `path` if it passes its checks."""
    probes = CheckSet(plan.probes())
    if quantize == "int4" and not (calibration or probes):
        raise ExportError(
            f"For int4, this model needs {2 * MIN_CALIBRATION_INPUTS} or more check inputs, as it "
            "has no finite answer to random ones. Give more, or use int8."
        )
    with computing_in(model, "float32"), ThreadPoolExecutor(1) as background:

        def start_on_probes() -> None:
            if plan.expect:  # If it fails, `compare` runs it again, and reports the error.
                background.submit(probes.expected, plan.expect)

        with undistributed():
            graph = Flatbuffer(convert(model, plan.signatures, start_on_probes))
        graph.refuse_foreign_operators()
        simplify_shapes(graph)
        fill_zeros_at_run_time(graph)
        separate_outputs(graph)
        keep_stores(graph, plan.signatures)
        with atomic_write(path) as scratch:
            if quantize != "none":
                # The limits for rounded weights would hide a small fault in the graph, so the
                # float32 file is checked first.
                write_and_check(graph, plan, scratch, "none", inputs, probes)
            layer = plan.output_layer
            if layer and layer.is_drafted and quantize == "int8":
                draft_scores(graph, layer)
            if layer and not layer.is_drafted and quantize != "none":
                center_features(graph, layer)
            if quantize == "int4":
                moments = record_moments(scratch, model, plan, calibration or probes)
                if not to_int4(graph, model.get_weights(), moments, plan.mixes_columns):
                    quantize, calibration = "int8", CheckSet([])  # So its limits hold.
            if quantize == "float16":
                to_float16(graph, model.get_weights(), plan.exact)
            elif quantize != "none":  # What does not suit int4 is stored in int8.
                to_int8(graph, model.get_weights(), [*plan.exact, HADAMARD], layer)
            fold_scales(graph)
            background.shutdown()  # The report has the time of this check, so it runs alone.
            report = write_and_check(graph, plan, scratch, quantize, inputs, probes)
    return replace(report, path=path, calibration_inputs=len(calibration))
