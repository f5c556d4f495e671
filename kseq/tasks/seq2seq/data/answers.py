"""From users' sources to hypotheses, around a search that knows only ids."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kseq.data.inputs import Item, as_items, is_wordless, read_each, unknown_text
from kseq.data.results import MODEL_LIMIT, Hypothesis, LengthLimit, Progress, unpack_hypotheses
from kseq.tasks.seq2seq.data.banned import without_banned
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.splicing import with_terms
from kseq.tasks.seq2seq.data.steering import Plan, completing, starting_with


class Prefixed(NamedTuple):
    source: list[int]
    prefix: list[int]  # The start of its output.


Query: TypeAlias = list[int] | Prefixed
IdSearch: TypeAlias = Callable[[list[Query]], Iterable[tuple[int, Mapping[str, np.ndarray]]]]
"""Takes sources' ids, and yields each one's index and search results, in any order."""


class Steering(NamedTuple):
    """The options of `generate` that work through prefixes."""

    prefixes: Iterable[Item] | None = None
    typed: Iterable[str] | None = None
    glossary: Glossary | Mapping[str, str] | None = None

    @property
    def is_used(self) -> bool:
        return any(one is not None for one in self)


_FREELY = Steering()


def answer(
    codec: Codec,
    sources: Iterable[Item],
    search: IdSearch,
    progress: Progress | None = None,
    steering: Steering = _FREELY,
    limit: LengthLimit = MODEL_LIMIT,
    banned: Sequence[str] = (),
) -> list[list[Hypothesis]]:
    """Hypotheses for each source. `search` sees only the sentences that need the network.

    A source that cannot be read gets one empty hypothesis, with an `error`.
    """
    sources = as_items(sources, "sources")
    starts, glossary = _starts(codec, len(sources), steering), _glossary(codec, steering.glossary)
    encoded, errors = read_each(codec.sentence_ids, sources)
    sentences = [ids or [] for ids in encoded]
    answers: list[list[Hypothesis]] = [[] for _ in sources]
    waiting, copies = [], codec.copy_wordless
    for index, source in enumerate(sources):
        if not sentences[index]:
            answers[index] = [Hypothesis(codec.decode([]), [], error=errors[index])]
        elif copies and not starts[index] and isinstance(source, str) and is_wordless(source):
            assert codec.target_tokenizer is not None
            answers[index] = [Hypothesis(source, codec.target_tokenizer.encode(source))]
        else:
            # A prefix belongs to its source's first sentence.
            plans = [starts[index] or starting_with([])]
            plans += [starting_with([]) for _ in sentences[index][1:]]
            if glossary:
                parts = zip(codec.sentences(source), sentences[index], plans, strict=True)
                plans = [with_terms(glossary, codec, *one) for one in parts]
            waiting += [_Job(index, *one) for one in zip(sentences[index], plans, strict=True)]

    found = _carried_out(waiting, codec, search, limit, progress, steering.is_used)
    for index, places in itertools.groupby(range(len(waiting)), lambda place: waiting[place].place):
        choices = [found[place] for place in places]
        hypotheses = [_joined(parts, codec.special_ids.end) for parts in _best_of(choices)]
        if error := unknown_text(codec.source_tokenizer, sources[index], index + 1):
            hypotheses = [replace(hypothesis, error=error) for hypothesis in hypotheses]
        answers[index] = without_banned(hypotheses, banned, index + 1)
    return answers


def _starts(codec: Codec, count: int, steering: Steering) -> list[Plan | None]:
    prefixes, typed, _ = steering
    if prefixes is not None and typed is not None:
        raise ValueError("Give prefixes or typed, not both.")
    if prefixes is None and typed is None:
        return [None] * count
    given = as_items(prefixes, "prefixes") if typed is None else as_items(typed, "typed")
    if len(given) != count:
        raise ValueError(f"There are {count} sources but {len(given)} prefixes.")
    if typed is not None and not all(isinstance(one, str) for one in given):
        raise ValueError("typed is a list of texts. Give ids as prefixes.")
    return [
        (starting_with(ids) if typed is None else completing(codec, str(one))) if ids else None
        for one, ids in zip(given, map(codec.encode_phrase, given), strict=True)
    ]


def _glossary(codec: Codec, given: Glossary | Mapping[str, str] | None) -> Glossary | None:
    if given is not None and not (codec.source_tokenizer and codec.target_tokenizer):
        raise ValueError("A glossary needs a model that reads and writes text.")
    return given if isinstance(given, Glossary | None) else Glossary(given)


class _Job(NamedTuple):
    place: int  # Of the sentence's source.
    ids: list[int]
    plan: Plan


def _carried_out(
    jobs: list[_Job],
    codec: Codec,
    search: IdSearch,
    limit: LengthLimit,
    progress: Progress | None,
    prefixed: bool,
) -> dict[int, list[Hypothesis]]:
    """What each job's plan returns. The searches of a round share batches."""
    unknown_id = codec.target_tokenizer.unknown_id if codec.target_tokenizer else None
    asked = {number: next(job.plan) for number, job in enumerate(jobs)}
    done: dict[int, list[Hypothesis]] = {}
    while asked:
        wanted = [(number, one) for number, prefixes in asked.items() for one in prefixes]
        queries = [Prefixed(jobs[n].ids, one) if prefixed else jobs[n].ids for n, one in wanted]
        left = {number: len(prefixes) for number, prefixes in asked.items()}
        found: dict[int, list[list[Hypothesis]]] = {number: [] for number in asked}
        asked = {}
        for place, arrays in search(queries):
            number = wanted[place][0]
            job, left[number] = jobs[number], left[number] - 1
            if hypotheses := unpack_hypotheses(arrays, codec.decode, unknown_id, limit):
                found[number].append(hypotheses)
            if left[number]:
                continue
            if not found[number]:
                raise ValueError(
                    f"Line {job.place + 1} has no output with a finite score. Either its "
                    "constraints, prefix and length limits leave none, or the weights hold NaN."
                )
            try:
                asked[number] = job.plan.send(found[number])
            except StopIteration as finished:
                done[number] = finished.value[0]
            except ValueError as error:
                raise ValueError(f"Line {job.place + 1}: {error}") from error
            if progress:
                progress(len(done), len(jobs))
    return done


def _best_of(choices: Sequence[Sequence[Hypothesis]]) -> list[Sequence[Hypothesis]]:
    """The ways to take one hypothesis a sentence that have the highest sums of scores."""
    count = max(map(len, choices))
    if count == 1:
        return [[only for (only,) in choices]]
    ways: list[tuple[float, tuple[Hypothesis, ...]]] = [(0.0, ())]
    for hypotheses in choices:
        longer = ((total + one.score, (*way, one)) for total, way in ways for one in hypotheses)
        ways = heapq.nlargest(count, longer, key=lambda scored: scored[0])
    return [way for _, way in ways]


def _joined(parts: Sequence[Hypothesis], end_id: int) -> Hypothesis:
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
