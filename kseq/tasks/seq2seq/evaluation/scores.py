"""Scores the outputs of a model that writes text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.evaluation.scorable_pairs import find_scorable, kept_inputs
from kseq.tasks.seq2seq.data.passes import passes_of

if TYPE_CHECKING:
    from kseq.metrics import TextScores
    from kseq.tasks.seq2seq.model.text_generator import TextGenerator
    from kseq.tasks.seq2seq.runtime import Seq2Seq


def evaluate_text(
    model: "TextGenerator | Seq2Seq",
    sources: Iterable[str],
    targets: Iterable[str],
    *,
    merge_references: bool = False,
    strict: bool = True,
    **options: Any,
) -> "TextScores":
    """Predicts `sources`, and scores the outputs against `targets`. Empty pairs do not count.

    An output that is cut short, or lacks a character, is scored as it is, with a warning.

    Args:
        model: A `kseq.Seq2Seq`, or an exported one from `kseq.runtime.load`.
        sources: The texts to predict from.
        targets: The reference output of each source.
        merge_references: Whether to count a repeated source once, with all its targets as
            references.
        strict: Whether to raise `IncompleteError` if a pair has one empty side, or a source over
            the limit. The scores leave out such a pair.
        **options: Arguments of the model's `predict`, such as `search`.

    Returns:
        BLEU, chrF and the error rates, as `TextScores`.
    """
    from kseq.metrics import text_scores  # Imported late: a device may lack the scorers.

    if model.codec.target_tokenizer is None:
        raise ValueError("This model writes ids, not text: it has no target tokenizer.")
    pairs = as_pairs(sources, targets)
    kept, faults = find_scorable(pairs, passes_of(model.codec).sentence_ids)
    outputs = model.predict(kept_inputs(pairs, kept), strict=False, **options)
    groups: dict[object, tuple[str, list[str]]] = {}
    for line, ((source, target), output) in enumerate(zip(pairs, outputs, strict=True)):
        if kept[line]:
            _, references = groups.setdefault(source if merge_references else line, (output, []))
            references.append(str(target))
    texts = [output for output, _ in groups.values()]
    scores = text_scores(texts, [references for _, references in groups.values()])
    return require_complete(scores, faults, strict)
