"""Turns users' sources into hypotheses, around a search that knows only ids."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kseq.data.inputs import Item, as_items, encode_each
from kseq.data.results import (
    Hypothesis,
    LengthLimit,
    Progress,
    unpack_hypotheses,
)
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.passes import Pass, Passes
from kseq.tasks.seq2seq.data.steering import SearchPlan, completion_plan, glossary_plan, prefix_plan
from kseq.tasks.seq2seq.data.steps.banned import first_banned_phrase
from kseq.text.protocol import FAULT_MESSAGES, Fault


class Prefixed(NamedTuple):
    """A query for a search: a source's ids, and the ids with which its output must start."""

    source: list[int]
    prefix: list[int]


Query: TypeAlias = list[int] | Prefixed
IdSearch: TypeAlias = Callable[[list[Query]], Iterable[tuple[int, Mapping[str, np.ndarray]]]]
"""A function that searches queries, and yields each one's index and results, in any order."""


class Steering(NamedTuple):
    """The options of `generate` that steer its outputs, and whether its search takes prefixes."""

    prefixes: Iterable[Item] | None = None
    typed: Iterable[str] | None = None
    glossary: Glossary | None = None
    task: str | None = None
    takes_prefixes: bool = False


_NO_STEERING = Steering()


def answer(
    passes: Passes,
    sources: Iterable[Item],
    search: IdSearch,
    progress: Progress | None = None,
    steering: Steering = _NO_STEERING,
) -> list[list[Hypothesis]]:
    """Returns the hypotheses for each source, best first.

    It reads each source's sentences, runs `search` on those that need the network, and joins what
    they write. A hypothesis that lacks a part of its source has an `error`.
    """
    sources, codec, reader = as_items(sources, "sources"), passes.codec, passes.writer.reader
    starts, task = _starts(codec, len(sources), steering), codec.task_number(steering.task)
    if reader.glossary and not (codec.source_tokenizer and codec.target_tokenizer):
        raise ValueError("A glossary needs a model that reads and writes text.")

    def read_source(source: Item, line: int) -> list[Pass]:
        has_start = starts[line - 1] is not None
        return (passes.read_for_start if has_start else passes.read)(source, line, task)

    readings = zip(*encode_each(read_source, sources), strict=True)
    read = [sentences or [Pass(error=error)] for sentences, error in readings]
    jobs, has_terms = [], bool(reader.glossary and reader.glossary.has_terms)
    for index, (sentences, start) in enumerate(zip(read, starts, strict=True)):
        for sentence in (one for one in sentences if one.ids):
            plan = _start_plan(codec, sentence, start, steering.typed is not None)
            start = None  # It belongs to the first sentence.
            if steering.glossary and not sentence.table:
                raise ValueError(f"Line {index + 1}: a glossary needs text, not ids.")
            if (has_terms or codec.corrected_terms) and sentence.table:
                plan = glossary_plan(passes, sentence, plan, has_terms and steering.takes_prefixes)
            is_spelt_by_file = bool(sentence.table and passes.signatures)
            jobs.append(_Job(index, sentence.ids, plan, is_spelt_by_file))

    done = _run_plans(jobs, codec, search, passes.writer.limit, progress, steering.takes_prefixes)
    results = map(done.pop, range(len(jobs)))
    answers = []
    for line, sentences in enumerate(read, 1):
        choices = [
            _written(passes, one, next(results) if one.ids else [], line) for one in sentences
        ]
        answers.append([_join(codec, sentences, parts) for parts in _best_combinations(choices)])
    return answers


def _written(
    passes: Passes, sentence: Pass, ranked: list[Hypothesis], line: int
) -> list[Hypothesis]:
    """Returns a pass's outputs with no banned phrase or, if none is left, the best without text."""
    written = [passes.write(sentence, result) for result in ranked] or [passes.write(sentence)]
    errors = {int(Fault.REORDERED): f"Line {line}: {FAULT_MESSAGES[Fault.REORDERED]}"}
    if allowed := [(result, fault) for result, fault in written if fault != Fault.BANNED]:
        return [
            replace(result, error=errors.get(fault, sentence.error)) for result, fault in allowed
        ]
    phrase = first_banned_phrase(passes.codec.decode(ranked[0].tokens) or "", passes.writer.banned)
    error = (
        f"The output of line {line} is withheld, as it spells the banned {phrase!r} in other "
        "tokens. Ask for more results, or ban the start of that word too."
    )
    return [replace(written[0][0], error=error)]


