"""A made-up input of a usual size for each signature of a file."""

from typing import Any, NamedTuple

import numpy as np

from kseq import registry
from kseq.runtime.file import ModelFile

SENTENCE = "A man in a blue shirt is standing on a ladder and cleaning a window."
STEPS_ON_TEXT = ("read", "revise", "write")
_ON_WINDOWS = ("forecast", "update")
_NETWORKS_ON_SOUND = ("stream", "transcribe", "compare")
_AROUND_AN_ENCODER = ("analyze", "look_up", "encode", "decode")  # In a file for an accelerator.
_USUAL_TOKENS, USUAL_STEPS = 16, 32

Arrays = dict[str, np.ndarray]


class Sample(NamedTuple):
    """The made-up `inputs` of one signature, and a `text` that describes them."""

    inputs: Arrays
    text: str


def make_samples(file: ModelFile) -> dict[str, Sample]:
    """Returns a sample for each signature, in the order in which a host would call them.

    Where a host would pass one signature's outputs to the next, so do the samples. Of the steps
    on sound or rows only the networks have one, as the others cost little or depend on the input.
    """
    by_signature: dict[str, Sample] = {}
    previous: Arrays = {}
    task, fills = file.manifest["task"], {"tokenize": _fill_text, "detokenize": _fill_ids}
    if encoder := file.manifest.get("accelerated"):
        fills[encoder] = _fill_from_outputs
    order = {"tokenize": 0, "stream": 1, "analyze": 1, "look_up": 1}
    order |= {"search": 3, "decode": 3, "detokenize": 4}
    steps = [name for name in file.steps if name in STEPS_ON_TEXT]
    kind = file.manifest.get("protocol", {}).get("input", "text")
    if kind != "text":
        networks = (*_NETWORKS_ON_SOUND, *_ON_WINDOWS, *(_AROUND_AN_ENCODER if encoder else ()))
        steps = [name for name in file.steps if name not in networks]
    for name in sorted(
        (name for name in file.signatures if name not in steps), key=lambda name: order.get(name, 2)
    ):
        details = file.signatures[name].get_input_details()
        inputs = {key: np.zeros(spec["shape"], spec["dtype"]) for key, spec in details.items()}
        fill = fills.get(name) or registry.find(task, "inspection.fill_inputs", _fill_sequence)
        text = fill(file, inputs, previous)
        outputs = file.run(name, **inputs)
        if {"tokens", "length"} <= outputs.keys() and name != "tokenize":
            text += f"; writes {_format_count(outputs['length'].flat[0], 'tokens')}"
        if name in ("tokenize", "stream", "generate", "transcribe", "search"):
            previous = outputs
        elif name in _AROUND_AN_ENCODER:
            previous = previous | outputs
        by_signature[name] = Sample(inputs, text)
    if kind != "text" or not steps:
        return by_signature
    first, *others = _step_samples(file, by_signature["tokenize"]).items()
    return dict([first, *by_signature.items(), *others])


def _step_samples(file: ModelFile, tokenized: Sample) -> dict[str, Sample]:
    """Returns a sample for each of the protocol's own steps, from a pass over the same text."""
    size = tokenized.inputs["length"][0]
    table = {"input": tokenized.inputs["bytes"][0, :size], "input_length": size, "final": 1}
    samples = {}
    for name, step in file.steps.items():
        if name in STEPS_ON_TEXT:
            samples[name] = Sample(file.inputs_from(table, name), f"a pass over {tokenized.text}")
        table |= step(table)
    return samples


# Each `_fill_` function fills `inputs`, which start as zeros, and returns a description of them.
# `previous` holds the outputs of an earlier signature.


def _fill_text(file: ModelFile, inputs: Arrays, previous: Arrays) -> str:
    """Fills the inputs of `tokenize` with as much of `SENTENCE` as the model can read."""
    words = SENTENCE.split()
    for count in range(len(words), 0, -1):
        text = " ".join(words[:count]).encode()[: inputs["bytes"].size]
        put_steps(inputs, "bytes", list(text))
        if not file.run("tokenize", **inputs)["status"][0]:
            break
    return f"{len(text)} bytes of English"


def _fill_ids(file: ModelFile, inputs: Arrays, previous: Arrays) -> str:
    """Fills the inputs of `detokenize` with the previous signature's tokens."""
    count = previous["length"].flat[0]
    put_steps(inputs, "tokens", previous["tokens"].ravel()[:count])
    return f"the {_format_count(count, 'tokens')} above"


def _fill_from_outputs(file: ModelFile, inputs: Arrays, previous: Arrays) -> str:
    """Fills the inputs of an accelerator's encoder with the outputs that have their names."""
    inputs |= {name: previous[name] for name in inputs}
    return f"the {' and '.join(sorted(inputs))} above"


def _fill_sequence(file: ModelFile, inputs: Arrays, previous: Arrays) -> str:
    """Fills in tokens, words or values, for a task that has no `fill_inputs` of its own."""
    ids = file.manifest.get("codec", {}).get("special_ids", {})
    if "token" in inputs:
        inputs["token"][0] = ids.get("end", 0)
        return "one token"
    if not (name := next((key for key in ("tokens", "words", "values") if key in inputs), "")):
        return "zeros"
    if "length" not in inputs and file.steps:  # It is a step's own array of that name.
        return "zeros"
    if name in previous and (count := previous["length"][0]):
        put_steps(inputs, name, previous[name][0, :count])
        return f"the {_format_count(count, name)} above"
    count = min(USUAL_STEPS if name == "values" else _USUAL_TOKENS, inputs[name].shape[1])
    if name == "values":
        put_steps(inputs, name, noise(count, *inputs[name].shape[2:]))
        return f"{count} steps of noise"
    put_steps(inputs, name, np.full(inputs[name][0, :count].shape, 0 if ids.get("pad") == 1 else 1))
    return f"{count} equal {name}"


def put_steps(inputs: Arrays, name: str, steps: Any, length: str = "length") -> None:
    """Writes `steps` to the start of the input `name`, and their number to the input `length`."""
    inputs[name][0, : len(steps)] = steps
    if length in inputs:
        inputs[length][0] = len(steps)


def _format_count(number: int, plural: str) -> str:
    """Returns a number with its noun, such as "1 token" or "2 tokens"."""
    return f"{number} {plural[:-1] if number == 1 else plural}"


def noise(*shape: int) -> np.ndarray:
    """Returns standard normal noise of this shape, the same on every call."""
    return np.random.default_rng(0).normal(size=shape)
