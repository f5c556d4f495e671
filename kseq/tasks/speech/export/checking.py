"""Compare a recogniser's file with its Keras model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.export.plan import Agreement, time_each
from kseq.metrics.text import character_error_fraction
from kseq.models.graphs import compiled
from kseq.tasks.speech.data.audio import Clip, Samples, as_clips, blocks
from kseq.tasks.speech.data.buzz import buzz
from kseq.tasks.speech.data.pauses import Window
from kseq.tasks.speech.data.transcriber import audio_inputs, best_tokens
from kseq.tasks.speech.data.whisper import whisper_inputs

Scores: TypeAlias = Callable[[Any, Any, Callable[[Any], Any], np.ndarray], np.ndarray]
"""From the model, its file, its full pass and a sound: by how much each score differs, in nats."""


class Tolerance(NamedTuple):
    score_error: float  # The median, over the clips, of their mean.
    text_error: float  # Edits that turn the file's texts into Keras's, for each character.


TOLERANCES = {
    "none": Tolerance(score_error=0.002, text_error=0.03),
    "float16": Tolerance(score_error=0.02, text_error=0.05),
    "int8": Tolerance(score_error=0.15, text_error=0.2),
}
_PROBE_SLACK = 4


def prepare(clips: Any) -> list[Clip]:
    if checked := as_clips(clips):
        return checked
    raise ValueError("There is no clip to check on.")


def probes(rate: int) -> list[Clip]:
    return [Samples(buzz(seconds, rate), rate) for seconds in np.geomspace(0.05, 4, 5)]


def compare(
    model: Any,
    search: Any,
    scores: Scores,
    file: Any,
    clips: Sequence[Clip],
    quantize: str,
    probed: bool,
) -> Agreement:
    full_pass = compiled(model, lambda inputs: ops.log_softmax(model(inputs)))
    longest = file.file.manifest.get("max_samples")
    # Of a long recording, the start is enough.
    sounds = [next(blocks(clip, model.sample_rate), np.zeros(0))[:longest] for clip in clips]
    sounds = [sound for sound in sounds if not Window(sound, model.sample_rate).is_silent()]
    if not sounds:
        raise ValueError("Every check clip is silent, so nothing would be checked.")
    gaps = [scores(model, file, full_pass, sound).mean() for sound in sounds]

    transcribe = partial(allow_incomplete, file.transcribe, rate=model.sample_rate)
    found, milliseconds = time_each(lambda sound: transcribe([sound])[0], sounds)
    with model.searching(search):
        expected = allow_incomplete(model.transcribe, sounds, rate=model.sample_rate)
    ours, theirs = ([one.text for one in transcripts] for transcripts in (found, expected))

    limits = TOLERANCES[quantize]
    # What a model hears in a buzz is a near tie, and is scored with little care.
    slack = _PROBE_SLACK if probed and quantize != "none" else 1
    errors = {"score error": (float(np.median(gaps)), slack * limits.score_error)}
    if not probed:
        errors["text error"] = character_error_fraction(ours, theirs), limits.text_error
    return Agreement(
        inputs=len(sounds),
        identical=sum(map(str.__eq__, ours, theirs)),
        errors=errors,
        milliseconds=milliseconds,
    )


def ctc_scores(model: Any, file: Any, full_pass: Callable[[Any], Any], sound: np.ndarray) -> Any:
    """The file's chunks against the whole clip at once, for the tokens that are likely."""
    framing, rows = file.framing, []
    sound = np.pad(sound, (0, -len(sound) % framing.chunk_samples + 2 * framing.chunk_samples))
    state = np.zeros((1, framing.state_size), "float32")
    for chunk in sound.reshape(-1, 1, framing.chunk_samples):
        heard = file.run("stream", audio=chunk, state=state)
        state = heard["next_state"]
        rows += list(heard["log_probabilities"][0])
    whole = full_pass(tuple(audio_inputs(sound).values()))[0, : len(rows)]
    # Nearly every frame is a sure blank, which would hide any fault in a mean.
    return np.sort((np.exp(whole) * abs(whole - rows)).sum(axis=1))[-5:]


def attention_scores(
    model: Any, file: Any, full_pass: Callable[[Any], Any], sound: np.ndarray
) -> Any:
    inputs, start = audio_inputs(sound), model.tokenizer.special_ids.start
    return _rescored(file.run("transcribe", **inputs), full_pass, inputs, start)


def whisper_scores(
    model: Any, file: Any, full_pass: Callable[[Any], Any], sound: np.ndarray
) -> Any:
    opening = model.ids.opening(model.language)
    found = file.run("transcribe", **whisper_inputs(sound, opening))
    return _rescored(found, full_pass, audio_inputs(sound), opening[0])[len(opening) - 1 :]


def _rescored(
    found: dict[str, np.ndarray],
    full_pass: Callable[[Any], Any],
    inputs: dict[str, Any],
    start: int,
) -> Any:
    """Rounding may tip a search to another good output. So Keras scores the file's own."""
    given = np.array([[start, *best_tokens(found)]], "int32")
    steps = np.arange(given.shape[1])
    expected = full_pass((*inputs.values(), given))[0, steps, found["tokens"][0, 0, steps]]
    return abs(found["token_scores"][0, 0, steps] - expected)
