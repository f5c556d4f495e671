"""What a model that writes sequences does once it is trained: search, score and export."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.calibration.calibrators import Focus
from kseq.calibration.fitting import Forced
from kseq.data import Codec, Glossary, Hypothesis, PairFiles
from kseq.data.answers import Steering, answer
from kseq.data.codec import Item, as_items
from kseq.data.examples import Row, Skipped
from kseq.data.feeds import Arrays, Batching, Feed, PairFeed, Weights
from kseq.data.incomplete import allow_incomplete, map_result, require_complete
from kseq.data.packed import PackedPairs
from kseq.data.results import LengthLimit, Progress, checked_answers, outputs, unanswered
from kseq.data.shards import ShardFeed
from kseq.data.unread import unknown_text
from kseq.layers.types import Config, Tensor
from kseq.metrics.text import TextScores, text_scores
from kseq.models.base import BATCH_TOKENS, TaskModel
from kseq.models.decoding import checked_search, extras, named_arrays, search_in_batches
from kseq.models.export_plan import ExportPlan
from kseq.models.graphs import needs_static_shapes
from kseq.models.seq2seq_export import seq2seq_plan
from kseq.objectives.sequence import picked
from kseq.search import Beam, Constraint, Scorer, Search
from kseq.search.base import IMPOSSIBLE, HostSearch, Result
from kseq.search.constraints import banned_texts
from kseq.search.wrapping import forced
from kseq.training.devices import gpu_generation

_SEARCH_ROWS = 64  # Hypotheses in a batch. More would wait longer for their slowest.
_GPU_SEARCH_ROWS = 512  # A GPU's step takes about as long for these.


def codec_setting(name: str) -> Any:
    def change(model: Any, value: Any) -> None:
        model.codec = replace(model.codec, **{name: value})

    return property(lambda model: getattr(model.codec, name), change)


class Generator(TaskModel):
    """The base of `Seq2Seq` and `Ensemble`, which write its first three methods.

    Attributes:
        search, constraints: What `predict` and export use by default. They are saved.
        is_global: Whether its scores are normalised over whole outputs, not at each step.
        is_calibrated: Whether its outputs have a `confidence`.
    """

    task = "seq2seq"
    reads_prompts = False  # Whether a source is the start of a text, which may be blank.

    codec: Codec
    search: Search
    is_global: bool
    is_calibrated: bool

    # No weight depends on these, so you may change them at any time.
    max_source_length = codec_setting("max_source_length")
    max_target_length = codec_setting("max_target_length")
    copy_wordless = codec_setting("copy_wordless")
    source_prefix = codec_setting("source_prefix")
    translation_prefixes = codec_setting("translation_prefixes")
    split_sentences = codec_setting("split_sentences")

    def __init__(self, constraints: Sequence[Constraint] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.constraints = constraints

    def scorer(self, source: Tensor) -> Scorer:
        """What a search needs to know of padded ids `(batch, time)`."""
        raise NotImplementedError

    def step_scores(self, inputs: tuple[Tensor, Tensor], expected: Tensor) -> Tensor:
        """The scores that `scorer` gives along `expected`, `(batch, time, vocabulary)`, at once."""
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
        found = search(scorer if prefixes is None else forced(scorer, prefixes))
        if scorer.token_ids:
            found = found._replace(tokens=scorer.token_ids(found.tokens))
        confidence = {"confidence": ops.exp(found.raw_score)} if self.is_calibrated else {}
        return named_arrays(found, scorer) | confidence

    def preprocess(self, sources: Iterable[Item], targets: Iterable[Item]) -> Arrays:
        """One padded batch `(inputs, expected ids)`, for a call or for `train_on_batch`."""
        pairs = self.codec.encode_pairs(sources, targets)
        return PackedPairs.of(pairs).batch(np.arange(len(pairs)), self.codec.special_ids)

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
        search, rules = self._checked(search, constraints, prefixed)

        def run(search: Search, queries: Sequence[Any]) -> Iterator[Result]:
            if isinstance(search, HostSearch):
                return search.drive(run, queries, self.codec.as_text)
            graph = self._graph(
                (search, [(type(one), vars(one)) for one in rules], prefixed),
                lambda inputs: self.search_ids(inputs[0], search, *extras(rules, *inputs[1:])),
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

    def _checked(
        self, search: Search | None, constraints: Sequence[Constraint] | None, prefixed: bool
    ) -> tuple[Search, tuple[Constraint, ...]]:
        search = checked_search(search or self.search, self.max_target_length)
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
        graph = self._graph("score", lambda batch: picked(self.step_scores(*batch), batch[1]))
        scores = {}
        for index, tokens, row in self._each_pair(graph, sources, targets):
            real = row[: len(tokens)]
            scores[index] = np.where(real < IMPOSSIBLE / 2, -np.inf, real)
        return [scores[index] for index in range(len(scores))]

    def follow(
        self, sources: Iterable[Item], targets: Iterable[Item]
    ) -> Iterator[tuple[int, Forced]]:
        """Each pair's place and all that the model predicts along its target, in any order."""

        def along(batch: Arrays) -> dict[str, Tensor]:
            (source, _), expected = batch
            scorer, arrays = self.scorer(source), {"scores": self.step_scores(*batch)}
            if scorer.attends:
                weights, mask = self.attention_along(source, expected), scorer.source_mask
                arrays |= {"attention": weights, "mask": mask}
                arrays |= Focus.of_outputs(weights, mask)._asdict()
            return arrays

        for index, tokens, row in self._each_pair(self._graph("follow", along), sources, targets):
            time, attention, focus = len(tokens), None, None
            if "attention" in row:
                attention = row["attention"][:time, row["mask"]]
                focus = Focus(row["coverage"][:time], row["entropy"][:time])
            yield index, Forced(tokens, row["scores"][:time], attention, focus)

    def _each_pair(
        self, graph: Callable[[Any], Any], sources: Iterable[Item], targets: Iterable[Item]
    ) -> Iterator[tuple[int, np.ndarray, Any]]:
        """Each pair's place, its target with the end token, and its row of what `graph` gives."""
        pairs, ids = self.codec.encode_pairs(sources, targets), self.codec.special_ids
        batching = Batching(BATCH_TOKENS, static_shapes=needs_static_shapes())
        for indices, arrays in PairFeed(PackedPairs.of(pairs), ids, batching).epoch(0):
            batch = graph(arrays)
            for row, index in enumerate(indices):
                own = keras.tree.map_structure(lambda array, row=row: array[row], batch)
                yield int(index), np.array([*pairs[index][1], ids.end]), own

    def _graph_settings(self) -> Any:
        return self.max_source_length, self.max_target_length

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        return self.codec.encode_rows(rows, skipped)

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        return PairFeed(PackedPairs.of(examples), self.codec.special_ids, batching, weights)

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

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, self.codec.special_ids.pad), "float32")

    def export_plan(  # type: ignore[override]
        self,
        search: Search | None = None,
        constraints: Sequence[Constraint] | None = None,
        prefixes: bool = False,
    ) -> ExportPlan:
        """With `prefixes`, the file takes the start of the output beside each source."""
        if not isinstance(prefixes, bool):
            raise ValueError("A file takes its prefixes when it runs: export with prefixes=True.")
        search, rules = self._checked(search, constraints, prefixes)
        return seq2seq_plan(self, search, rules, prefixes)

    def get_config(self) -> Config:
        own = {"search": self.search, "constraints": list(self.constraints)}
        return {
            **super().get_config(),
            **keras.saving.serialize_keras_object(own),
            "codec": self.codec.get_config(),
        }