def _starts(codec: Codec, count: int, steering: Steering) -> list[Item | None]:
    """Returns for each of `count` sources its prefix or typed text, or None."""
    prefixes, typed = steering.prefixes, steering.typed
    if prefixes is not None and typed is not None:
        raise ValueError("Give prefixes or typed, not both.")
    if prefixes is None and typed is None:
        return [None] * count
    starts = as_items(prefixes, "prefixes") if typed is None else as_items(typed, "typed")
    if len(starts) != count:
        raise ValueError(f"There are {count} sources but {len(starts)} prefixes.")
    if typed is not None and not all(isinstance(start, str) for start in starts):
        raise ValueError("typed is a list of texts. Give ids as prefixes.")
    is_blank = (
        not start.strip() if isinstance(start, str) else not codec.encode_phrase(start)
        for start in starts
    )
    return [None if blank else start for start, blank in zip(starts, is_blank, strict=True)]


def _start_plan(codec: Codec, sentence: Pass, start: Item | None, is_typed: bool) -> SearchPlan:
    """Returns the plan that makes the output of `sentence` begin with `start`, if there is one."""
    if isinstance(start, str):
        start = sentence.masked(start)
    ids = [] if start is None else codec.encode_phrase(start)
    return completion_plan(codec, str(start)) if is_typed and ids else prefix_plan(ids)


class _Job(NamedTuple):
    """One sentence to search: the index of its source, its ids, and the plan that steers it."""

    source_index: int
    ids: list[int]
    plan: SearchPlan
    is_spelt_by_file: bool

    def unpack(
        self, arrays: Mapping[str, np.ndarray], codec: Codec, limit: LengthLimit
    ) -> list[Hypothesis]:
        """Returns a search's hypotheses, without their texts if the file's `write` gives those."""
        if self.is_spelt_by_file or not codec.target_tokenizer:
            return unpack_hypotheses(arrays, lambda _: None, None, limit)
        return unpack_hypotheses(arrays, codec.decode, codec.target_tokenizer.unknown_id, limit)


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
            if hypotheses := job.unpack(arrays, codec, limit):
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


def _join(codec: Codec, sentences: Sequence[Pass], parts: Sequence[Hypothesis]) -> Hypothesis:
    """Joins what the passes over a source wrote into one hypothesis."""
    text = "".join(part.text or "" for part in parts) if codec.target_tokenizer else None
    error = next(filter(None, (part.error for part in parts)), None)
    pairs = zip(sentences, parts, strict=True)
    parts = [
        replace(part, text=sentence.without_gap(part.text))
        for sentence, part in pairs
        if sentence.ids
    ]
    if not parts:
        tokens = (
            codec.target_tokenizer.encode(text)
            if codec.target_tokenizer and text and not error
            else []
        )
        return Hypothesis(text, tokens, error=error)
    if len(parts) == 1:
        return replace(parts[0], text=text, error=error)
    confidences = [part.confidence for part in parts if part.confidence is not None]
    return Hypothesis(
        text=text,
        tokens=[token for part in parts for token in (*part.tokens, codec.special_ids.end)][:-1],
        score=sum(part.score for part in parts),
        raw_score=sum(part.raw_score for part in parts),
        token_scores=np.concatenate([part.token_scores for part in parts]),
        truncated=any(part.truncated for part in parts),
        cut_short=any(part.cut_short for part in parts),
        unspelt=any(part.unspelt for part in parts),
        sentences=tuple(parts),
        confidence=math.prod(confidences) if confidences else None,
        proven=None if parts[0].proven is None else all(part.proven for part in parts),
        error=error,
    )
