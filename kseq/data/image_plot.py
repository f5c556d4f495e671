"""Draw attention on a picture."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from PIL import Image

_COLUMNS = 5


def draw_attention(image: Image.Image, attention: np.ndarray, words: Sequence[str]) -> Any:
    """The picture once for each word, dark but where `attention` `(words, regions)` lies."""
    rows, side = math.ceil((1 + len(words)) / _COLUMNS), math.isqrt(attention.shape[1])
    height = 0.4 + 2.2 * min(2, image.height / image.width)
    figure, grid = pyplot.subplots(
        rows, _COLUMNS, figsize=(2.2 * _COLUMNS, height * rows), layout="constrained"
    )
    shown = image.copy()
    shown.thumbnail((512, 512))
    for axes in grid.flat:
        axes.set_axis_off()
    grid.flat[0].imshow(shown)
    for axes, weights, word in zip(grid.flat[1:], attention, words, strict=False):
        cells = Image.fromarray((weights / weights.max()).reshape(side, side).astype("float32"))
        light = np.asarray(cells.resize(shown.size, Image.Resampling.BILINEAR))[..., None]
        axes.imshow(np.asarray(shown) / 255 * (0.1 + 0.9 * light))
        axes.set_title(word, parse_math=False)
    return figure
