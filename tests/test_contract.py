"""The contract suite on each family, and on pairs that mix families."""

import keras
import pytest
from keras import ops

import kseq
from kseq.networks import (
    AutoregressiveHead,
    ConvDecoder,
    ConvEncoder,
    ForecastNetwork,
    GnmtDecoder,
    GnmtEncoder,
    MlpEncoder,
    RecurrentDecoder,
    RecurrentEncoder,
    Step,
    TransformerDecoder,
    TransformerEncoder,
)
from tests.helpers import LIMITS


class Contract(kseq.testing.Seq2SeqContract):
    def make_model(self, tokenizer):
        encoder, decoder = self.networks(tokenizer.vocabulary_size)
        return kseq.Seq2Seq(encoder, decoder, tokenizer, tokenizer, **LIMITS)


@pytest.mark.jax
@pytest.mark.long_tests("mixed_bfloat16", "mixed_float16", "on_jax", "reloads_in", "int8_file")
class TestTransformer(Contract):
    def networks(self, size):
        return TransformerEncoder(32, 1), TransformerDecoder(size, 32, 1)


@pytest.mark.slow
class TestLstmWithLuong(Contract):
    def networks(self, size):
        return RecurrentEncoder(32), RecurrentDecoder(size, 32)


@pytest.mark.exhaustive
class TestStackedGruWithBahdanau(Contract):
    test_trains_on_jax_without_tensorflow = None  # Slow, and run on the LSTM above.

    def networks(self, size):
        encoder = RecurrentEncoder(32, 2, "gru", bidirectional=False)
        return encoder, RecurrentDecoder(size, 32, 2, "gru", "bahdanau")


@pytest.mark.exhaustive
class TestTransformerIntoLstmWithoutAttention(Contract):
    # The slowest tests, which the classes above run on both of these families.
    test_trains_reloads_and_exports_in_mixed_precision = None
    test_trains_on_jax_without_tensorflow = None

    def networks(self, size):
        encoder = TransformerEncoder(24, 1, style=kseq.layers.TransformerStyle(norm_first=False))
        return encoder, RecurrentDecoder(size, 32, attention=None)


@pytest.mark.slow
class TestGnmt(Contract):
    def networks(self, size):
        return GnmtEncoder(32, 2), GnmtDecoder(size, 32, 3)


@pytest.mark.slow
class TestDilatedConvS2S(Contract):
    def networks(self, size):
        return ConvEncoder(32, 2, dilated=True), ConvDecoder(size, 32, 2, dilated=True)


@pytest.mark.exhaustive
class TestTransformerWithExperts(Contract):
    def networks(self, size):
        own = {"hidden_units": 32, "style": kseq.layers.TransformerStyle(experts=3)}
        return TransformerEncoder(32, 1, **own), TransformerDecoder(size, 32, 1, **own)


@keras.saving.register_keras_serializable("tests")
class HalvingEncoder(kseq.networks.Encoder):
    """Its memory is shorter than its input, as a speech encoder's is."""

    def build(self, input_shape):
        self.convolution = keras.layers.Conv1D(32, 2, strides=2, dtype=self.dtype_policy)
        self.convolution.build(input_shape)

    def call(self, inputs, mask=None, training=False):
        real = inputs * ops.cast(mask[..., None], inputs.dtype)
        return self.convolution(ops.pad(real, ((0, 0), (0, 1), (0, 0))))

    def compute_mask(self, inputs, mask=None):
        return None if mask is None else mask[:, ::2]

    def compute_output_shape(self, input_shape):
        return (input_shape[0], None, 32)


@keras.saving.register_keras_serializable("tests")
class RunningSumDecoder(kseq.networks.Decoder):
    """Predicts from the sum of the tokens so far, and the sum of the memory."""

    attends = False

    def build(self, tokens_shape, memory_shape):
        super().build(tokens_shape, memory_shape)
        self.mix = keras.layers.Dense(self.units, "relu", dtype=self.dtype_policy)
        self.mix.build((None, self.units))

    def call(self, tokens, memory, memory_mask=None, training=False):
        start = self.initial_state(memory, memory_mask, 1, 0)[1]
        sums = start[:, None] + ops.cumsum(self.embedding(tokens), axis=1)
        return self.embedding.logits(self.mix(sums))

    def initial_state(self, memory, memory_mask, beams, length):
        total = ops.sum(memory * ops.cast(memory_mask[..., None], memory.dtype), axis=1)
        return None, ops.repeat(total, beams, axis=0)

    def step(self, tokens, position, shared, state):
        state = state + self.embedding(tokens)
        return Step(self.embedding.logits(self.mix(state)), state)


@pytest.mark.exhaustive
class TestOwnEncoderAndDecoder(Contract):
    def networks(self, size):
        return HalvingEncoder(), RunningSumDecoder(size, 32)


@pytest.mark.jax
@pytest.mark.long_tests("on_jax")
class TestMlpForecaster(kseq.testing.ForecasterContract):
    def networks(self):
        return ForecastNetwork(MlpEncoder(8), units=16, num_layers=1)


@pytest.mark.exhaustive
class TestEnsembleOfRecurrentAndTransformerForecasters(kseq.testing.ForecasterContract):
    def networks(self):
        lstm, head = RecurrentEncoder(8, bidirectional=False), AutoregressiveHead(8, paths=50)
        return [
            ForecastNetwork(lstm, head, units=16, num_layers=0, patch_length=4),
            ForecastNetwork(TransformerEncoder(8, 1), units=16, num_layers=0),
        ]


@pytest.mark.exhaustive
class TestForecasterOfClockworkAndReservoir(kseq.testing.ForecasterContract):
    def networks(self):
        cells = kseq.layers.ClockworkCell(8), kseq.layers.EchoStateCell(8)
        return [ForecastNetwork(kseq.networks.CellEncoder(one), units=16) for one in cells]
