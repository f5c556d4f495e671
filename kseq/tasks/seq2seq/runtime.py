"""Text in and text out, with an exported `Seq2Seq`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from kseq.data.batching.batcher import pad
from kseq.data.incomplete import map_result
from kseq.data.inputs import Item
from kseq.data.results import Hypothesis, LengthLimit, Progress, checked_answers, outputs
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.seq2seq.data.answers import Prefixed, Query, Steering, answer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary


class Seq2Seq(ExportedModel):
    """An exported `kseq.Seq2Seq`, with its `predict` and `generate`. The search is the file's."""

    task: ClassVar[str] = "seq2seq"

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.search = file.manifest["search"]
        self.codec = Codec.from_config(file.manifest["codec"])
        self._takes_prefixes = file.manifest.get("prefixes", False)
        self._banned: list[str] = file.manifest.get("banned", [])
        self._limit = LengthLimit(
            self.search,
            open_ended=self.task == "lm",
            is_global=file.manifest.get("scores") == "global",
        )

    def predict(
        self,
        x: Iterable[Item],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        **options: Any,
    ) -> list[Any]:
        """The best output for each source, with the options of `generate`."""
        return map_result(outputs, self.generate, x, strict=strict, **options)

    def generate(
        self,
        sources: Iterable[Item],
        *,
        prefixes: Iterable[Item] | None = None,
        typed: Iterable[str] | None = None,
        glossary: Glossary | Mapping[str, str] | None = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Hypothesis]]:
        """For each source its hypotheses, best first, with their scores and attention."""
        steering = Steering(prefixes, typed, glossary)
        if steering.is_used and not self._takes_prefixes:
            raise ValueError(
                "This file takes no prefixes, which typed text and a glossary need too. "
                "Export it with prefixes=True, or --prefixes."
            )
        answers = answer(
            self.codec, sources, self._search, progress, steering, self._limit, self._banned
        )
        return checked_answers(answers, strict)

    def _search(self, queries: list[Query]) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        codec, pad_id = self.codec, self.codec.special_ids.pad
        for index, query in enumerate(queries):
            ids, prefix = query if isinstance(query, Prefixed) else (query, [])
            inputs = {
                "tokens": pad([ids], pad_id, (1, codec.max_source_length)),
                "length": np.array([len(ids)], np.int32),
            }
            if self._takes_prefixes:
                inputs["prefix"] = pad([prefix], pad_id, (1, codec.max_target_length))
                inputs["prefix_length"] = np.array([len(prefix)], np.int32)
            yield index, self.run_row("generate", **inputs)

    def facts(self) -> dict[str, str]:
        return self.codec.facts()


load = Seq2Seq
