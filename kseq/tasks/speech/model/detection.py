"""Runs a recogniser's voice detector, and decides whether it suits the training clips."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from kseq.data.batching.batcher import bucket_length
from kseq.data.batching.examples import Row, Skipped
from kseq.layers.types import Tensor
from kseq.models.graphs import Graph, compile_graph, needs_static_shapes
from kseq.networks.voice_detector import RATES, VoiceDetector
from kseq.tasks.speech.data.audio import UnreadableAudioError, read_blocks
from kseq.tasks.speech.data.feed import Example, usable_clips
from kseq.tasks.speech.data.steps.hearing import Detector, Frames, VoiceActivity

_SAMPLE, _MIN_HEARD = 200, 0.98  # A clip that the detector misses would lose all its words.
_FIRST_CLIPS, _MIN_FIRST_HEARD = 32, 0.75


def step_detector(layer: VoiceDetector, compile_: Callable[[Graph], Graph]) -> Detector:
    """Returns `layer` as the step `hear` calls it: traced in an export, and otherwise compiled."""
    graph = compile_(lambda inputs: layer(inputs[0], inputs[1][0], inputs[2]))

    def call(frames: Tensor, count: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if not isinstance(frames, np.ndarray):
            return tuple(layer(frames, count, state))
        rows = bucket_length(len(frames)) if needs_static_shapes() else len(frames)
        padded = np.pad(frames, ((0, rows - len(frames)), (0, 0))).astype("float32")
        voice, state = graph((padded, np.array([count], "int32"), state))
        return voice[: len(frames)], state

    return Detector(call, layer.state_size)


def detector_for(examples: Sequence[Example], sample_rate: int) -> VoiceDetector | None:
    """Returns a detector if it hears speech in nearly all the clips that have words."""
    if sample_rate not in RATES:
        return None
    detector, spoken = VoiceDetector(sample_rate), [example for example in examples if example.text]
    heard = [*_hears_speech(detector, spoken[:: -(-len(spoken) // _SAMPLE) or 1])]
    return detector if heard and np.mean(heard) >= _MIN_HEARD else None


def is_deaf_to(detector: VoiceDetector, rows: Iterable[Row]) -> bool:
    """Returns whether `detector` misses a quarter of the first clips that have words."""
    usable = usable_clips(islice(rows, _FIRST_CLIPS), Skipped("clip", tolerance=1.0, quiet=True))
    heard = [*_hears_speech(detector, [example for _, example in usable if example.text])]
    return sum(heard) < _MIN_FIRST_HEARD * len(heard)


def _hears_speech(detector: VoiceDetector, examples: Iterable[Example]) -> Iterator[bool]:
    """Yields for each readable clip whether the step `hear` finds speech in its first block."""
    steps = step_detector(detector, partial(compile_graph, detector))
    for example in examples:
        with contextlib.suppress(UnreadableAudioError):
            sound = next(read_blocks(example.clip, detector.sample_rate), np.zeros(0, "float32"))
            hearing = VoiceActivity(Frames(detector.sample_rate, len(sound)), steps)
            heard = hearing.hear(sound, len(sound), final=1, heard=0, **hearing.buffers)
            yield bool(heard["voice"][: heard["heard"]].any())
