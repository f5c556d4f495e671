"""From users' sources to hypotheses, around a search that knows only ids."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kseq.data.codec import Codec, Item, as_items, is_wordless
from kseq.data.results import Hypothesis, Progress, unpack_hypotheses


class Prefixed(NamedTuple):
    source: list[int]
    prefix: list[int]  # The start of its output.


Query: TypeAlias = list[int] | Prefixed
IdSearch: TypeAlias = Callable[[list[Query]], Iterable[tuple[int, Mapping[str, np.ndarray]]]]
"""Takes sources' ids, and yields each one's index and search results, in any order."""


def answer(
    codec: Codec,
    sources: Iterable[Item],
    search: IdSearch,
    progress: Progress | None = None,
    prefixes: Iterable[Item] | None = None,
) -> list[list[Hypothesis]]:
    """Hypotheses for each source. `search` sees only the sentences that need the network."""
    sources = as_items(sources, "sources")
    given = [[]] * len(sources) if prefixes is None else as_items(prefixes, "prefixes")
    if len(given) != len(sources):
        raise ValueError(f"There are {len(sources)} sources but {len(given)} prefixes.")
    starts = [[] if prefixes is None else codec.encode_phrase(prefix) for prefix in given]
    sentences = codec.encode_sentences(sources)
    answers: list[list[Hypothesis]] = [[] for _ in sources]
    waiting, copies = [], codec.copy_wordless
    for index, source in enumerate(sources):
        if not sentences[index]:
            answers[index] = [Hypothesis(codec.decode([]), [])]
        elif copies and not starts[index] and isinstance(source, str) and is_wordless(source):
            assert codec.target_tokenizer is not None
            answers[index] = [Hypothesis(source, codec.target_tokenizer.encode(source))]
        else:
            waiting += [(index, ids) for ids in sentences[index]]

    found = {}
    unknown_id = codec.target_tokenizer.unknown_id if codec.target_tokenizer else None
    unused = dict(enumerate(starts))  # A prefix belongs to its source's first sentence.
    queries = [ids if prefixes is None else Prefixed(ids, unused.pop(n, [])) for n, ids in waiting]
    for place, arrays in search(queries) if waiting else []:
        found[place] = unpack_hypotheses(arrays, codec.decode, unknown_id)
        if not found[place]:
            raise ValueError(
                f"Line {waiting[place][0] + 1} has no output with a finite score. Either its "
                "constraints, prefix and length limits leave none, or the weights hold NaN."
            )
        if progress:
            progress(len(found), len(waiting))
    for index, places in itertools.groupby(range(len(waiting)), lambda place: waiting[place][0]):
        choices = [found[place] for place in places]
        answers[index] = [_joined(parts, codec.special_ids.end) for parts in _best_of(choices)]
    return answers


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
        unspelt=any(part.unspelt for part in parts),
        sentences=tuple(parts),
        confidence=math.prod(confidences) if confidences else None,
        proven=None if parts[0].proven is None else all(part.proven for part in parts),
    )
