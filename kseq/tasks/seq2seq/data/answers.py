"""Turns users' sources into hypotheses, around a search that knows only ids."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kseq.data.inputs import Item, as_items, encode_each, is_wordless, unknown_text_message
from kseq.data.results import (
    DEFAULT_LENGTH_LIMIT,
    Hypothesis,
    LengthLimit,
    Progress,
    unpack_hypotheses,
)
from kseq.tasks.seq2seq.data.banned import without_banned
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.splicing import glossary_plan
from kseq.tasks.seq2seq.data.steering import SearchPlan, completion_plan, prefix_plan


class Prefixed(NamedTuple):
    """A query for a search: a source's ids, and the ids with which its output must start."""

    source: list[int]
    prefix: list[int]


Query: TypeAlias = list[int] | Prefixed
IdSearch: TypeAlias = Callable[[list[Query]], Iterable[tuple[int, Mapping[str, np.ndarray]]]]
"""A function that searches queries, and yields each one's index and results, in any order."""


class Steering(NamedTuple):
    """The options of `generate` that work through prefixes."""

    prefixes: Iterable[Item] | None = None
    typed: Iterable[str] | None = None
    glossary: Glossary | Mapping[str, str] | None = None

    @property
    def is_used(self) -> bool:
        return any(option is not None for option in self)


_NO_STEERING = Steering()


def answer(
    codec: Codec,
    sources: Iterable[Item],
    search: IdSearch,
    progress: Progress | None = None,
    steering: Steering = _NO_STEERING,
    limit: LengthLimit = DEFAULT_LENGTH_LIMIT,
    banned: Sequence[str] = (),
) -> list[list[Hypothesis]]:
    """Returns the hypotheses for each source, best first.

    It splits sources into sentences, runs `search` on those that need the network, and joins the
    results. A source that cannot be read gets one empty hypothesis, with an `error`.
    """
    sources = as_items(sources, "sources")
    starts = _start_plans(codec, len(sources), steering)
    glossary = _as_glossary(codec, steering.glossary)
    encoded, errors = encode_each(codec.sentence_ids, sources)
    sentences = [ids or [] for ids in encoded]
    answers: list[list[Hypothesis]] = [[] for _ in sources]
    jobs, copies = [], codec.copy_wordless
    for index, source in enumerate(sources):
        if not sentences[index]:
            answers[index] = [Hypothesis(codec.decode([]), [], error=errors[index])]
        elif copies and not starts[index] and isinstance(source, str) and is_wordless(source):
            assert codec.target_tokenizer is not None
            answers[index] = [Hypothesis(source, codec.target_tokenizer.encode(source))]
        else:
            # A prefix belongs to its source's first sentence.
            plans = [starts[index] or prefix_plan([])]
            plans += [prefix_plan([]) for _ in sentences[index][1:]]
            if glossary:
                parts = zip(codec.sentences(source), sentences[index], plans, strict=True)
                plans = [glossary_plan(glossary, codec, *part) for part in parts]
            jobs += [_Job(index, *job) for job in zip(sentences[index], plans, strict=True)]

    results = _run_plans(jobs, codec, search, limit, progress, steering.is_used)
    for index, numbers in itertools.groupby(range(len(jobs)), lambda n: jobs[n].source_index):
        combinations = _best_combinations([results[number] for number in numbers])
        hypotheses = [_join_sentences(parts, codec.special_ids.end) for parts in combinations]
        if error := unknown_text_message(codec.source_tokenizer, sources[index], index + 1):
            hypotheses = [replace(hypothesis, error=error) for hypothesis in hypotheses]
        answers[index] = without_banned(hypotheses, banned, index + 1)
    return answers


def _start_plans(codec: Codec, count: int, steering: Steering) -> list[SearchPlan | None]:
    """Returns for each of `count` sources the plan that forces its prefix or typed text, if any."""
    prefixes, typed, _ = steering
    if prefixes is not None and typed is not None:
        raise ValueError("Give prefixes or typed, not both.")
    if prefixes is None and typed is None:
        return [None] * count
    starts = as_items(prefixes, "prefixes") if typed is None else as_items(typed, "typed")
    if len(starts) != count:
        raise ValueError(f"There are {count} sources but {len(starts)} prefixes.")
    if typed is not None and not all(isinstance(start, str) for start in starts):
        raise ValueError("typed is a list of texts. Give ids as prefixes.")
    encoded = zip(starts, map(codec.encode_phrase, starts), strict=True)
    if typed is None:
        return [prefix_plan(ids) if ids else None for _, ids in encoded]
    return [completion_plan(codec, str(text)) if ids else None for text, ids in encoded]


