"""Score a model that writes text."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from kseq.data.codec import as_pairs
from kseq.data.results import name_lines

if TYPE_CHECKING:
    from kseq.metrics import TextScores


def evaluate_text(
    model: Any,
    sources: Iterable[str],
    targets: Iterable[str],
    *,
    merge_references: bool = False,
    **options: Any,
) -> "TextScores":
    """Predict `sources`, and score the outputs against `targets`. Empty pairs do not count.

    Args:
        model: A `kseq.Seq2Seq`, or what `kseq.runtime.load` returns.
        merge_references: Count a repeated source once, with all its targets as references.
        **options: For the model's `predict`, such as `search`.
    """
    from kseq.metrics import text_scores  # A device has `describe`, but not the scorers.

    if model.codec.target_tokenizer is None:
        raise ValueError("This model writes ids, not text: it has no target tokenizer.")
    pairs = as_pairs(sources, targets)
    if halves := [n for n, pair in enumerate(pairs, 1) if _is_blank(pair[0]) != _is_blank(pair[1])]:
        warnings.warn(f"Scoring pairs with one empty side: {name_lines(halves)}.", stacklevel=2)
    outputs = model.predict([source for source, _ in pairs], **options)
    groups: dict[Any, tuple[str, list[str]]] = {}
    for line, ((source, target), output) in enumerate(zip(pairs, outputs, strict=True)):
        if not (_is_blank(source) and _is_blank(target)):
            _, references = groups.setdefault(source if merge_references else line, (output, []))
            references.append(str(target))
    return text_scores([one[0] for one in groups.values()], [one[1] for one in groups.values()])


def _is_blank(text: object) -> bool:
    return not str(text).strip()
