"""The examples with which a trained model teaches a student."""

import random
from collections.abc import Iterable, Sequence
from typing import Any

from kseq.data.batching.examples import TRAINING_TOLERANCE, InputSubset, Skipped, lines_of
from kseq.data.inputs import as_items, as_pairs
from kseq.tasks.labels.data.predictor import LabelPredictor
from kseq.tasks.labels.data.readers import texts_of

_MOST_VARIANTS, _MOST_VARIANTS_PER_TEXT = 40_000, 20
_DROPPED, _REPLACED, _JOINED = 0.2, 0.1, 0.5


class TaughtInputs(InputSubset):
    """A student's inputs. The labelled ones keep their lines, and the others count on from them."""

    def __init__(self, labelled: Iterable[Any], count: int, inputs: Sequence[Any]) -> None:
        lines = lines_of(labelled, count)
        first = max(lines, default=0) + 1
        super().__init__(inputs, [*lines, *range(first, first + len(inputs) - count)])


def unlabelled_skips() -> Skipped:
    """Returns the counter of the unlabelled inputs that a teacher cannot read."""
    return Skipped("unlabelled input", TRAINING_TOLERANCE, advice="Split or drop them.")


def teach(
    teacher: LabelPredictor[Any], x: Iterable[Any], y: Iterable[Any], unlabelled: Iterable[Any]
) -> tuple[list[Any], list[Any]]:
    """Returns the true examples, then the teacher's answers to `unlabelled` and to variants."""
    pairs, skipped, asked = as_pairs(x, y), unlabelled_skips(), []
    for line, item in enumerate(as_items(unlabelled, "unlabelled"), 1):
        if teacher.is_readable(item, line):
            asked.append(item)
        else:
            skipped.add(f"{item!r:.30}", "the teacher cannot read")
    skipped.used = len(pairs) + len(asked)
    skipped.finish()
    inputs, targets = [item for item, _ in pairs], [target for _, target in pairs]
    asked += filter(teacher.is_readable, _variants([*inputs, *asked]))
    # A blank input has no answer, and a student finds out for itself what is out of scope.
    unanswered = (None, getattr(teacher, "other_label", None))
    for item, answer in zip(asked, teacher.predict(asked), strict=True):
        if answer not in unanswered:
            inputs.append(item)
            targets.append(answer)
    return TaughtInputs(x, len(pairs), inputs), targets


def _variants(inputs: Sequence[Any]) -> list[Any]:
    """Returns changed copies of the texts or pairs among `inputs`. The same inputs give the same.

    They fall between the classes, where a teacher's answers tell a student the most.
    """
    rows = [[text.split() for text in texts_of(item)] for item in inputs]
    rows, rng = [row for row in rows if row and all(row)], random.Random(0)

    def change(words: list[str]) -> str:
        other = rng.choice(rng.choice(rows))
        if rng.random() < _JOINED:
            return " ".join(
                words[: rng.randint(1, len(words))] + other[rng.randrange(len(other)) :]
            )
        kept = [word for word in words if rng.random() > _DROPPED] or words
        return " ".join(rng.choice(other) if rng.random() < _REPLACED else word for word in kept)

    count = min(_MOST_VARIANTS, _MOST_VARIANTS_PER_TEXT * len(rows))
    changed = dict.fromkeys(tuple(map(change, rng.choice(rows))) for _ in range(count))
    return [texts if len(texts) == 2 else texts[0] for texts in changed]
