"""Suggestions, continuations and conversations, with an exported language model."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kseq.data.incomplete import map_result
from kseq.data.inputs import as_items
from kseq.data.results import Hypothesis, Progress, best_outputs, require_complete_hypotheses
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.language.data.chat_template import ChatTemplate
from kseq.tasks.language.data.predictor import NextWordPredictor
from kseq.tasks.language.data.steps.shared import FAULTS
from kseq.tasks.language.data.transformer_predictor import TransformerPredictor
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.runtime import Seq2Seq
from kseq.text.protocol import Step, output_of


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


class TransformerLanguageModel(TransformerPredictor, ExportedModel):
    """An exported `kseq.TransformerLanguageModel`, with the search that it was exported with.

    The interpreter keeps the keys and values of the last text that it read. So two conversations
    that take turns are each read again: open the file once for each.

    Args:
        file: The opened `.tflite` file.
    """

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        manifest, self._steps, self.turn = file.manifest, file.steps, file.turn
        self.search = manifest["search"]
        self.max_source_length = manifest["codec"]["max_source_length"]
        self.prompt_start = tuple(manifest["prompt_start"])
        self.chat_template = ChatTemplate.from_config(manifest["chat_template"])

    @cached_property
    def codec(self) -> Codec:  # type: ignore[override]
        """The tokenizer and the limits. The file's own steps read and write text without it."""
        return Codec.from_config(self.file.manifest["codec"])

    @property
    def context_length(self) -> int:
        return int(self.file.manifest["context_length"])

    def job_steps(self) -> dict[str, Step]:
        return self._steps

    def predict(
        self,
        x: Iterable[str],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        **options: Any,
    ) -> list[Any]:
        """Returns the continuation of each prompt.

        Args:
            x: The prompts.
            batch_size: Ignored. It is accepted so that a call suits the Keras model too.
            verbose: Ignored, like `batch_size`.
            **options: Other arguments of `generate`, such as `strict`.

        Returns:
            A text for each prompt.
        """
        return map_result(best_outputs, self.generate, x, **options)

    def generate(
        self, sources: Iterable[str], *, strict: bool = True, progress: Progress | None = None
    ) -> list[list[Hypothesis]]:
        """Continues each prompt, and gives the scores too.

        Args:
            sources: The prompts.
            strict: Whether to raise `IncompleteError` if a prompt is too long, or its continuation
                is withheld. Otherwise a warning names those lines.
            progress: A function that is called with the number of prompts done, and the total.

        Returns:
            For each prompt a list with one hypothesis.
        """
        answers, prompts = [], as_items(sources, "sources")
        for prompt in prompts:
            answers.append([self._continuation(prompt)])
            if progress:
                progress(len(answers), len(prompts))
        return require_complete_hypotheses(answers, strict)

    def _continuation(self, prompt: Any) -> Hypothesis:
        text = ""
        for table in self.passes(prompt):
            text += output_of(table)
        if table["fault"]:
            return Hypothesis("", [], error=FAULTS[table["fault"]])
        tokens, score = (
            table["sequence"][table["prompt_size"] : table["size"]],
            float(table["score"]),
        )
        is_calibrated = self.file.manifest["scores"] == "calibrated"
        return Hypothesis(
            text,
            tokens.tolist(),
            score,
            score,
            table["token_scores"][: len(tokens) + 1],
            truncated=bool(table["truncated"]),
            confidence=math.exp(score) if is_calibrated else None,
        )

    def facts(self) -> dict[str, str]:
        manifest = self.file.manifest
        facts = {"scores": manifest["scores"], "constraints": ", ".join(manifest["constraints"])}
        return {label: fact for label, fact in facts.items() if fact} | self.codec.facts()


def load(file: ModelFile) -> LanguageModel | TransformerLanguageModel:
    """Returns the model of either kind that `file` holds."""
    return (TransformerLanguageModel if "context_length" in file.manifest else LanguageModel)(file)