def _as_glossary(codec: Codec, terms: Glossary | Mapping[str, str] | None) -> Glossary | None:
    """Returns `terms` as a `Glossary`, or None. Raises `ValueError` if the model works on ids."""
    if terms is not None and not (codec.source_tokenizer and codec.target_tokenizer):
        raise ValueError("A glossary needs a model that reads and writes text.")
    return terms if isinstance(terms, Glossary | None) else Glossary(terms)


class _Job(NamedTuple):
    """One sentence to search: the index of its source, its ids, and the plan that steers it."""

    source_index: int
    ids: list[int]
    plan: SearchPlan


def _run_plans(
    jobs: list[_Job],
    codec: Codec,
    search: IdSearch,
    limit: LengthLimit,
    progress: Progress | None,
    prefixed: bool,
) -> dict[int, list[Hypothesis]]:
    """Runs all the jobs' plans to their end, and returns the hypotheses by job number.

    In each round, the searches that the unfinished plans ask for share batches.
    """
    unknown_id = codec.target_tokenizer.unknown_id if codec.target_tokenizer else None
    pending = {number: next(job.plan) for number, job in enumerate(jobs)}
    done: dict[int, list[Hypothesis]] = {}
    while pending:
        requests = [(number, ids) for number, prefixes in pending.items() for ids in prefixes]
        queries = [Prefixed(jobs[n].ids, ids) if prefixed else jobs[n].ids for n, ids in requests]
        remaining = {number: len(prefixes) for number, prefixes in pending.items()}
        results: dict[int, list[list[Hypothesis]]] = {number: [] for number in pending}
        pending = {}
        for index, arrays in search(queries):
            number = requests[index][0]
            job, remaining[number] = jobs[number], remaining[number] - 1
            if hypotheses := unpack_hypotheses(arrays, codec.decode, unknown_id, limit):
                results[number].append(hypotheses)
            if remaining[number]:
                continue
            if not results[number]:
                raise ValueError(
                    f"Line {job.source_index + 1} has no output with a finite score. Either its "
                    "constraints, prefix and length limits leave none, or the weights hold NaN."
                )
            try:
                pending[number] = job.plan.send(results[number])
            except StopIteration as finished:
                done[number] = finished.value[0]
            except ValueError as error:
                raise ValueError(f"Line {job.source_index + 1}: {error}") from error
            if progress:
                progress(len(done), len(jobs))
    return done


def _best_combinations(choices: Sequence[Sequence[Hypothesis]]) -> list[Sequence[Hypothesis]]:
    """Returns the combinations of one hypothesis a sentence that have the highest total scores."""
    count = max(map(len, choices))
    if count == 1:
        return [[only for (only,) in choices]]
    beam: list[tuple[float, tuple[Hypothesis, ...]]] = [(0.0, ())]
    for hypotheses in choices:
        pairs = itertools.product(beam, hypotheses)
        longer = ((total + last.score, (*parts, last)) for (total, parts), last in pairs)
        beam = heapq.nlargest(count, longer, key=lambda scored: scored[0])
    return [parts for _, parts in beam]


def _join_sentences(parts: Sequence[Hypothesis], end_id: int) -> Hypothesis:
    """Joins the hypotheses of a source's sentences into one."""
    if len(parts) == 1:
        return parts[0]
    texts = [part.text for part in parts if part.text is not None]
    confidences = [part.confidence for part in parts if part.confidence is not None]
    return Hypothesis(
        text=" ".join(texts) if texts else None,
        tokens=[token for part in parts for token in (*part.tokens, end_id)][:-1],
        score=sum(part.score for part in parts),
        raw_score=sum(part.raw_score for part in parts),
        token_scores=np.concatenate([part.token_scores for part in parts]),
        truncated=any(part.truncated for part in parts),
        cut_short=any(part.cut_short for part in parts),
        unspelt=any(part.unspelt for part in parts),
        sentences=tuple(parts),
        confidence=math.prod(confidences) if confidences else None,
        proven=None if parts[0].proven is None else all(part.proven for part in parts),
    )
