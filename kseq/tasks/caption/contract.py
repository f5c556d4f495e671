"""The contract suite of `Captioner`."""

import numpy as np
import pytest

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.caption.data import CaptionCodec
from kseq.tasks.caption.model import Captioner
from kseq.testing.generation import ArrayToSequenceContract

_COLOURS = {"red": (220, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 220)}


def flags(count: int, seed: int = 0) -> tuple[list[np.ndarray], list[str]]:
    """Returns noisy images of random sizes, with one colour above another, and their captions."""
    random, images, captions = np.random.default_rng(seed), [], []
    for top, bottom in random.choice(list(_COLOURS), (count, 2)):
        height, width = random.integers(8, 20, 2)
        rows = np.repeat([_COLOURS[top], _COLOURS[bottom]], height, axis=0)[:, None]
        images.append((rows + random.integers(-20, 20, (2 * height, width, 3))).astype("uint8"))
        captions.append(f"all {top}" if top == bottom else f"{top} over {bottom}")
    return images, captions


class CaptionerContract(ArrayToSequenceContract):
    """The tests that every `Captioner` must pass, on images of 16 by 16 pixels.

    Subclass it as you would `Seq2SeqContract`, and write `make_model`.
    """

    def make_model(self, codec: CaptionCodec) -> Captioner:
        """Builds the model to test.

        Args:
            codec: The codec of the toy images and captions.

        Returns:
            A small untrained captioner.
        """
        raise NotImplementedError

    def new_model(self) -> Captioner:
        tokenizer = Tokenizer.learn(self.training_data()[1], "word")
        return self.make_model(CaptionCodec(tokenizer, image_size=16, max_target_length=8))

    def training_data(self) -> tuple[list[np.ndarray], list[str]]:
        return flags(320)

    def inputs(self) -> list[np.ndarray]:
        return flags(8, seed=1)[0]

    def test_what_is_no_picture_is_refused(self, trained: Captioner) -> None:
        with pytest.raises(ValueError, match="Input 2: An image is"):
            trained.predict([self.inputs()[0], np.zeros((8, 8, 3))])
