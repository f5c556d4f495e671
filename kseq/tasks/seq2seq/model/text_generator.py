"""The base class of models that write text: their searching, scoring and batching."""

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
from kseq.data.inputs import Item, as_items, unknown_text_message
from kseq.data.pairs.files import PairFiles
from kseq.data.results import (
    Hypothesis,
    IndexedOutputs,
    LengthLimit,
    Progress,
    best_outputs,
    describe_input_errors,
    require_complete_hypotheses,
)
from kseq.layers.types import Config, Tensor
from kseq.metrics.text import TextScores, text_scores
from kseq.models.decoding import search_outputs
from kseq.models.generator import ConditionalGenerator
from kseq.models.graphs import Graph, run_in_batches
from kseq.search import Beam, Constraint, Scorer, Search
from kseq.search.base import HostSearch, IndexedResult
from kseq.search.constraints import banned_texts
from kseq.search.wrapping import with_forced_prefixes
from kseq.tasks.seq2seq.data.answers import Prefixed, Query, Steering, answer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary, as_glossary
from kseq.tasks.seq2seq.data.packed import PackedPairs
from kseq.tasks.seq2seq.data.passes import Passes
from kseq.tasks.seq2seq.data.shards import ShardFeed
from kseq.tasks.seq2seq.data.steps.reading import SentenceReader
from kseq.tasks.seq2seq.data.steps.writing import SentenceWriter
from kseq.training.devices import gpu_generation

_SEARCH_ROWS = 64  # Hypotheses in a batch. A larger batch waits longer for its slowest row.
_GPU_SEARCH_ROWS = 512  # On a GPU, a step takes about as long for this many.


def codec_property(name: str) -> Any:
    """Returns a property that reads the field `name` of a model's codec, and can replace it."""

    def setter(model: Any, value: Any) -> None:
        model.codec = replace(model.codec, **{name: value})

    return property(lambda model: getattr(model.codec, name), setter)


