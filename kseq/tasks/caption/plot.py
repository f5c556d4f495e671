"""The plot of a captioner's attention on an image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from PIL import Image

_COLUMNS = 5


def draw_attention(image: Image.Image, attention: np.ndarray, words: Sequence[str]) -> Any:
    """Returns a figure of the image once for each word, lit where that word's attention lies.

    `attention` is `(words, regions)`. Each word's weights fill the range from dark to light, and
    its title gives the highest.
    """
    rows, side = math.ceil((1 + len(words)) / _COLUMNS), math.isqrt(attention.shape[1])
    height = 0.4 + 2.2 * min(2, image.height / image.width)
    figure, grid = pyplot.subplots(
        rows, _COLUMNS, figsize=(2.2 * _COLUMNS, height * rows), layout="constrained"
    )
    thumbnail = image.copy()
    thumbnail.thumbnail((512, 512))
    for axes in grid.flat:
        axes.set_axis_off()
    grid.flat[0].imshow(thumbnail)
    for axes, weights, word in zip(grid.flat[1:], attention, words, strict=False):
        spread = (weights - weights.min()) / max(np.ptp(weights), 1e-9)
        cells = Image.fromarray(spread.reshape(side, side).astype("float32"))
        light = np.asarray(cells.resize(thumbnail.size, Image.Resampling.BILINEAR))[..., None]
        axes.imshow(np.asarray(thumbnail) / 255 * (0.15 + 0.85 * light))
        axes.set_title(f"{word}  {weights.max():.0%}", parse_math=False)
    return figure
