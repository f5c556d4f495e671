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
from kseq.text.protocol import FAULT_MESSAGES, Fault, Step, Table, read_whole, write_whole
from kseq.text.vectors import as_int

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
        shapes = {name: buffers.get(name, NUMBER).shape for name in outputs}
        sizes = [shape[-1] for shape in shapes.values()]
        # Cutting all outputs from one vector keeps them distinct, even those that are constant.
        joined = ops.concatenate([*map(_padded, outputs.values(), sizes)])
        parts = zip(shapes.items(), itertools.accumulate(sizes), sizes, strict=True)
        return {
            name: ops.reshape(joined[end - size : end], shape) for (name, shape), end, size in parts
        }

    return Signature(function, {name: buffers.get(name, NUMBER) for name in inputs})


def _padded(values: Tensor, size: int) -> Tensor:
    """Returns a number or a vector as int32, cut or padded with zeros to `size`."""
    values = ops.reshape(as_int(ops.convert_to_tensor(values)), (-1,))
    if values.shape[0] == size:
        return values
    zeros = ops.zeros((ops.maximum(size - ops.shape(values)[0], 1),), "int32")
    return ops.reshape(ops.concatenate([values, zeros])[:size], (size,))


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

    faults = ["", *(FAULT_MESSAGES[fault] for fault in Fault)]
    protocol = {"steps": list(steps), "input": "text", "choices": choices or {}, "faults": faults}
    manifest = {**plan.manifest, "protocol": protocol}
    plan = replace(plan, signatures=plan.signatures | dict(steps), manifest=manifest)
    return add_check(plan, "the protocol", check)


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
