"""Scores a captioner."""

import itertools
from collections.abc import Iterable
from typing import Any

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.evaluation.left_out import scorable
from kseq.metrics import TextScores, text_scores
from kseq.tasks.caption.data import image_key


def evaluate_captions(
    model: Any,
    images: Iterable[Any],
    captions: Iterable[Any],
    *,
    strict: bool = True,
    **options: Any,
) -> TextScores:
    """Caption each picture once, and score that against all of its captions.

    A caption that is cut short is scored as it is, with a warning. The scores leave out a pair
    with one empty side, or a picture that cannot be read. If `strict`, that raises
    `IncompleteError`.
    """
    pairs, readable = as_pairs(images, captions), set()

    def check_once(image: Any, line: int) -> None:
        if image_key(image) not in readable:
            model.codec.encode(image, line)
            readable.add(image_key(image))

    kept, faults = scorable(pairs, check_once)
    groups: dict[Any, tuple[Any, list[Any]]] = {}
    for image, caption in itertools.compress(pairs, kept):
        own = list(caption) if isinstance(caption, list | tuple) else [caption]
        if not all(isinstance(one, str) for one in own):
            raise ValueError(f"A picture has a caption or a list of them, not {caption!r:.60}.")
        groups.setdefault(image_key(image), (image, []))[1].extend(own)
    found = model.predict([image for image, _ in groups.values()], strict=False, **options)
    scores = text_scores(found, [references for _, references in groups.values()])
    return require_complete(scores, faults, strict)
