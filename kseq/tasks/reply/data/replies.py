"""A reply model's data: conversations, the list of replies, and what is chosen from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kseq.data.files import PathLike
from kseq.data.incomplete import require_complete
from kseq.data.inputs import Item, as_items, read_each, unknown_text
from kseq.data.results import Progress, unanswered
from kseq.data.tables import TableFile, cells_by_line
from kseq.tasks.seq2seq.data.codec import Codec

MAX_REPLIES = 1_000_000
_COLUMNS = ("context", "response")


@dataclass(frozen=True)
class Reply:
    """One of the listed replies, for one context.

    Attributes:
        index: Its place in the list.
        score: What it was ranked by.
        confidence: Its probability, given that the answer is in the list.
    """

    text: str
    index: int
    score: float
    confidence: float


def read_conversations(
    path: PathLike,
    *,
    columns: str | Sequence[str] | None = None,
    split: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[list[str], list[str]]:
    """Returns the contexts and the responses of a table, with a pair for each of its lines.

    Args:
        columns: Their names, if not "context,response".
        split: Keep the rows that have this value in a column `split`.
        sheet: The one sheet of a workbook to read.
    """
    file = TableFile(path, encoding, sheet)
    rows = file.rows(file.requested_columns(columns) or _COLUMNS, split)
    contexts, responses = zip(*cells_by_line(rows), strict=True)
    return list(contexts), list(responses)


def tidy_reply(text: str) -> str:
    return " ".join(text.split())


def checked_replies(replies: Iterable[str]) -> list[str]:
    """Without blanks and doubles."""
    items = as_items(replies, "replies")
    for line, item in enumerate(items, 1):
        if not isinstance(item, str):
            raise ValueError(f"A reply is text, but line {line} holds {item!r:.60}.")
    texts = list(dict.fromkeys(filter(None, map(tidy_reply, map(str, items)))))
    if not texts:
        raise ValueError("The list of replies is empty, so there would be nothing to answer with.")
    if len(texts) > MAX_REPLIES:
        raise ValueError(f"The list has {len(texts):,} replies; the limit is {MAX_REPLIES:,}.")
    return texts


def choose_replies(
    codec: Codec,
    replies: Sequence[str],
    contexts: Iterable[Item],
    rank: Callable[[list[list[int]]], Iterable[tuple[int, Mapping[str, np.ndarray]]]],
    strict: bool,
    progress: Progress | None,
) -> list[list[Reply]]:
    """The replies for each context; none for a blank one. `rank` sees the others' ids."""
    items = as_items(contexts, "sources")
    encoded, errors = read_each(codec.sentence_ids, items)
    read = {index: sentences[0] for index, sentences in enumerate(encoded) if sentences}
    waiting = list(read)
    for index in waiting:
        errors[index] = unknown_text(codec.source_tokenizer, items[index], index + 1)
    chosen: list[list[Reply]] = [[] for _ in encoded]
    ranked = rank(list(read.values())) if waiting else ()
    for done, (place, found) in enumerate(ranked, 1):
        if not np.isfinite(found["score"]).all():
            raise ValueError("A reply has no finite score. The weights may hold NaN: train again.")
        rows = zip(
            *(found[name].tolist() for name in ("index", "score", "confidence")), strict=True
        )
        chosen[waiting[place]] = [Reply(replies[row[0]], *row) for row in rows]
        if progress:
            progress(done, len(waiting))
    return require_complete(chosen, unanswered(errors), strict)


def best_texts(chosen: Iterable[Sequence[Reply]]) -> list[str]:
    return [replies[0].text if replies else "" for replies in chosen]
