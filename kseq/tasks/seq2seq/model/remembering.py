"""How a `Seq2Seq` takes a correction, and learns its terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kseq.data.batching.feeds import Arrays
from kseq.data.inputs import Item
from kseq.layers import Memory
from kseq.layers.memory import check_similarity
from kseq.layers.types import Tensor
from kseq.objectives.sequence import gather_tokens
from kseq.search import Constraint, Greedy, Search
from kseq.search.base import log_softmax
from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.passes import passes_of
from kseq.tasks.seq2seq.data.steps.corrected_terms import (
    checked_terms,
    with_corrected_terms,
    with_own_prefix,
)
from kseq.tasks.seq2seq.data.steps.writing import SentenceWriter
from kseq.tasks.seq2seq.model import correction_memory
from kseq.tasks.seq2seq.model.term_finding import find_terms
from kseq.tasks.seq2seq.model.text_generator import TextGenerator
from kseq.tasks.seq2seq.model.word_dependence import (
    compare_with_first,
    measure_dependence,
    split_words,
)


class Remembering(TextGenerator):
    """The base class of `Seq2Seq` that has `remember`."""

    corrections: Memory | None

    def remember(
        self,
        source: Item,
        target: Item,
        similarity: float | None = None,
        terms: Mapping[str, str] | None = None,
    ) -> dict[str, str]:
        """Stores a correction, so that the model answers `source` with `target` from now on.

        A translator also learns terms: the words of `source` that it did not know, with their
        translations in `target`. It then writes those in other sentences, as if from a glossary.
        No weight changes.

        Args:
            source: One sentence.
            target: The output that it should have.
            similarity: If given, a token of `target` to which the model gave under 5%, such as a
                rare word's, is also written in other outputs: wherever the decoder's features have
                at least this cosine similarity with its features here.
            terms: The terms to learn, in place of those that the model finds. `{}` is none.

        Returns:
            The terms that this correction has taught, such as `{"hedgehog": "Igel"}`.

        Raises:
            ValueError: If the model has a shortlist or is globally normalised, or if it is given
                `terms` but does not read and write text.
        """
        check_similarity(similarity)
        if self.is_global or self.shortlist:
            raise ValueError(
                "Corrections need the probabilities of all tokens, which this model lacks."
            )
        terms = checked_terms(self.codec, source, terms)
        passes = passes_of(self.codec)
        sentences = passes.sentence_ids(source, 1)
        if len(sentences) != 1:
            raise ValueError("A correction's source is one sentence, with a word in it.")

        def queries_and_scores(batch: Arrays) -> tuple[Tensor, Tensor]:
            inputs, expected = batch
            queries = self._queries(inputs[0], expected)
            return queries, gather_tokens(log_softmax(self(inputs)), expected)

        (sentence,) = (one for one in passes.read(source, 1) if one.ids)
        masked = sentence.masked(target) if isinstance(target, str) else target
        batch = self.preprocess(sentences, [masked])
        if terms is None:
            # If there are none, other weights may yet find some.
            terms = self._find_terms(source, target, sentence.ids, masked) or None
        graph = self._cached_graph("queries", queries_and_scores, settings=self.max_target_length)
        queries, scores, tokens = (rows[0] for rows in (*graph(batch), batch[1]))
        memory = self.corrections or Memory.empty(queries.shape[1])
        memory = correction_memory.with_correction(memory, queries, scores, tokens, similarity)
        source = with_own_prefix(self.codec, source)
        self.corrections = memory.with_case(source, target, similarity, terms)
        return dict(terms or {})

    def _find_terms(
        self, source: Item, target: Item, source_ids: list[int], masked_target: Item
    ) -> dict[str, str]:
        """Returns the terms of a correction, given what the network reads of its two sides."""
        codec, tokenizer = self.codec, self.codec.source_tokenizer
        if not (tokenizer and isinstance(source, str) and isinstance(target, str)):
            return {}
        prefix, sentence = codec.take_prefix(source)
        if not codec.translates(prefix):
            return {}
        # Neither graph depends on the corrections, so all calls share them.
        graph = partial(self._cached_graph, settings=self.max_target_length)
        compare = graph("compare", lambda batch: compare_with_first(self(batch[0]), batch[1]))
        search = graph("own", lambda ids: Greedy()(self.network_scorer(*self.encode(ids))).tokens)
        words = split_words(tokenizer, codec.source_vocabulary_size, source_ids)
        words = [word for word in words if word.tokens.start >= len(tokenizer.encode(prefix))]
        measure = partial(
            measure_dependence,
            lambda sources, ids: compare(self.preprocess(sources, [ids] * len(sources))),
            codec,
            source_ids,
            words,
        )
        terms = find_terms(
            words,
            lambda: measure(masked_target),
            lambda: measure(search(np.array([source_ids], "int32"))[0, 0]),
        )
        # A vocabulary may have changed a word, or lack one of its letters.
        return {
            term: translation
            for term, translation in terms.items()
            if term.lower() in sentence.lower() and translation.lower() in target.lower()
        }

    def text_steps(
        self, search: Search, constraints: Sequence[Constraint], glossary: Glossary | None
    ) -> SentenceWriter:
        writer = super().text_steps(search, constraints, glossary)
        if self.corrections is None or any(rule.whole_output for rule in constraints):
            return writer
        codec = with_corrected_terms(writer.reader.codec, self.corrections.cases, writer.banned)
        return replace(writer, reader=replace(writer.reader, codec=codec))

    def _queries(self, source: Tensor, expected: Tensor) -> Tensor:
        """Returns the query to the memory of corrections at each step of `expected`."""
        summary = correction_memory.summarize_source(*self.embed_source(source))
        make_scorer = partial(self.network_scorer, *self.encode(source))
        return correction_memory.queries_along(make_scorer, summary, source, expected)
