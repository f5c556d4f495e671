"""A voice detector that starts afresh every few seconds.

Left to run, the detector's LSTM drifts. In minutes of single words with short gaps, it comes to
miss half of them.
"""

from functools import partial

from kseq.tasks.speech.data.steps.hearing import Detector
from kseq.text import ops
from kseq.text.ops import Tensor

MEMORY_FRAMES = 128  # About four seconds.


def forgetful(detector: Detector) -> Detector:
    """Returns `detector` with its state cleared every `MEMORY_FRAMES`, however frames arrive."""
    return Detector(partial(_call, detector), detector.state_size + 1)


def _call(
    detector: Detector, frames: Tensor, count: Tensor, state: Tensor
) -> tuple[Tensor, Tensor]:
    """Runs the detector from one clearing to the next. The state's last number is its age."""

    def listen(done: Tensor, voice: Tensor, memory: Tensor, age: Tensor) -> tuple[Tensor, ...]:
        size = ops.minimum(count - done, MEMORY_FRAMES - age)
        found, memory = detector.call(frames[done : done + size], size, memory)
        age = (age + size) % MEMORY_FRAMES
        memory = ops.reshape(memory, (detector.state_size,)) * ops.cast(age > 0, "float32")
        return done + size, ops.slice_update(voice, done[None], found), memory, age

    start = 0, ops.zeros_like(frames[:, 0]), state[:-1], ops.cast(state[-1], "int32")
    _, voice, memory, age = ops.while_loop(lambda done, *_: done < count, listen, start)
    return voice, ops.concatenate([memory, ops.cast(age, "float32")[None]])
