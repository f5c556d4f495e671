"""CTC against the enumeration of all paths, and the layers against their definitions."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from keras import ops

from kseq.data.batching.batcher import pad
from kseq.layers import BahdanauAttention, LocationAwareAttention, LogMel, SpecAugment
from kseq.layers.masking import masked_softmax
from kseq.networks import StreamingConvEncoder
from kseq.objectives.ctc import ctc_loss
from kseq.search import CtcBeam, CtcGreedy
from kseq.search.ctc import phrase_scores
from kseq.tasks.speech.model.ctc_lengths import frames_needed
from tests.helpers import assert_close, normal, randomise

FRAMES, SIZE = 5, 3


def spelt(path):
    return tuple(token for token, _ in itertools.groupby(path) if token)


def enumerated(seed):
    """Log-probabilities with two frames of padding, and the probability of every output."""
    scores = np.array(ops.log_softmax(normal(FRAMES + 2, SIZE, seed=seed)))
    totals = defaultdict(float)
    for path in itertools.product(range(SIZE), repeat=FRAMES):
        totals[spelt(path)] += np.exp(scores[range(FRAMES), path].sum())
    return scores, totals


def tokens_of(found):
    assert not np.array(found.tokens)[int(found.length) :].any()
    return tuple(np.array(found.tokens)[: int(found.length)].tolist())


@pytest.mark.parametrize("seed", range(8))
def test_searches_phrases_and_the_loss_equal_enumeration(seed):
    scores, totals = enumerated(seed)
    best, wide = max(totals, key=totals.get), CtcBeam(64)(scores, FRAMES)
    assert tokens_of(wide) == best
    assert_close(wide.score, np.log(totals[best]))
    narrow = CtcBeam(2)(scores, FRAMES)
    assert np.exp(narrow.score) <= totals[tokens_of(narrow)] + 1e-6

    path, greedy = scores[:FRAMES].argmax(axis=1), CtcGreedy()(scores, FRAMES)
    assert tokens_of(greedy) == spelt(path) == tuple(path[greedy.frames][: int(greedy.length)])

    outputs = pad(list(totals), 0)
    assert_close(phrase_scores(scores, FRAMES, outputs), np.log(list(totals.values())), 1e-4)
    frames = np.array([FRAMES] * (len(outputs) - 1) + [0], "int32")  # The last row is filler.
    outputs[-1] = 0
    loss = ctc_loss(outputs, scores[None].repeat(len(outputs), 0) + 3, frames)
    assert_close(loss, -np.log(list(totals.values()))[:-1].sum() / np.count_nonzero(outputs), 1e-4)


def test_the_loss_can_insist_on_opening_blanks():
    scores, _ = enumerated(0)
    targets, frames = np.int32([[1, 2]]), np.int32([FRAMES])
    later = ctc_loss(targets, scores[None, 2:], frames - 2) - scores[:2, 0].sum() / 2
    assert_close(ctc_loss(targets, scores[None], frames, delay=2), later, 1e-4)


@pytest.mark.parametrize("width", [1, 2, 8])
def test_a_beam_times_a_token_where_it_is_likely_and_not_where_it_is_first_possible(width):
    scores = np.log(np.eye(3, dtype="float32")[[0, 0, 1, 1, 0, 0, 0, 2, 0]] * 0.997 + 0.001)
    found = CtcBeam(width)(ops.array(scores), len(scores))
    assert ops.convert_to_numpy(found.frames)[: int(found.length)].tolist() == [2, 7]


def test_frames_needed_says_which_outputs_have_a_path():
    _, totals = enumerated(0)
    for length in range(7):
        for output in itertools.product(range(1, SIZE), repeat=length):
            assert (frames_needed(output) <= FRAMES) == (output in totals)


@pytest.mark.parametrize(("rate", "fft_length"), [(8000, None), (16000, 400)])
def test_log_mel_equals_numpys_transform(rate, fft_length):
    layer, sound = LogMel(rate, 40, fft_length), normal(2, 1234)
    frames = np.lib.stride_tricks.sliding_window_view(sound, rate // 40, axis=1)[:, :: rate // 100]
    window = np.sin(np.pi * np.arange(rate // 40) / (rate // 40)) ** 2
    power = abs(np.fft.rfft(frames * window, layer.fft_length)) ** 2
    assert_close(layer(sound), np.log10(power @ layer.filters), 1e-4)


def test_a_tone_has_the_level_that_whispers_own_code_gives():
    layer = LogMel(16000, 80, 400)
    levels = (np.array(layer(0.5 * np.sin(2 * np.pi * 440 * np.arange(800)[None] / 16000))) + 4) / 4
    assert layer.filters[1, 0] == pytest.approx(0.0248626, abs=1e-6)
    assert (levels[0, 0].argmax(), levels[0, 0].max()) == (11, pytest.approx(1.4382, abs=1e-3))


def test_spec_augment_hides_its_shares_and_only_in_training():
    layer, ones = SpecAugment(0.1, 10, 0.2, 8), np.ones((400, 300, 40), "float32")
    hidden = np.array(layer(ones, training=True)) == 0
    # Masks fall independently, and so may overlap.
    assert hidden.all(axis=2).mean() == pytest.approx(1 - np.exp(-0.1), abs=0.01)
    assert hidden.all(axis=1).mean() == pytest.approx(1 - np.exp(-0.2), abs=0.03)
    assert np.array(layer(ones)).all()


def test_location_aware_attention_adds_a_convolution_to_bahdanaus():
    query, memory, previous = normal(2, 3, 4), normal(2, 6, 5), abs(normal(2, 3, 6))
    layer, plain = LocationAwareAttention(filters=1, kernel_size=3), BahdanauAttention()
    layer(query, memory, previous=previous), plain(query, memory)
    randomise(layer)
    plain.set_weights(layer.get_weights()[:4])
    assert_close(layer(query, memory, previous=0 * previous)[1], plain(query, memory)[1])

    vector, to_query, to_key, bias, kernel, to_location = layer.get_weights()
    located = np.apply_along_axis(np.correlate, 2, previous, kernel.ravel(), "same")
    hidden = (query @ to_query)[:, :, None] + (memory @ to_key + bias)[:, None]
    expected = ops.softmax(np.tanh(hidden + located[..., None] * to_location) @ vector)
    assert_close(layer(query, memory, previous=previous)[1], expected)


def test_a_mask_of_counts_equals_repeated_places():
    scores = normal(3)
    repeated = np.array(ops.softmax(scores[[0, 0, 0, 2]]))
    assert_close(masked_softmax(scores, np.float32([3, 0, 1])), [3 * repeated[0], 0, repeated[3]])


@pytest.mark.parametrize("lookahead", [0, 2])
def test_the_encoder_in_chunks_equals_the_whole(lookahead):
    encoder, inputs = StreamingConvEncoder(4, 2, lookahead=lookahead), normal(2, 12, 4)
    encoder.build(inputs.shape)
    randomise(encoder)
    state, outputs = [np.zeros((2, *shape), "float32") for shape in encoder.state_shapes()], []
    for chunk in np.split(inputs, [1, 2, 9], axis=1):
        output, state = encoder.stream(chunk, state)
        outputs.append(output)
    assert_close(np.concatenate(outputs, axis=1), encoder(inputs))
