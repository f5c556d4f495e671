"""The plot of a recogniser's attention over the spectrogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot

from kseq.data.tokenizers.tokenizer import SPACE_MARK


def draw_attention(
    spectrogram: np.ndarray, attention: np.ndarray, pieces: Sequence[str], seconds: float
) -> Any:
    """Returns a figure of `attention` `(tokens, frames)` above `spectrogram` `(time, mels)`."""
    height = min(1 + 0.18 * len(pieces), 30)
    figure, (above, below) = pyplot.subplots(
        2, sharex=True, figsize=(9, height + 2), height_ratios=(height, 2), layout="constrained"
    )
    if len(pieces):
        extent = (0, seconds, len(pieces) - 0.5, -0.5)
        above.imshow(attention, "Blues", aspect="auto", interpolation="none", extent=extent)
    labels = [piece.replace(SPACE_MARK, " ") for piece in pieces]
    above.set_yticks(range(len(pieces)), labels, parse_math=False)
    above.set_title("Where each token listened", loc="left")
    extent = (0, seconds, 0, spectrogram.shape[1])
    below.imshow(spectrogram.T, "magma", aspect="auto", origin="lower", extent=extent)
    below.set(xlabel="seconds", ylabel="mel band")
    return figure
