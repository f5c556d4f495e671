"""Voice commands that are enrolled from a few recordings each, on Whisper's encoder."""

import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import bucket_length
from kseq.data.inputs import as_items
from kseq.layers.types import Shape, Tensor
from kseq.models.base import TaskModel
from kseq.models.graphs import compile_graph, needs_static_shapes
from kseq.networks import TransformerEncoder, VoiceDetector, WhisperFrontEnd
from kseq.search import Greedy
from kseq.tasks.speech.data.audio import as_clips, read_audio
from kseq.tasks.speech.data.enrolled import EnrolledTranscriber, as_command
from kseq.tasks.speech.data.steps.enrolled import ABSENT, FRAME_SAMPLES, MAX_FRAMES, SAMPLE_RATE
from kseq.tasks.speech.data.steps.hearing import AUDIBLE, Detector
from kseq.tasks.speech.data.templates import Templates, learn_templates, trim
from kseq.tasks.speech.data.transcriber import audio_inputs
from kseq.tasks.speech.model.detection import is_deaf_to, step_detector
from kseq.tasks.speech.model.recognizer import Outputs, Recognizer
from kseq.tasks.speech.model.warping import warp
from kseq.tasks.speech.model.whisper import Whisper

MIN_RECORDINGS, MAX_RECORDINGS, MAX_COMMANDS, MAX_CHARACTERS = 3, 20, 50, 64
_MIN_SECONDS, _MAX_SECONDS = 0.12, 3
_PEAK, _PADDING = 0.3, 5  # The level at which the encoder hears, and its silent frames at each end.
_SOFTNESS = 0.04  # The distance over which the odds of a command change by a factor of e.


