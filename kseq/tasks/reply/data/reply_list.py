"""Learning of a reply model's list from the responses in its data."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from kseq.data.privacy import MIN_ROWS, STORE_ALL_HINT
from kseq.tasks.reply.data.replies import tidy_reply

_ENOUGH_REPLIES = 100


def learn_replies(
    responses: Iterable[str], fits: Callable[[str], bool], max_replies: int, min_rows: int
) -> list[str]:
    """Returns the responses that `min_rows` rows hold and `fits` accepts, the commonest first.

    A short list is refused unless it answers most of the rows, as the model would give the same
    few answers to everything.

    >>> learn_replies(["No.", "Yes.", "It is 4711.", "Yes.", "No.", "Yes."], bool, 100, 2)
    ['Yes.', 'No.']
    """
    counts = count_responses(responses)
    kept = [text for text, count in counts.most_common() if count >= min_rows]
    answers_most = len(kept) >= 2 and 2 * sum(counts[text] for text in kept) >= counts.total()
    is_enough = len(kept) >= _ENOUGH_REPLIES or answers_most
    if not is_enough and len(kept) < len(counts):
        raise ValueError(
            f"Only {len(kept)} of the {len(counts):,} different responses are in {min_rows} or "
            "more rows, and the others may be private. List the replies that the model's files "
            f"may show with --replies FILE (in Python, replies=), or store all with "
            f"{STORE_ALL_HINT}."
        )
    return list(filter(fits, kept))[: max(0, max_replies)]


def refuse_stale_replies(replies: Sequence[str], counts: Counter[str]) -> None:
    """Refuses a list that answers under half as many rows as a list learnt from `counts` would."""
    learnt = sum(count for _, count in counts.most_common(len(replies)) if count >= MIN_ROWS)
    if 2 * sum(counts[text] for text in replies) < learnt:
        raise ValueError(
            "The model's list lacks the usual responses of this data, so it would never offer "
            "them. Give the list that you want with --replies FILE, or train without --from."
        )


def count_responses(responses: Iterable[str]) -> Counter[str]:
    """Returns the number of rows that hold each tidied response, leaving out blank ones."""
    return Counter(filter(None, map(tidy_reply, responses)))
