"""What a model that writes sequences does once it is trained: search, score and export."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.calibration.calibrators import AttentionSummary
from kseq.calibration.fitting import TeacherForcedPair
from kseq.data.batching.batcher import BatchShape, bucket_length, pad
from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays, Batching, Feed, Weights
from kseq.data.incomplete import allow_incomplete, map_result, require_complete
from kseq.data.inputs import Item, as_items, unknown_text
from kseq.data.pairs.files import PairFiles
from kseq.data.results import (
    Hypothesis,
    IndexedOutputs,
    LengthLimit,
    Progress,
    checked_answers,
    outputs,
    unanswered,
)
from kseq.layers.types import Config, Tensor
from kseq.metrics.text import TextScores, text_scores
from kseq.models.decoding import named_arrays
from kseq.models.generator import ConditionalGenerator
from kseq.models.graphs import Graph, run_in_batches
from kseq.search import Beam, Constraint, Scorer, Search
from kseq.search.base import HostSearch, IndexedResult
from kseq.search.constraints import banned_texts
from kseq.search.wrapping import with_forced_prefixes
from kseq.tasks.seq2seq.data.answers import Prefixed, Query, Steering, answer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.packed import PackedPairs
from kseq.tasks.seq2seq.data.shards import ShardFeed
from kseq.training.devices import gpu_generation

_SEARCH_ROWS = 64  # Hypotheses in a batch. More would wait longer for their slowest.
_GPU_SEARCH_ROWS = 512  # A GPU's step takes about as long for these.


def codec_setting(name: str) -> Any:
    def change(model: Any, value: Any) -> None:
        model.codec = replace(model.codec, **{name: value})

    return property(lambda model: getattr(model.codec, name), change)


class TextGenerator(ConditionalGenerator):
    """The base of `Seq2Seq` and `Ensemble`, and of `LanguageModel`.

    Attributes:
        search, constraints: What `predict` and export use by default. They are saved.
        is_global: Whether its scores are normalised over whole outputs, not at each step.
        is_calibrated: Whether its outputs have a `confidence`.
    """

    task = "seq2seq"
    reads_prompts = False  # Whether a source is the start of a text, which may be blank.

    codec: Codec
    is_global: bool
    is_calibrated: bool

    # No weight depends on these, so you may change them at any time.
    max_source_length = codec_setting("max_source_length")
    max_target_length = codec_setting("max_target_length")
    copy_wordless = codec_setting("copy_wordless")
    source_prefix = codec_setting("source_prefix")
    translation_prefixes = codec_setting("translation_prefixes")
    split_sentences = codec_setting("split_sentences")
    special_ids = codec_setting("special_ids")

    def __init__(self, constraints: Sequence[Constraint] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.constraints = constraints

    def scorer(self, source: Tensor) -> Scorer:
        """What a search needs to know of padded ids `(batch, time)`."""
        raise NotImplementedError

    def attention_along(self, source: Tensor, expected: Tensor) -> Tensor:
        """The attention of each step of `expected`, `(batch, time, source)`."""
        raise NotImplementedError

    @property
    def scores_kind(self) -> str:
        return "global" if self.is_global else "calibrated" if self.is_calibrated else "local"

    def search_ids(
        self,
        source: Tensor,
        search: Search,
        constraints: Sequence[Constraint] = (),
        prefixes: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Encode and search: the one graph behind `generate` and the exported file.

        Returns the fields of `kseq.search.Found`, `source_length`, which is the memory's, and
        for a calibrated model `confidence`.
        """
        real = ops.cast(ops.not_equal(source, self.codec.special_ids.pad), "int32")
        keys = ops.sum(real * (source + 1) * (97 * ops.arange(ops.shape(source)[1]) + 31), axis=1)
        scorer = replace(self.scorer(source), source_keys=keys)
        for constraint in constraints:
            scorer = constraint(scorer, self.codec.encode_phrase)
        found = search(scorer if prefixes is None else with_forced_prefixes(scorer, prefixes))
        if scorer.token_ids:
            found = found._replace(tokens=scorer.token_ids(found.tokens))
        confidence = {"confidence": ops.exp(found.raw_score)} if self.is_calibrated else {}
        return named_arrays(found, scorer) | confidence

    def preprocess(self, sources: Iterable[Item], targets: Iterable[Item]) -> Arrays:
        """One padded batch `(inputs, expected ids)`, for a call or for `train_on_batch`."""
        return self.collate(self.codec.encode_pairs(sources, targets))

    def collate(self, examples: Sequence[Any], shape: BatchShape = None) -> Arrays:
        return PackedPairs.of(examples).batch(np.arange(len(examples)), self.special_ids, shape)

    def predict(
        self,
        x: Iterable[Item],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> list[Any]:
        """The best output for each source, with the options of `generate`: text, or else ids.

        `verbose=1` shows Keras's progress bar.
        """
        if verbose == 1 and progress is None:
            bar = keras.utils.Progbar(None, unit_name="source")

            def progress(done: int, total: int) -> None:
                bar.target = total
                bar.update(done)

        options |= {"strict": strict, "progress": progress}
        return map_result(outputs, self.generate, x, batch_size, **options)

    def generate(
        self,
        sources: Iterable[Item],
        batch_size: int | None = None,
        *,
        search: Search | None = None,
        constraints: Sequence[Constraint] | None = None,
        prefixes: Iterable[Item] | None = None,
        typed: Iterable[str] | None = None,
        glossary: Glossary | Mapping[str, str] | None = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Hypothesis]]:
        """For each source its hypotheses, best first, with their scores and attention.

        A blank source has one empty hypothesis.

        Args:
            search, constraints: In place of the model's own.
            prefixes: For each source the start of its output, which may be empty.
            typed: In place of `prefixes`: texts that may stop in the middle of a word.
            glossary: Terms that must appear in an output whose source has them.
            strict: Whether to raise `IncompleteError` if an input cannot be read in full, or its
                best output lacks a part. Otherwise a warning names those lines.
        """
        steering = Steering(prefixes, typed, glossary)
        prefixed = steering.is_used
        search, rules = self.checked_settings(search, constraints, prefixed)

        def run(search: Search, queries: Sequence[Any]) -> Iterator[IndexedResult]:
            if isinstance(search, HostSearch):
                return search.run_on_host(run, queries, self.codec.as_text)
            graph = self._graph(
                (search, [(type(one), vars(one)) for one in rules], prefixed),
                lambda inputs: self.search_ids(inputs[0], search, rules, *inputs[1:]),
            )
            most = _SEARCH_ROWS if gpu_generation() is None else _GPU_SEARCH_ROWS
            rows = batch_size or max(1, most // getattr(search, "width", 1))
            return search_in_batches(graph, rows, self.codec.special_ids.pad, queries)

        codec, banned = self.codec_under(rules), banned_texts(rules)
        limit = LengthLimit(search, self.reads_prompts, self.is_global)
        answers = answer(codec, sources, partial(run, search), progress, steering, limit, banned)
        return checked_answers(answers, strict)

    def codec_under(self, constraints: Sequence[Constraint]) -> Codec:
        if any(constraint.whole_output for constraint in constraints):
            return replace(self.codec, split_sentences=False, copy_wordless=False)
        return self.codec

    def checked_settings(
        self, search: Search | None, constraints: Sequence[Constraint] | None, prefixed: bool
    ) -> tuple[Search, tuple[Constraint, ...]]:
        search = self.checked_search(search)
        if self.is_global:
            search.check_global()
        given = self.constraints if constraints is None else constraints
        if not (isinstance(given, Sequence) and all(isinstance(one, Constraint) for one in given)):
            raise TypeError(f"constraints is a list such as [NoRepeats(3)], not {given!r:.60}.")
        if (given or prefixed) and getattr(self, "shortlist", None):
            raise ValueError("Constraints and prefixes need all tokens. Drop the shortlist.")
        for constraint in given:  # Here, so that a mistake is not reported from inside a trace.
            for phrase in constraint.phrases:
                self.codec.encode_phrase(phrase)
        if self.is_global and (prefixed or any(one.whole_output for one in given)):
            # The source's length would limit outputs that the user has asked for.
            search = replace(search, length_ratio=None) if isinstance(search, Beam) else search
        return search, tuple(given)

    def score(
        self, sources: Iterable[Item], targets: Iterable[Item], *, strict: bool = True
    ) -> np.ndarray:
        """The log-probability of each target, with its end token, given its source.

        It is `-inf` for a target that the shortlist cannot spell. A global model's scores lack
        the normaliser, so they compare only the targets of one source.

        Args:
            strict: Whether to raise `IncompleteError` if an imported vocabulary cannot spell a
                part of a pair, whose score then says nothing of that part.
        """
        sources, targets = as_items(sources, "sources"), as_items(targets, "targets")
        totals = [scores.sum() for scores in self.token_scores(sources, targets)]
        errors = [
            unknown_text(self.codec.source_tokenizer, source, line)
            or unknown_text(self.codec.target_tokenizer, target, line)
            for line, (source, target) in enumerate(zip(sources, targets, strict=True), 1)
        ]
        return require_complete(np.array(totals, "float32"), unanswered(errors), strict)

    def token_scores(self, sources: Iterable[Item], targets: Iterable[Item]) -> list[np.ndarray]:
        """The terms of `score`: for each pair, one for each target token and the end token."""
        return self.score_examples(self.codec.encode_pairs(sources, targets))

    def follow(
        self, sources: Iterable[Item], targets: Iterable[Item]
    ) -> Iterator[tuple[int, TeacherForcedPair]]:
        """Each pair's place and all that the model predicts along its target, in any order."""

        def along(batch: Arrays) -> dict[str, Tensor]:
            (source, _), expected = batch
            scorer, arrays = self.scorer(source), {"scores": self.step_scores(*batch)}
            if scorer.attends:
                weights, mask = self.attention_along(source, expected), scorer.source_mask
                arrays |= {"attention": weights, "mask": mask}
                arrays |= AttentionSummary.of_outputs(weights, mask)._asdict()
            return arrays

        graph, pairs = self._graph("follow", along), self.codec.encode_pairs(sources, targets)
        for index, row in run_in_batches(graph, pairs, self.collate, lengths=self.example_lengths):
            tokens = np.array([*pairs[index][1], self.special_ids.end])
            time, attention, focus = len(tokens), None, None
            if "attention" in row:
                attention = row["attention"][:time, row["mask"]]
                focus = AttentionSummary(row["coverage"][:time], row["entropy"][:time])
            yield index, TeacherForcedPair(tokens, row["scores"][:time], attention, focus)

    def _graph_settings(self) -> Any:
        return self.max_source_length, self.max_target_length

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        return self.codec.encode_rows(rows, skipped)

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        return PackedPairs.of(examples).feed(self.special_ids, batching, weights)

    def feed(
        self,
        x: Any,
        y: Any,
        batching: Batching,
        steps: int | None = None,
        sample_weight: Any = None,
    ) -> Feed:
        if not (isinstance(x, PairFiles) and y is None and sample_weight is None):
            return super().feed(x, y, batching, steps, sample_weight)
        pairs = self.codec.usable_pairs(x, batching.skipped())
        return ShardFeed(pairs, self.codec.special_ids, batching)

    def output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        pairs = self.encode_all(x, y, tolerance=1.0, quiet=True)  # `feed` judges what is skipped.
        sources, targets = zip(*pairs, strict=True)
        references = list(map(self.codec.as_text, targets))

        def score() -> TextScores:
            best = (found[0].tokens for found in allow_incomplete(self.generate, sources))
            return text_scores(list(map(self.codec.as_text, best)), references)

        return score

    def facts(self) -> dict[str, str]:
        return self.codec.facts()

    def get_config(self) -> Config:
        constraints = keras.saving.serialize_keras_object(list(self.constraints))
        return {
            **super().get_config(),
            "constraints": constraints,
            "codec": self.codec.get_config(),
        }


def search_in_batches(
    graph: Graph, batch_size: int, pad_id: int, queries: Sequence[Query]
) -> IndexedOutputs:
    """Runs `graph` on padded sources and, if the queries have them, on their padded prefixes."""

    def collate(batch: list[Any], shape: BatchShape) -> tuple[np.ndarray, ...]:
        length = bucket_length(max(len(ids) for sides in batch for ids in sides))
        return tuple(pad(side, pad_id, (len(batch), length)) for side in zip(*batch, strict=True))

    parts = [query if isinstance(query, Prefixed) else (query,) for query in queries]
    return run_in_batches(graph, parts, collate, batch_size, lambda sides: list(map(len, sides)))
