"""Sound in and text out, with an exported recogniser."""

from typing import Any

import numpy as np

from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.speech.data.streaming import CtcTranscriber, Framing
from kseq.tasks.speech.data.transcriber import AttentionTranscriber, Transcriber
from kseq.tasks.speech.data.whisper import WhisperIds, WhisperTranscriber


class _FromFile(Transcriber, ExportedModel):
    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.sample_rate = file.manifest["sample_rate"]
        self._shapes = {
            signature: {
                name: tuple(one["shape"]) for name, one in runner.get_input_details().items()
            }
            for signature, runner in file.signatures.items()
        }

    @property
    def search(self) -> dict[str, Any]:
        """Its name and settings. It is fixed in the file."""
        return dict(self.file.manifest["search"])

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        for name, shape in self._shapes[signature].items():
            if (given := inputs[name]).shape != shape:
                inputs[name] = np.zeros(shape, given.dtype)
                inputs[name][:, : given.shape[1]] = given
        return self.file.run(signature, **inputs)


class CtcRecognizer(_FromFile, CtcTranscriber):
    """An exported `kseq.CtcRecognizer`, with `predict`, `transcribe`, `stream` and `match`."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.tokenizer = Tokenizer.from_config(file.manifest["tokenizer"])
        self.framing = Framing(*map(file.manifest["framing"].get, Framing.__annotations__))


class AttentionRecognizer(_FromFile, AttentionTranscriber):
    """An exported `kseq.AttentionRecognizer`, with `predict` and `transcribe`."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.tokenizer = Tokenizer.from_config(file.manifest["tokenizer"])
        self.max_samples = file.manifest["max_samples"]


class Whisper(_FromFile, WhisperTranscriber):
    """An exported `kseq.Whisper`, with `predict` and `transcribe`."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.tokenizer = BytePairTokenizer.from_config(file.manifest["tokenizer"])
        self.ids = WhisperIds(
            **{name: file.manifest["ids"][name] for name in WhisperIds.__annotations__}
        )
        self.language = file.manifest["language"]

    @property
    def full_window(self) -> bool:  # type: ignore[override]
        """It is fixed in the file."""
        return bool(self.file.manifest["full_window"])


def load(file: ModelFile) -> Transcriber:
    """Returns the kind of recogniser that `file` holds."""
    kinds = {
        "speech_ctc": CtcRecognizer,
        "speech_attention": AttentionRecognizer,
        "whisper": Whisper,
    }
    return kinds[file.manifest["task"]](file)
