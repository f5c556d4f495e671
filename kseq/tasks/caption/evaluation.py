"""Scores a captioner."""

import itertools
from collections.abc import Iterable
from typing import Any

from kseq.data.array_predictor import ArrayPredictor
from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.evaluation.scorable_pairs import find_scorable
from kseq.metrics import TextScores, text_scores
from kseq.tasks.caption.data import image_key


def evaluate_captions(
    model: ArrayPredictor,
    images: Iterable[Any],
    captions: Iterable[Any],
    *,
    strict: bool = True,
    **options: Any,
) -> TextScores:
    """Captions each image once, and scores the result against all of its reference captions.

    A caption that is cut short is scored as it is, with a warning. The scores leave out a pair
    with one empty side, or with an image that cannot be read.

    Args:
        model: A `kseq.Captioner`, or its exported form.
        images: The images. One may repeat, once for each of its captions.
        captions: A reference caption for each image, or a list of them.
        strict: Whether to raise `IncompleteError` if a pair is left out.
        **options: Arguments for the model's `predict`.

    Returns:
        The text scores of the captions, such as BLEU.
    """
    pairs, readable = as_pairs(images, captions), set()

    def check_once(image: Any, line: int) -> None:
        if image_key(image) not in readable:
            model.codec.encode(image, line)
            readable.add(image_key(image))

    kept, faults = find_scorable(pairs, check_once)
    groups: dict[Any, tuple[Any, list[Any]]] = {}
    for image, caption in itertools.compress(pairs, kept):
        references = list(caption) if isinstance(caption, list | tuple) else [caption]
        if not all(isinstance(text, str) for text in references):
            raise ValueError(f"A picture has a caption or a list of them, not {caption!r:.60}.")
        groups.setdefault(image_key(image), (image, []))[1].extend(references)
    outputs = model.predict([image for image, _ in groups.values()], strict=False, **options)
    scores = text_scores(outputs, [references for _, references in groups.values()])
    return require_complete(scores, faults, strict)
