"""Word detectors, on pictures whose features say which word their caption has."""

import keras
import numpy as np
import pytest

import kseq
from kseq.search import Beam
from kseq.tasks.caption.naming import WordDetector
from tests.helpers import assert_close

SPELLINGS = [b"", b"", b"", b"a", b" cat", b" dog", b" secret"]
A, CAT, DOG, SECRET = 3, 4, 5, 6


@pytest.fixture
def detector():
    regions = np.float32([[[1, 0]], [[1, 0]], [[0, 1]], [[0, 1]]])
    targets = np.array([[A, CAT, SECRET], [A, CAT, 0], [A, DOG, 0], [A, DOG, 0]])
    detector = WordDetector(SPELLINGS, weight=1.0)
    detector.build(regions.shape)
    detector.solve([((regions, np.ones(4, int), None), targets)])
    return detector


def test_evidence_is_for_the_pictures_own_word_and_none_for_a_word_of_one_caption(detector):
    cat, dog, mean = np.array(detector(np.float32([[[1, 0]], [[0, 1]], [[0.5, 0.5]]])))
    assert cat[CAT] > 0 > cat[DOG]
    assert_close(dog, -cat)
    assert_close(mean, 0 * mean)
    assert cat[A] == cat[SECRET] == 0


def test_a_word_is_favoured_until_it_is_written(detector):
    flat, written = np.zeros((1, 3, len(SPELLINGS)), "float32"), np.array([[1, A, CAT]])
    (scores,) = np.array(detector.steer_steps(flat, np.float32([[[1, 0]]]), written))
    assert_close(np.exp(scores).sum(axis=1), [1, 1, 1])
    assert np.sign(scores[:, CAT] - scores[:, A]).tolist() == [1, 1, -1]


@pytest.mark.slow
def test_an_untrained_decoder_names_what_the_detectors_find():
    keras.utils.set_random_seed(0)
    colours = {"scarlet": (255, 0, 0), "emerald": (0, 255, 0), "sapphire": (0, 0, 255)}
    images = [np.full((8, 8, 3), colour, "uint8") for colour in colours.values()]
    captions = [f"{start} {name} wall" for start in ("the", "one") for name in colours]
    design = {"backbone": keras.layers.AveragePooling2D(4), "image_size": 8, "naming_weight": 20}
    model = kseq.Captioner.for_data(2 * images, captions, **design)
    model.fit(2 * images, captions, steps=1, verbose=0)
    found = model.predict(images, search=Beam(2, min_length=2, max_length=2), strict=False)
    assert [[name for name in colours if name in text] for text in found] == [[n] for n in colours]
