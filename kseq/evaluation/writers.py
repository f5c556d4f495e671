"""Score parsers and captioners."""

from collections.abc import Iterable
from typing import Any

from kseq.data.codec import as_pairs
from kseq.data.images import image_key
from kseq.data.trees import as_tree
from kseq.metrics import BracketScores, TextScores, bracket_scores, text_scores


def evaluate_trees(
    model: Any, sentences: Iterable[Any], trees: Iterable[str], **options: Any
) -> BracketScores:
    """Parse `sentences` with a Keras model or a file. `options` are for its `predict`."""
    pairs = as_pairs(sentences, trees)
    references = [as_tree(tree, line) for line, (_, tree) in enumerate(pairs, 1)]
    found = model.predict([sentence for sentence, _ in pairs], **options)
    return bracket_scores([as_tree(tree, line) for line, tree in enumerate(found, 1)], references)


def evaluate_captions(
    model: Any, images: Iterable[Any], captions: Iterable[Any], **options: Any
) -> TextScores:
    """Caption each picture once, and score that against all of its captions.

    A caption that is cut short is scored as it is, with a warning.
    """
    groups: dict[Any, tuple[Any, list[Any]]] = {}
    for image, caption in as_pairs(images, captions):
        own = list(caption) if isinstance(caption, list | tuple) else [caption]
        if not all(isinstance(one, str) for one in own):
            raise ValueError(f"A picture has a caption or a list of them, not {caption!r:.60}.")
        groups.setdefault(image_key(image), (image, []))[1].extend(own)
    found = model.predict([image for image, _ in groups.values()], strict=False, **options)
    return text_scores(found, [references for _, references in groups.values()])
