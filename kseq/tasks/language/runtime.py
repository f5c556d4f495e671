"""Suggestions and continuations, with an exported `LanguageModel`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kseq.tasks.language.data.predictor import NextWordPredictor
from kseq.tasks.seq2seq.runtime import Seq2Seq


class LanguageModel(NextWordPredictor, Seq2Seq):
    """An exported `kseq.LanguageModel`, which lacks only its `fit`, `score` and `nearest`."""

    @property
    def banned(self) -> Sequence[str]:
        return self._banned

    def advance(self, tokens: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, Any]:
        if state is None:
            state = np.zeros((1, self.file.manifest["state_size"]), "float32")
        scores = []
        for token in tokens[:, None]:
            outputs = self.file.run("step", token=token, state=state)
            state = outputs["next_state"]
            scores.append(outputs["scores"])
        return np.concatenate(scores), state


load = LanguageModel