@keras.saving.register_keras_serializable("kseq")
class EnrolledCommands(EnrolledTranscriber, TaskModel):
    """A recogniser of a few commands, in the voices that recorded them. `enrol` builds one.

    Each command is a template of an encoder's frames. Dynamic time warping (Sakoe and Chiba 1978)
    finds it in an utterance, and it is accepted if its distance is within the command's limit.

    Args:
        front_end: Whisper's spectrogram and convolutions.
        encoder: The first layers of Whisper's encoder.
        commands: The text of each command.
        lengths: The number of frames in each command's template.
        detector: The voice detector, or None to take all that is audible for speech.
        **kwargs: Arguments for `keras.Model`, such as `name`.
    """

    saved_parts = ("front_end", "encoder", "commands", "lengths", "detector")

    def __init__(
        self,
        front_end: WhisperFrontEnd,
        encoder: TransformerEncoder,
        commands: Sequence[str],
        lengths: Sequence[int],
        detector: VoiceDetector | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.front_end, self.encoder, self.detector = front_end, encoder, detector
        self.commands, self.lengths = tuple(commands), tuple(lengths)
        self.whitening = keras.layers.Dense(encoder.units)
        self.templates = keras.layers.Dense(max(lengths) * len(commands), use_bias=False)

    @classmethod
    def enrol(
        cls, pretrained: Whisper, clips: Any, texts: Iterable[str], *, layers: int | None = None
    ) -> Self:
        """Builds a model from a few recordings of each command, with no training.

        Args:
            pretrained: A Whisper, such as `import_model("openai/whisper-tiny")`.
            clips: A list of audio paths, or of pairs `(samples, rate)`, each with one command.
                Give five for each command, or at least three.
            texts: The command in each clip. It is only a name, so it may be in any language.
            layers: The number of the encoder's layers to keep. By default three quarters of them.

        Returns:
            The model, which is ready to predict, to save and to export.

        Raises:
            ValueError: If a recording is unreadable, silent or over 3 seconds long, or if a command
                has too few or too many recordings.
        """
        if not isinstance(pretrained, Whisper):
            raise ValueError(f"Commands are enrolled on a Whisper, not a {type(pretrained)}.")
        clips, labels = as_clips(clips), as_items(texts, "The texts")
        rows = _rows_by_command(labels, len(clips))
        names = [str(x) if isinstance(x, Path) else f"clip {n}" for n, x in enumerate(clips, 1)]
        sounds = [*map(_read_command, clips, names)]
        front_end, encoder = _first_layers(pretrained, layers)
        graph = compile_graph(
            keras.Sequential([front_end, encoder]), lambda x: _encode(front_end, encoder, **x)
        )

        def encode(sound: np.ndarray) -> np.ndarray:
            inputs = _padded(**audio_inputs(sound.astype("float32")))
            return np.asarray(graph(inputs)[: len(sound) // FRAME_SAMPLES])

        learnt = learn_templates([[sounds[row] for row in own] for own in rows.values()], encode)
        _warn_of_outliers(learnt, [[names[row] for row in own] for own in rows.values()])
        detector = VoiceDetector(SAMPLE_RATE)
        is_speech = not is_deaf_to(detector, Recognizer.read_rows(clips, labels))
        lengths = [len(frames) for frames in learnt.frames]
        model = cls(front_end, encoder, [*rows], lengths, detector if is_speech else None)
        model.ensure_built()
        model.whitening.set_weights([learnt.whitening, -learnt.centre @ learnt.whitening])
        padded = [np.pad(x, ((max(lengths) - len(x), 0), (0, 0))) for x in learnt.frames]
        model.templates.set_weights([-np.stack(padded, axis=1).reshape(-1, encoder.units).T])
        model.limits.assign(learnt.limits)
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        _build(self.front_end, self.encoder)
        for layer in (self.whitening, self.templates):
            layer.build((None, self.encoder.units))
        self.limits = self.add_weight((len(self.commands),), "zeros", name="limits")

    def compare(self, audio: Tensor, length: Tensor) -> Outputs:
        """The graph of the signature `compare`, for one utterance.

        For each command and then each frame, the outputs `logits` and `starts` have the log-odds
        and the first frame of the best match that ends there.
        """
        frames = self.whitening(_encode(self.front_end, self.encoder, audio, length))[:MAX_FRAMES]
        frames *= ops.rsqrt(ops.sum(ops.square(frames), axis=1, keepdims=True))
        shape = max(self.lengths), len(self.commands), -1
        # The cosine distances lack their 1, as the converter miscompiles `1 - transpose(product)`.
        costs = ops.reshape(ops.transpose(self.templates(frames)), shape)
        distances, starts = warp(costs, np.array(self.lengths))
        logits = (ops.expand_dims(self.limits, 1) - 1 - distances) / _SOFTNESS
        logits, starts = (
            ops.reshape(ops.pad(x, ((0, 0), (0, MAX_FRAMES)))[:, :MAX_FRAMES], (-1, MAX_FRAMES))
            for x in (logits, starts)
        )
        logits = ops.where(ops.arange(MAX_FRAMES) * FRAME_SAMPLES < length, logits, ABSENT)
        flat = (1, len(self.commands) * MAX_FRAMES)
        return {"logits": ops.reshape(logits, flat), "starts": ops.reshape(starts, flat)}

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        graph = self._cached_graph(signature, lambda arrays: self.compare(**arrays))
        return dict(graph(_padded(**inputs)))

    def voice_detector(self) -> Detector | None:
        if self.detector is None:
            return None
        return step_detector(self.detector, partial(self._cached_graph, "hear"))

    @property
    def search(self) -> Greedy:
        """The search, which takes the best match. It cannot be changed."""
        return Greedy()

    @search.setter
    def search(self, search: object) -> None:
        if search != self.search:
            raise ValueError("Enrolled commands have no search to choose, and so no beam.")

    def compile(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises `ValueError`, and so do `fit` and `evaluate`, as the model has no loss."""
        raise ValueError(
            "Enrolled commands are not trained. Enrol them again with more recordings, and score "
            "them with kseq.evaluation.evaluate_commands."
        )


def _encode(
    front_end: WhisperFrontEnd, encoder: TransformerEncoder, audio: Tensor, length: Tensor
) -> Tensor:
    """Returns the frames of one utterance `(1, samples)`, shape `(frames, units)`."""
    audio = audio * (_PEAK / ops.maximum(ops.max(ops.abs(audio)), 1e-6))
    vectors, _ = front_end(ops.pad(audio, ((0, 0), (_PADDING * FRAME_SAMPLES, 0))), length)
    # The silence that fills Whisper's 30 seconds matters only to its decoder.
    size = 2 * _PADDING + (ops.shape(audio)[1] + FRAME_SAMPLES - 1) // FRAME_SAMPLES
    mask = (ops.arange(size)[None] - 2 * _PADDING) * FRAME_SAMPLES < length[:, None]
    return encoder(vectors[:, :size], mask=mask)[0, _PADDING:-_PADDING]


def _padded(audio: np.ndarray, length: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the inputs of a graph, in few shapes if each shape is compiled."""
    size = bucket_length(audio.shape[1]) if needs_static_shapes() else audio.shape[1]
    return {"audio": np.pad(audio, ((0, 0), (0, size - audio.shape[1]))), "length": length}


def _build(front_end: WhisperFrontEnd, encoder: TransformerEncoder) -> None:
    encoder(front_end(keras.KerasTensor((None, None)), keras.KerasTensor((None,), "int32"))[0])


def _first_layers(
    whisper: Whisper, layers: int | None
) -> tuple[WhisperFrontEnd, TransformerEncoder]:
    """Returns copies of Whisper's front end, and of its encoder up to `layers`."""
    whisper.ensure_built()
    blocks = whisper.encoder.stack.blocks
    if layers is None:
        layers = max(1, len(blocks) * 3 // 4)
    if not 1 <= layers <= len(blocks):
        raise ValueError(f"layers must be 1 to {len(blocks)} for this encoder, not {layers}.")
    front_end = WhisperFrontEnd(whisper.front_end.units, whisper.front_end.mels)
    config = whisper.encoder.get_config() | {"num_layers": layers, "dtype": "float32"}
    encoder = TransformerEncoder.from_config(config)
    _build(front_end, encoder)
    front_end.set_weights(whisper.front_end.get_weights())
    for copy, block in zip(encoder.stack.blocks, blocks, strict=False):
        copy.set_weights(block.get_weights())
    return front_end, encoder


def _rows_by_command(texts: Sequence[Any], num_clips: int) -> dict[str, list[int]]:
    """Returns the rows of each command. Raises `ValueError` unless all can be enrolled."""
    if len(texts) != num_clips:
        raise ValueError(f"There are {num_clips} clips, but {len(texts)} texts.")
    rows: dict[str, list[int]] = {}
    for row, text in enumerate(texts):
        if not (isinstance(text, str) and 0 < len(as_command(text)) <= MAX_CHARACTERS):
            raise ValueError(
                f"The text of clip {row + 1} is {text!r:.80}. Each recording needs the name of its "
                f"command, of up to {MAX_CHARACTERS} characters."
            )
        rows.setdefault(as_command(text), []).append(row)
    if not 1 <= len(rows) <= MAX_COMMANDS:
        raise ValueError(f"Enrol 1 to {MAX_COMMANDS} commands, not {len(rows)}.")
    for command, own in rows.items():
        if not MIN_RECORDINGS <= len(own) <= MAX_RECORDINGS:
            raise ValueError(
                f"A command needs {MIN_RECORDINGS} to {MAX_RECORDINGS} recordings, and {command!r} "
                f"has {len(own)}. With many more, train a recogniser."
            )
    return rows


def _read_command(clip: Any, name: str) -> np.ndarray:
    """Returns a recording without its silence. Raises `ValueError` if that is no command."""
    sound = read_audio(clip, SAMPLE_RATE)
    if not len(sound) or sound.var() < AUDIBLE:
        raise ValueError(f"There is no sound in {name}. Record it again.")
    sound = trim(sound)
    if not _MIN_SECONDS <= (seconds := len(sound) / SAMPLE_RATE) <= _MAX_SECONDS:
        raise ValueError(
            f"The sound in {name} lasts {seconds:.2f} s, and a command {_MIN_SECONDS} to "
            f"{_MAX_SECONDS} s. Record it once, in a quiet place."
        )
    return sound


def _warn_of_outliers(learnt: Templates, names: Sequence[Sequence[str]]) -> None:
    """Warns of the recordings that would be rejected, had only the others been enrolled."""
    outliers = [
        name
        for own, distances, limit in zip(names, learnt.distances, learnt.limits, strict=True)
        for name, distance in zip(own, distances, strict=True)
        if distance > limit
    ]
    if outliers:
        warnings.warn(
            f"These recordings are unlike the others of their command: {', '.join(outliers)}. "
            "Check their texts, or record them again.",
            stacklevel=3,
        )
