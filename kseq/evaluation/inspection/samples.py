"""A made-up input of a usual size for each signature of a file."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kseq import registry
from kseq.runtime.file import ModelFile

SENTENCE = "A man in a blue shirt is standing on a ladder and cleaning a window."
_TOKENS, USUAL_STEPS = 16, 32

Arrays = dict[str, np.ndarray]


class Sample(NamedTuple):
    """The arrays, and what they are in words."""

    inputs: Arrays
    text: str


def samples(file: ModelFile) -> dict[str, Sample]:
    """In the order of use. Where a host would pass one's outputs to the next, so does this."""
    made: dict[str, Sample] = {}
    found: Arrays = {}
    order = {"tokenize": 0, "stream": 1, "search": 3, "detokenize": 4}
    for name in sorted(file.signatures, key=lambda name: order.get(name, 2)):
        details = file.signatures[name].get_input_details()
        inputs = {key: np.zeros(one["shape"], one["dtype"]) for key, one in details.items()}
        fill = _BY_SIGNATURE.get(name) or registry.find(
            file.manifest["task"], "inspection.fill_inputs", _sequence
        )
        text = fill(file, inputs, found)
        outputs = file.run(name, **inputs)
        if name in ("generate", "transcribe", "search"):
            text += f"; writes {_count(outputs['length'].flat[0], 'tokens')}"
        if name in ("tokenize", "stream", "generate", "transcribe", "search"):
            found = outputs
        made[name] = Sample(inputs, text)
    return made


# Each of these fills `inputs`, which start as zeros, and says with what.


def _text(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    """As much of the sentence as the model reads."""
    words = SENTENCE.split()
    for count in range(len(words), 0, -1):
        text = " ".join(words[:count]).encode()[: inputs["bytes"].size]
        put_steps(inputs, "bytes", list(text))
        if not file.run("tokenize", **inputs)["status"][0]:
            break
    return f"{len(text)} bytes of English"


def _ids(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    count = found["length"].flat[0]
    put_steps(inputs, "tokens", found["tokens"].ravel()[:count])
    return f"the {_count(count, 'tokens')} above"


def _sequence(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    if "token" in inputs:
        inputs["token"][0] = file.manifest["codec"]["special_ids"]["end"]
        return "one token"
    if not (name := next((key for key in ("tokens", "words", "values") if key in inputs), "")):
        return "zeros"
    if name in found and (count := found["length"][0]):
        put_steps(inputs, name, found[name][0, :count])
        return f"the {_count(count, name)} above"
    count = min(USUAL_STEPS if name == "values" else _TOKENS, inputs[name].shape[1])
    if name == "values":
        put_steps(inputs, name, noise(count, inputs[name].shape[2]))
        return f"{count} steps of noise"
    pad = file.manifest.get("codec", {}).get("special_ids", {}).get("pad")
    put_steps(inputs, name, np.full(inputs[name][0, :count].shape, 0 if pad == 1 else 1))
    return f"{count} equal {name}"


def put_steps(inputs: Arrays, name: str, steps: Any, length: str = "length") -> None:
    inputs[name][0, : len(steps)] = steps
    if length in inputs:
        inputs[length][0] = len(steps)


def _count(number: int, things: str) -> str:
    return f"{number} {things[:-1] if number == 1 else things}"


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape)


_Fill = Callable[[ModelFile, Arrays, Arrays], str]
_BY_SIGNATURE: dict[str, _Fill] = {"tokenize": _text, "detokenize": _ids}