class TextGenerator(ConditionalGenerator):
    """The base class of `Seq2Seq`, `Ensemble` and `LanguageModel`.

    Attributes:
        search: The search that `predict` and export use by default. It is saved.
        constraints: The constraints that they use by default. They are saved too.
        codec: Converts text to checked ids, and ids to text.
    """

    task = "seq2seq"
    reads_prompts = False  # Whether a source is the start of a text, which may be blank.

    codec: Codec

    # No weight depends on these, so you may change them at any time.
    max_source_length = codec_property("max_source_length")
    max_target_length = codec_property("max_target_length")
    copy_wordless = codec_property("copy_wordless")
    source_prefix = codec_property("source_prefix")
    translation_prefixes = codec_property("translation_prefixes")
    split_sentences = codec_property("split_sentences")
    is_translator = codec_property("is_translator")
    special_ids = codec_property("special_ids")

    def __init__(self, constraints: Sequence[Constraint] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.constraints = constraints

    def scorer(self, source: Tensor) -> Scorer:
        """Encodes padded ids `(batch, time)`, and returns the scorer that a search needs."""
        raise NotImplementedError

    def attention_along(self, source: Tensor, expected: Tensor) -> Tensor:
        """Returns the attention at each step of `expected`, shape `(batch, time, source)`."""
        raise NotImplementedError

    @property
    def is_global(self) -> bool:
        """Whether scores are normalised over whole outputs, not at each step."""
        return False

    @property
    def is_calibrated(self) -> bool:
        """Whether outputs have a `confidence`."""
        return False

    @property
    def scores_kind(self) -> str:
        """The kind of the model's scores: "global", "calibrated" or "local"."""
        return "global" if self.is_global else "calibrated" if self.is_calibrated else "local"

    def constrained(self, scorer: Scorer, constraints: Sequence[Constraint]) -> Scorer:
        """Returns `scorer` with each constraint applied in turn."""
        for constraint in constraints:
            scorer = constraint(scorer, self.codec.encode_phrase)
        return scorer

    def search_ids(
        self,
        source: Tensor,
        search: Search,
        constraints: Sequence[Constraint] = (),
        prefixes: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Encodes and searches a batch. This one graph serves `generate` and the exported file.

        Returns:
            The fields of `kseq.search.Found`; `source_length`, the length of the encoder's memory;
                and, for a calibrated model, `confidence`.
        """
        mask = ops.cast(ops.not_equal(source, self.codec.special_ids.pad), "int32")
        keys = ops.sum(mask * (source + 1) * (97 * ops.arange(ops.shape(source)[1]) + 31), axis=1)
        scorer = self.constrained(replace(self.scorer(source), source_keys=keys), constraints)
        result = search(scorer if prefixes is None else with_forced_prefixes(scorer, prefixes))
        if scorer.token_ids:
            result = result._replace(tokens=scorer.token_ids(result.tokens))
        confidence = {"confidence": ops.exp(result.raw_score)} if self.is_calibrated else {}
        return search_outputs(result, scorer) | confidence

    def preprocess(self, sources: Iterable[Item], targets: Iterable[Item]) -> Arrays:
        """Encodes pairs as one padded batch, for a call or for `train_on_batch`.

        Args:
            sources: Texts, or lists of ids.
            targets: The target of each source.

        Returns:
            `((source ids, target ids after the start id), expected ids)`, each `(batch, time)`.
        """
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
        """Returns the best output for each source.

        Args:
            x: The sources: texts, or lists of ids.
            batch_size: The number of sources to search at once. The default suits the device.
            verbose: 1 shows Keras's progress bar, unless `progress` is given.
            strict: Whether to raise `IncompleteError` if an input cannot be read in full, or its
                best output lacks a part. Otherwise a warning names those lines.
            progress: A function that is called with the number of sentences done, and the total.
            **options: Other arguments of `generate`, such as `search`.

        Returns:
            A text for each source, or a list of ids if the model has no target tokenizer.
        """
        if verbose == 1 and progress is None:
            bar = keras.utils.Progbar(None, unit_name="source")

            def progress(done: int, total: int) -> None:
                bar.target = total
                bar.update(done)

        options |= {"strict": strict, "progress": progress}
        return map_result(best_outputs, self.generate, x, batch_size, **options)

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
        task: str | None = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Hypothesis]]:
        """Searches for each source's best hypotheses, with their scores and attention.

        Args:
            sources: Texts, or lists of ids.
            batch_size: The number of sources to search at once. The default suits the device.
            search: A search to use in place of the model's own.
            constraints: Constraints to use in place of the model's own.
            prefixes: For each source the start of its output, which may be empty.
            typed: Like `prefixes`, but texts that may stop in the middle of a word. Give only one
                of the two.
            glossary: Terms whose translations must appear in the output if the source has them.
            task: One of the model's `translation_prefixes`, or a part of one such as "French".
                It applies to each text that does not start with a prefix of its own.
            strict: Whether to raise `IncompleteError` if an input cannot be read in full, or its
                best output lacks a part. Otherwise a warning names those lines.
            progress: A function that is called with the number of sentences done, and the total.

        Returns:
            For each source its hypotheses, best first. A blank source has one empty hypothesis.
        """
        glossary = as_glossary(glossary)
        prefixed = prefixes is not None or typed is not None or self.forces(glossary)
        search, rules = self.checked_settings(search, constraints, prefixed)

        def run(search: Search, queries: Sequence[Any]) -> Iterator[IndexedResult]:
            if isinstance(search, HostSearch):
                return search.run_on_host(run, queries, self.codec.as_text)
            graph = self._cached_graph(
                (search, [(type(rule), vars(rule)) for rule in rules], prefixed),
                lambda inputs: self.search_ids(inputs[0], search, rules, *inputs[1:]),
            )
            max_rows = _SEARCH_ROWS if gpu_generation() is None else _GPU_SEARCH_ROWS
            rows = batch_size or max(1, max_rows // getattr(search, "width", 1))
            return search_in_batches(graph, rows, self.codec.special_ids.pad, queries)

        passes = Passes(self.text_steps(search, rules, glossary))
        steering = Steering(prefixes, typed, glossary, task, prefixed)
        answers = answer(passes, sources, partial(run, search), progress, steering)
        return require_complete_hypotheses(answers, strict)

    def text_steps(
        self, search: Search, constraints: Sequence[Constraint], glossary: Glossary | None
    ) -> SentenceWriter:
        """Returns the steps around the search. They serve `generate` and the exported file."""
        codec = self.codec
        if any(constraint.whole_output for constraint in constraints):
            codec = replace(codec, split_sentences=False, copy_wordless=False, is_translator=False)
        limit = LengthLimit(search, self.reads_prompts, self.is_global)
        reader = SentenceReader(codec, glossary, self.reads_prompts)
        return SentenceWriter(reader, limit, banned_texts(constraints))

    def forces(self, glossary: Glossary | None) -> bool:
        """Returns whether a missing term of `glossary` gets a second, forced search."""
        return bool(glossary and glossary.has_terms and not getattr(self, "shortlist", None))

    def checked_settings(
        self, search: Search | None, constraints: Sequence[Constraint] | None, prefixed: bool
    ) -> tuple[Search, tuple[Constraint, ...]]:
        """Returns the search and constraints to use, by default the model's. Raises if unfit."""
        search = self.resolve_search(search)
        if self.is_global:
            search.check_global()
        rules = self.constraints if constraints is None else constraints
        if not isinstance(rules, Sequence) or not all(isinstance(x, Constraint) for x in rules):
            raise TypeError(f"constraints is a list such as [NoRepeats(3)], not {rules!r:.60}.")
        if (rules or prefixed) and getattr(self, "shortlist", None):
            raise ValueError("Constraints and prefixes need all tokens. Drop the shortlist.")
        for constraint in rules:  # Checked now, so that no error comes from a trace.
            for phrase in constraint.phrases:
                self.codec.encode_phrase(phrase)
        if self.is_global and (prefixed or any(rule.whole_output for rule in rules)):
            # A limit that follows the source's length could cut outputs that the user asked for.
            search = replace(search, length_ratio=None) if isinstance(search, Beam) else search
        return search, tuple(rules)

    def score(
        self, sources: Iterable[Item], targets: Iterable[Item], *, strict: bool = True
    ) -> np.ndarray:
        """Returns the log-probability of each target, with its end token, given its source.

        Args:
            sources: Texts, or lists of ids.
            targets: The target of each source.
            strict: Whether to raise `IncompleteError` if an imported vocabulary cannot spell a part
                of a pair, whose score then says nothing of that part.

        Returns:
            The scores, shape `(pairs,)`, with `-inf` for a target that the shortlist cannot spell.
            A global model's scores lack the normaliser, so they compare only the targets of
            one source.
        """
        sources, targets = as_items(sources, "sources"), as_items(targets, "targets")
        totals = [scores.sum() for scores in self.token_scores(sources, targets)]
        errors = [
            unknown_text_message(self.codec.source_tokenizer, source, line)
            or unknown_text_message(self.codec.target_tokenizer, target, line)
            for line, (source, target) in enumerate(zip(sources, targets, strict=True), 1)
        ]
        return require_complete(np.array(totals, "float32"), describe_input_errors(errors), strict)

    def token_scores(self, sources: Iterable[Item], targets: Iterable[Item]) -> list[np.ndarray]:
        """Returns the score of each target token. Their sum is the pair's `score`.

        Args:
            sources: Texts, or lists of ids.
            targets: The target of each source.

        Returns:
            For each pair an array with one score for each target token, and one for the end token.
        """
        return self.score_examples(self.codec.encode_pairs(sources, targets))

    def teacher_force(
        self, sources: Iterable[Item], targets: Iterable[Item]
    ) -> Iterator[tuple[int, TeacherForcedPair]]:
        """Yields each pair's index and the model's predictions along its target, in any order."""

        def outputs_along(batch: Arrays) -> dict[str, Tensor]:
            (source, _), expected = batch
            scorer, arrays = self.scorer(source), {"scores": self.step_scores(*batch)}
            if scorer.attends:
                weights, mask = self.attention_along(source, expected), scorer.source_mask
                arrays |= {"attention": weights, "mask": mask}
                arrays |= AttentionSummary.of_outputs(weights, mask)._asdict()
            return arrays

        pairs = self.codec.encode_pairs(sources, targets)
        graph = self._cached_graph("teacher_force", outputs_along)
        for index, row in run_in_batches(graph, pairs, self.collate, lengths=self.example_lengths):
            tokens = np.array([*pairs[index][1], self.special_ids.end])
            time, attention, summary = len(tokens), None, None
            if "attention" in row:
                attention = row["attention"][:time, row["mask"]]
                summary = AttentionSummary(row["coverage"][:time], row["entropy"][:time])
            yield index, TeacherForcedPair(tokens, row["scores"][:time], attention, summary)

    def _graph_settings(self) -> object:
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
        pairs = self.codec.usable_pairs(x, batching.skip_counter())
        return ShardFeed(pairs, self.codec.special_ids, batching)

    def make_output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        pairs = self.encode_all(x, y, tolerance=1.0, quiet=True)  # `feed` judges what is skipped.
        sources, targets = zip(*pairs, strict=True)
        references = list(map(self.codec.as_text, targets))

        def score() -> TextScores:
            best = (ranked[0].tokens for ranked in allow_incomplete(self.generate, sources))
            return text_scores(list(map(self.codec.as_text, best)), references)

        return score

    def facts(self) -> dict[str, str]:
        constraints = ", ".join(type(constraint).__name__ for constraint in self.constraints)
        shortlist = getattr(self, "shortlist", None)
        facts = {"scores": self.scores_kind, "constraints": constraints}
        facts["shortlist"] = f"{len(shortlist):,} tokens" if shortlist else ""
        return {label: fact for label, fact in facts.items() if fact} | self.codec.facts()

    def get_config(self) -> Config:
        constraints = keras.saving.serialize_keras_object(list(self.constraints))
        return super().get_config() | {"constraints": constraints, "codec": self.codec.get_config()}


def search_in_batches(
    graph: Graph, batch_size: int, pad_id: int, queries: Sequence[Query]
) -> IndexedOutputs:
    """Runs `graph` on padded sources and, if the queries have them, on their padded prefixes."""

    def collate(batch: list[Any], shape: BatchShape) -> tuple[np.ndarray, ...]:
        length = bucket_length(max(len(ids) for sides in batch for ids in sides))
        return tuple(pad(side, pad_id, (len(batch), length)) for side in zip(*batch, strict=True))

    parts = [query if isinstance(query, Prefixed) else (query,) for query in queries]
    return run_in_batches(graph, parts, collate, batch_size, lambda sides: list(map(len, sides)))
