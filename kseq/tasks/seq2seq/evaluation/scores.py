"""Score a model that writes text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.evaluation.left_out import kept_inputs, scorable

if TYPE_CHECKING:
    from kseq.metrics import TextScores


def evaluate_text(
    model: Any,
    sources: Iterable[str],
    targets: Iterable[str],
    *,
    merge_references: bool = False,
    strict: bool = True,
    **options: Any,
) -> "TextScores":
    """Predict `sources`, and score the outputs against `targets`. Empty pairs do not count.

    An output that is cut short, or lacks a character, is scored as it is, with a warning.

    Args:
        model: A `kseq.Seq2Seq`, or what `kseq.runtime.load` returns.
        merge_references: Count a repeated source once, with all its targets as references.
        strict: Whether to raise `IncompleteError` if a pair has one empty side, or a source over
            the limit. The scores leave out such a pair.
        **options: For the model's `predict`, such as `search`.
    """
    from kseq.metrics import text_scores  # A device has `describe`, but not the scorers.

    if model.codec.target_tokenizer is None:
        raise ValueError("This model writes ids, not text: it has no target tokenizer.")
    pairs = as_pairs(sources, targets)
    kept, faults = scorable(pairs, model.codec.sentence_ids)
    outputs = model.predict(kept_inputs(pairs, kept), strict=False, **options)
    groups: dict[Any, tuple[str, list[str]]] = {}
    for line, ((source, target), output) in enumerate(zip(pairs, outputs, strict=True)):
        if kept[line]:
            _, references = groups.setdefault(source if merge_references else line, (output, []))
            references.append(str(target))
    scores = text_scores([one[0] for one in groups.values()], [one[1] for one in groups.values()])
    return require_complete(scores, faults, strict)
