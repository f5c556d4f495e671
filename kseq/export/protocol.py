"""Steps as signatures, and the manifest's `protocol`, by which any host runs a file's whole job."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import keras
from keras import ops

from kseq.export.plan import ExportPlan, Signature
from kseq.export.text import add_check
from kseq.layers.types import Tensor
from kseq.runtime.model import ExportedModel
from kseq.text.job import Job
from kseq.text.protocol import FAULT_MESSAGES, Fault, Step, Table, read_whole, write_whole

Buffers = Mapping[str, keras.InputSpec]
"""The type and the shape of the arrays in a table. Any other array is one int32 number."""

NUMBER = keras.InputSpec("int32", (1,))
HOST_INPUTS = ("input", "input_length", "final")
_CHECKED_TEXTS = ("", " A  dog\N{NO-BREAK SPACE}(runs).\n", "Straße ½ 猫 🐕")


def vector(size: int) -> keras.InputSpec:
    """Returns the spec of an int32 buffer."""
    return keras.InputSpec("int32", (1, size))


def step_signature(step: Step, inputs: Sequence[str], buffers: Buffers) -> Signature:
    """Returns the signature that runs `step` on `inputs`, and pads its outputs to their buffers."""

    def function(**arrays: Tensor) -> dict[str, Tensor]:
        outputs = step({name: array[0] for name, array in arrays.items()})
        specs, results = {name: buffers.get(name, NUMBER) for name in outputs}, {}
        for dtype in dict.fromkeys(spec.dtype for spec in specs.values()):
            sizes = {name: spec.shape[-1] for name, spec in specs.items() if spec.dtype == dtype}
            # Cutting all outputs from one vector keeps them distinct, even those that are constant.
            joined = ops.concatenate([_padded(outputs[name], specs[name]) for name in sizes])
            ends = itertools.accumulate(sizes.values())
            for (name, size), end in zip(sizes.items(), ends, strict=True):
                results[name] = ops.reshape(joined[end - size : end], specs[name].shape)
        return results

    return Signature(function, {name: buffers.get(name, NUMBER) for name in inputs})


def _padded(values: Tensor, spec: keras.InputSpec) -> Tensor:
    """Returns a number or a vector in the type of `spec`, cut or padded with zeros to its size."""
    values, size = ops.reshape(ops.cast(values, spec.dtype), (-1,)), spec.shape[-1]
    if values.shape[0] == size:
        return values
    zeros = ops.zeros((ops.maximum(size - ops.shape(values)[0], 1),), spec.dtype)
    return ops.reshape(ops.concatenate([values, zeros])[:size], (size,))


def job_signatures(plan: ExportPlan, job: Job) -> dict[str, Signature]:
    """Returns the signature of each step of `job`. Those of its networks are already in `plan`."""
    specs = {name: keras.InputSpec(x.dtype.name, (1, *x.shape)) for name, x in job.buffers.items()}
    return {
        name: plan.signatures.get(name)
        or step_signature(partial(job.call, name), job.inputs(name), specs)
        for name in job.steps
    }


def with_steps(
    plan: ExportPlan,
    steps: Mapping[str, Signature],
    kind: str,
    choices: Mapping[str, Any],
    **sentences: Sequence[str],
) -> ExportPlan:
    """Returns `plan` with the signatures of a pass, and the `protocol` for input of that `kind`.

    `sentences` are further lists of messages, or other `faults` than those of text and sound.
    """
    faults = ["", *(FAULT_MESSAGES[fault] for fault in Fault)]
    protocol = {"steps": list(steps), "input": kind, "choices": choices, "faults": faults}
    manifest = {**plan.manifest, "protocol": protocol | sentences}
    return replace(plan, signatures=plan.signatures | dict(steps), manifest=manifest)


def add_protocol(
    plan: ExportPlan,
    steps: Mapping[str, Signature],
    expected: Callable[[Any, str], str],
    texts: Sequence[str] = (),
    choices: Mapping[str, Any] | None = None,
) -> ExportPlan:
    """Returns `plan` with a checked protocol.

    Args:
        plan: The plan to extend.
        steps: The signatures of a pass, in order.
        expected: Returns the answer to a text from the exported model's network and Python's steps.
        texts: Texts to check the protocol on, in addition to a few unusual ones.
        choices: The protocol's `choices`.
    """

    def check(model: ExportedModel) -> Iterator[bool]:
        for text in (*texts, *_CHECKED_TEXTS):
            yield "".join(part for part, _ in model.file.answer(text)) == expected(model, text)

    return add_check(with_steps(plan, steps, "text", choices or {}), "the protocol", check)


def add_whole_text_protocol(
    plan: ExportPlan,
    network: str,
    answer: Callable[[Table], Tensor],
    buffers: Buffers,
    expected: Callable[[Any, str], str],
) -> ExportPlan:
    """Returns `plan` with the protocol of a task that answers its whole input in one pass.

    Args:
        plan: The plan to extend. Without the signature `tokenize`, it is returned as it is.
        network: The signature that follows `tokenize`.
        answer: Makes the answer's text of the table.
        buffers: The arrays that `answer` takes, apart from the input; and the `output`.
        expected: As for `add_protocol`.
    """
    if "tokenize" not in plan.signatures:
        return plan
    tokenize = plan.signatures["tokenize"]
    window = tokenize.inputs["bytes"]
    inputs = ["input", "input_length", "is_read", "fault", "status", "num_unknown"]
    inputs += [name for name in buffers if name != "output"]
    buffers = {"input": window, "bytes": window, **buffers}
    later_steps = {
        "tokenize": tokenize,
        network: plan.signatures[network],
        "write": step_signature(partial(write_whole, answer), inputs, buffers),
    }
    read = partial(read_whole, window.shape[1], len(later_steps))
    steps = {"read": step_signature(read, HOST_INPUTS, buffers), **later_steps}
    return add_protocol(plan, steps, expected)
