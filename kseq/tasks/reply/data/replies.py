"""A reply model's data: conversations, the list of replies, and what is chosen from it."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from kseq.data.files import PathLike
from kseq.data.incomplete import require_complete
from kseq.data.inputs import Item, as_items
from kseq.data.results import IndexedOutputs, Progress, Reply, describe_input_errors
from kseq.data.tables import TableFile, cells_by_line
from kseq.tasks.embed.data.predictor import read_texts
from kseq.tasks.seq2seq.data.codec import Codec

MAX_REPLIES = 1_000_000
RANKING_OUTPUTS = ("index", "score", "confidence")  # In the order of `Reply`'s fields.
_COLUMNS = ("context", "response")


def read_conversations(
    path: PathLike,
    *,
    columns: str | Sequence[str] | None = None,
    split: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[list[str], list[str]]:
    """Reads the contexts and the responses of a table, with a pair for each of its lines.

    Args:
        path: A CSV, TSV, xlsx or Parquet file.
        columns: The names of the two columns, if they are not "context,response".
        split: Keep only the rows that have this value in a column `split`.
        encoding: The file's text encoding. By default it is detected.
        sheet: The one sheet of a workbook to read.

    Returns:
        The contexts, and the response to each.
    """
    file = TableFile(path, encoding, sheet)
    rows = file.rows(file.requested_columns(columns) or _COLUMNS, split)
    contexts, responses = zip(*cells_by_line(rows), strict=True)
    return list(contexts), list(responses)


def tidy_reply(text: str) -> str:
    """Returns the text stripped, and with each run of white space as one space."""
    return " ".join(text.split())


def checked_replies(replies: Iterable[str]) -> list[str]:
    """Returns the tidied replies without blanks and duplicates, or raises `ValueError`."""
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


def can_be_listed(codec: Codec, reply: str) -> bool:
    """Returns whether a reply is within the model's limit, and its vocabulary can spell it."""
    try:
        return bool(codec.encode_phrase(reply))
    except ValueError:
        return False


def choose_replies(
    codec: Codec,
    replies: Sequence[str],
    contexts: Iterable[Item],
    rank: Callable[[list[list[int]]], IndexedOutputs],
    strict: bool,
    progress: Progress | None,
) -> list[list[Reply]]:
    """Returns the replies to each context, or none for one that is blank or cannot be read.

    `rank` takes the ids of the other contexts, and yields each one's index and its arrays.
    """
    readable, errors = read_texts(codec, contexts)
    positions = list(readable)
    chosen: list[list[Reply]] = [[] for _ in errors]
    ranked = rank(list(readable.values())) if positions else ()
    for done, (row_index, arrays) in enumerate(ranked, 1):
        if not np.isfinite(arrays["score"]).all():
            raise ValueError("A reply has no finite score. The weights may hold NaN: train again.")
        rows = zip(*(arrays[name].tolist() for name in RANKING_OUTPUTS), strict=True)
        chosen[positions[row_index]] = [Reply(replies[row[0]], *row) for row in rows]
        if progress:
            progress(done, len(positions))
    return require_complete(chosen, describe_input_errors(errors), strict)
