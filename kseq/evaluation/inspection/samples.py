"""A made-up input of a usual size for each signature of a file."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kseq.runtime import ModelFile

SENTENCE = "A man in a blue shirt is standing on a ladder and cleaning a window."
_TOKENS, _STEPS, _SECONDS, _PHRASES = 16, 32, 5, 10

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
        fill = _BY_SIGNATURE.get(name) or _BY_TASK[file.manifest["task"]]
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
        _put(inputs, "bytes", list(text))
        if not file.run("tokenize", **inputs)["status"][0]:
            break
    return f"{len(text)} bytes of English"


def _ids(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    count = found["length"].flat[0]
    _put(inputs, "tokens", found["tokens"].ravel()[:count])
    return f"the {_count(count, 'tokens')} above"


def _sequence(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    if "token" in inputs:
        inputs["token"][0] = file.manifest["codec"]["special_ids"]["end"]
        return "one token"
    name = next(name for name in ("tokens", "words", "values") if name in inputs)
    if name in found and (count := found["length"][0]):
        _put(inputs, name, found[name][0, :count])
        return f"the {_count(count, name)} above"
    count = min(_STEPS if name == "values" else _TOKENS, inputs[name].shape[1])
    if name == "values":
        _put(inputs, name, _noise(count, inputs[name].shape[2]))
        return f"{count} steps of noise"
    pad = file.manifest.get("codec", {}).get("special_ids", {}).get("pad")
    _put(inputs, name, np.full(inputs[name][0, :count].shape, 0 if pad == 1 else 1))
    return f"{count} equal {name}"


def _picture(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    inputs["pixels"][:] = np.clip(128 + 40 * _noise(*inputs["pixels"].shape), 0, 255)
    return "a picture of noise"


def _series(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    rows, schema = np.arange(inputs["day"].size), file.manifest["schema"]
    inputs["values"][0, :, 0], inputs["observed"][:] = 10 + np.sin(rows), 1
    year = (schema["holidays"] or {}).get("first_year", 2020)
    inputs["day"][0] = np.datetime64(f"{year}-01-01").astype(int) + rows // 24
    inputs["second"][0] = rows % 24 * 3600
    return "one new row" if "state" in inputs else f"a wave of {schema['context']} rows"


def _sound(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    from kseq.data.speech.buzz import buzz  # Its package imports the readers of sound.

    manifest, rate = file.manifest, file.manifest["sample_rate"]
    if "log_probabilities" in inputs:
        framing, frames = manifest["framing"], found["log_probabilities"][0]
        count = min(_SECONDS * rate // framing["frame_samples"], framing["max_frames"])
        _put(inputs, "log_probabilities", frames[np.arange(count) % len(frames)])
        if "phrases" not in inputs:
            return f"{count * framing['frame_samples'] / rate:g} s of frames"
        inputs["phrases"][0, :_PHRASES, :4] = frames.shape[1] - 1
        return f"{count * framing['frame_samples'] / rate:g} s of frames, {_PHRASES} phrases"
    sound = buzz(_SECONDS, rate)[: inputs["audio"].size]
    _put(inputs, "audio", sound)
    if ids := manifest.get("ids"):
        task = [*ids["languages"].values()][:1] + [ids["transcribe"]] * bool(ids["languages"])
        _put(inputs, "opening", [ids["start"], *task, ids["no_stamps"]], "opening_length")
    return f"{len(sound) / rate:g} s of a buzz"


def _arrays(file: ModelFile, inputs: Arrays, found: Arrays) -> str:
    for array in inputs.values():
        array[:] = 1
    counts = []
    for name, length in file.manifest["lengths"].items():
        inputs[name][0] = np.clip(_STEPS, length["min"], length["max"])
        counts.append(str(inputs[name][0]))
    return f"{' and '.join(counts)} steps of ones" if counts else "ones"


def _put(inputs: Arrays, name: str, steps: Any, length: str = "length") -> None:
    inputs[name][0, : len(steps)] = steps
    if length in inputs:
        inputs[length][0] = len(steps)


def _count(number: int, things: str) -> str:
    return f"{number} {things[:-1] if number == 1 else things}"


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape)


_Fill = Callable[[ModelFile, Arrays, Arrays], str]
_BY_SIGNATURE: dict[str, _Fill] = {"tokenize": _text, "detokenize": _ids}
_BY_TASK: dict[str, _Fill] = {
    **dict.fromkeys(("seq2seq", "reply", "classify", "tag", "lm", "parse"), _sequence),
    **dict.fromkeys(("speech_ctc", "speech_attention", "whisper"), _sound),
    "caption": _picture,
    "forecast": _series,
    "keras": _arrays,
}
