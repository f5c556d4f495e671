"""Minimum Bayes risk decoding, which picks the output most like the model's other outputs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import keras
import numpy as np

from kseq.metrics.rewards import Reward, reward_function
from kseq.search.base import Decode, HostSearch, IndexedResult, RunSearch, Search
from kseq.search.sampling import Sampling


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Mbr(HostSearch):
    """Minimum Bayes risk decoding (Kumar and Byrne 2004).

    Each candidate is compared with all the candidates, which serve as equally weighted references.
    A result's `score` is its expected utility.

    Args:
        candidates: The search that finds the candidates. It must return at least two.
        utility: "bleu", "chrf", "edit", or a function of an output and a reference.
        num_results: How many distinct outputs to return.
        min_length: If above 0, it replaces the `min_length` of `candidates`.
        max_length: If given, it replaces the `max_length` of `candidates`.

    >>> Mbr(Sampling(temperature=0.7, num_results=64), utility="bleu").num_results
    1
    """

    candidates: Search = field(default_factory=lambda: Sampling(top_k=10, num_results=32))
    utility: Reward = "chrf"
    num_results: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        reward_function(self.utility)
        count = getattr(self.candidates, "num_results", 1)
        if count < 2 or isinstance(self.candidates, HostSearch):
            raise ValueError("Mbr chooses among several, as from Sampling(num_results=32).")
        if not 1 <= self.num_results <= count:
            raise ValueError(f"num_results must be 1 to the {count} candidates.")

    def run_on_host(
        self, run: RunSearch, sources: Sequence[Any], decode: Decode
    ) -> Iterator[IndexedResult]:
        """Yields each source's best distinct candidates, ranked by expected utility."""
        search = replace(
            self.candidates,
            min_length=self.min_length or self.candidates.min_length,
            max_length=self.max_length or self.candidates.max_length,
        )
        for index, found in run(search, sources):
            outputs = zip(found["tokens"], found["length"][: found["count"]], strict=False)
            texts = [decode(tokens[:length].tolist()) for tokens, length in outputs]
            utilities = self._expected_utilities(texts)
            chosen = sorted(utilities, key=utilities.__getitem__, reverse=True)[: self.num_results]
            ranks = [texts.index(text) for text in chosen]
            kept = {name: array[ranks] if array.ndim else array for name, array in found.items()}
            scores = np.array([utilities[text] for text in chosen])
            yield index, {**kept, "count": np.array(len(chosen)), "score": scores}

    def _expected_utilities(self, texts: list[str]) -> dict[str, float]:
        """Returns the mean utility of each distinct text, with all of `texts` as references."""
        utility, counts = reward_function(self.utility), Counter(texts)
        return {
            text: sum(n * utility(text, reference) for reference, n in counts.items()) / len(texts)
            for text in counts
        }

    def get_config(self) -> dict[str, Any]:
        return dict(keras.saving.serialize_keras_object(vars(self)))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
