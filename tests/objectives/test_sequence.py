"""Objectives on whole outputs, with a model whose every output can be listed."""

import itertools
import math

import keras
import numpy as np
import pytest
from keras import ops
from scipy.special import log_softmax

import kseq
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.objectives import (
    ActorCritic,
    BeamOptimization,
    GlobalLikelihood,
    GlobalLoss,
    MinimumRisk,
    Mixer,
    Raml,
    global_loss,
)
from kseq.objectives.sequence import PairBatch
from kseq.search import Beam, Greedy, Sampling
from kseq.testing.fresh import in_fresh_process
from kseq.testing.number_words import number_words
from tests.helpers import assert_close, randomise

tf = pytest.importorskip("tensorflow")
SOURCE, GOLD = [3, 4], [4, 3, 5]
OUTPUTS = [list(one) for length in range(4) for one in itertools.product((3, 4, 5), repeat=length)]
ALL = [GlobalLikelihood, MinimumRisk, Mixer, ActorCritic, BeamOptimization, Raml]


def matches(output, reference):
    return sum(a == b for a, b in zip(output.split(), reference.split(), strict=False)) / 3


REWARDS = np.float32([matches(" ".join(map(str, one)), "4 3 5") for one in OUTPUTS])


@pytest.fixture
def model():
    """It never predicts padding, the start or a fourth word, so its outputs hold all its mass."""
    decoder = TransformerDecoder(6, 8, 1, 2, dropout=0.0, output_bias=True)
    encoder = TransformerEncoder(8, 1, 2, dropout=0.0)
    model = kseq.Seq2Seq(encoder, decoder, max_target_length=3)
    model.ensure_built()
    randomise(model)
    decoder.bias.assign([-50, -50, 0, 0, 0, 0])
    return model


def batch_of(model, copies=1):
    inputs, targets = model.preprocess([SOURCE] * copies, [GOLD] * copies)
    return PairBatch(model, inputs[0], ops.array(targets), ops.ones(targets.shape)), model(inputs)


def chances(model):
    """Of drawing each output. At the limit the end is forced, so it is certain."""
    inputs, targets = model.preprocess([SOURCE] * len(OUTPUTS), OUTPUTS)
    scores = -ops.sparse_categorical_crossentropy(targets, model(inputs), from_logits=True)
    return ops.exp(ops.sum((scores * (targets > 0))[:, :3], axis=1))


def gradient(model, function):
    with tf.GradientTape() as tape:
        value = function()
    return tape.gradient(value, model.decoder.bias).numpy()[2:]


def assert_follows_the_expected_reward(model, objective, copies, unit):
    """`unit` is the multiple of the rewards' deviation in which the loss measures them."""
    ours = gradient(model, lambda: objective.sequence_loss(*batch_of(model, copies)))
    exact = gradient(model, lambda: -ops.sum(chances(model) * REWARDS))
    exact /= unit * np.sqrt(np.cov(REWARDS, aweights=chances(model), ddof=0))
    assert abs(ours - exact).max() < 0.1 * abs(exact).max()


def test_the_sampled_partition_function_is_unbiased():
    scores, prior = np.float32([2, 1, 0, -1]), [0.4, 0.3, 0.2, 0.1]
    draws = np.random.default_rng(0).choice(4, (20_000, 5), p=prior)
    counts = np.log(5 * np.float32(prior))[draws]
    losses = global_loss(np.full(20_000, scores[0]), scores[draws], counts, draws != 0)
    assert 2 + math.log(np.exp(losses).mean()) == pytest.approx(2.4402, abs=0.005)


def test_the_global_loss_trains_a_plain_keras_model():
    inputs = np.random.default_rng(0).normal(size=(256, 6, 2)).astype("float32")
    ranker = keras.Sequential([keras.layers.Dense(1), keras.layers.Flatten()])
    ranker.compile(
        keras.optimizers.Adam(0.2), GlobalLoss(), metrics=["sparse_categorical_accuracy"]
    )
    history = ranker.fit(inputs, inputs[..., 0].argmax(1), epochs=10, verbose=0).history
    assert history["sparse_categorical_accuracy"][-1] > 0.95
    assert_close(GlobalLoss()(np.array([1]), np.float32([[0, 0, -np.inf]])), math.log(2))
    assert np.isnan(GlobalLoss()(np.array([0]), np.float32([[0, np.nan]])))
    with pytest.raises(ValueError, match="not one-hot"):
        GlobalLoss()(np.array([[1, 0]]), np.float32([[0, 0]]))


def test_with_every_output_as_a_candidate_the_global_loss_covers_every_pair(model):
    candidates = Beam(64, 0.0, num_results=64)
    model.compile(objective=GlobalLikelihood(matches, candidates=candidates, sharpness=0.5))
    model.global_scores.share.assign(1.0)
    inputs, targets = model.preprocess([SOURCE] * len(OUTPUTS), OUTPUTS)
    logits = np.take_along_axis(model(inputs).numpy(), targets[..., None], 2)[..., 0]
    sums = (logits * (targets > 0)).sum(1)
    assert_close(model.score([SOURCE] * len(OUTPUTS), OUTPUTS), sums, atol=1e-4)
    pairs = [list(pair) for pair in itertools.permutations(range(len(OUTPUTS)), 2)]
    gaps = [max(REWARDS[better] - REWARDS[worse], 0) for better, worse in pairs]
    expected = np.average([-log_softmax(0.5 * sums[pair])[0] for pair in pairs], weights=gaps)
    assert_close(model.objective.sequence_loss(*batch_of(model)), expected, atol=1e-4)
    ((best,),) = model.generate([SOURCE], search=Beam(27, 0.0), strict=False)
    assert best.tokens == OUTPUTS[sums.argmax()]


@pytest.mark.parametrize("offset", [0, -5])
def test_of_two_outputs_with_one_reward_the_global_loss_prefers_that_which_ends(model, offset):
    def starts_right(output, reference):
        return offset + output.startswith(reference)

    objective = GlobalLikelihood(starts_right, candidates=Beam(64, 0.0), sharpness=1.0)
    inputs, targets = model.preprocess([SOURCE], [[4]])
    batch = PairBatch(model, inputs[0], ops.array(targets), ops.ones(targets.shape))
    scores = model.score([SOURCE] * len(OUTPUTS), OUTPUTS)
    rewards = np.float32([(one[:1] == [4]) * 2 / (len(one) + 1) for one in OUTPUTS])
    gaps = np.maximum(rewards[:, None] - rewards, 0)
    expected = np.average(np.logaddexp(0, scores - scores[:, None]), weights=gaps)
    assert_close(objective.sequence_loss(batch, model(inputs)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (Beam(8, 0.0), Beam(8, 0.0, num_results=8)),
        (Beam(1, 0.0), Beam(2, 0.0, num_results=2)),
        (Sampling(), Sampling(num_results=6)),
    ],
)
def test_a_search_for_one_result_still_gives_the_global_loss_rivals(model, given, meant):
    losses = []
    for candidates in (given, meant):
        objective = GlobalLikelihood(
            lambda text, _: sum(map(ord, text)), candidates=candidates, seed=0
        )
        losses.append(float(objective.sequence_loss(*batch_of(model))))
    assert losses[0] == losses[1] > 0


@pytest.mark.parametrize("kind", [GlobalLikelihood, BeamOptimization])
def test_outputs_with_equal_rewards_teach_a_global_model_nothing(model, kind):
    model.compile(objective=kind(lambda output, reference: 0.5))
    assert not gradient(model, lambda: model.objective.sequence_loss(*batch_of(model))).any()


def test_risk_is_the_expectation_over_distinct_candidates(model):
    candidates = Beam(64, 0.0, num_results=64)
    objective = MinimumRisk(matches, candidates=candidates, sharpness=0.5, with_gold=True)
    shares = np.exp(0.5 * model.score([SOURCE] * len(OUTPUTS), OUTPUTS))
    assert_close(objective.sequence_loss(*batch_of(model)), shares @ (1 - REWARDS) / shares.sum())


def test_mixer_follows_the_gradient_of_the_expected_reward(model):
    objective = Mixer(matches, candidates=Sampling(num_results=4), growth=4, seed=0)
    assert_follows_the_expected_reward(model, objective, 3000, unit=math.sqrt(3 / 4))


def test_mixer_starts_with_likelihood_and_samples_more_as_it_goes(model):
    objective = Mixer(lambda output, reference: 1.0, growth=1, every=10, label_smoothing=0.0)
    (scores,) = model.token_scores([SOURCE], [GOLD])
    for steps, kept in [(9, 3), (10, 2), (50, 0)]:
        objective.steps.assign(steps)
        assert_close(objective.sequence_loss(*batch_of(model)), -scores[:kept].sum() / 4)


@pytest.mark.parametrize("sign", [1, -1], ids=["perfect", "contrary"])
def test_whatever_the_critic_says_the_actor_follows_that_gradient_too(model, sign):
    by_output = dict(zip(map(tuple, OUTPUTS), chances(model).numpy(), strict=True))

    def worth(prefix):
        ways = [n for n, one in enumerate(OUTPUTS) if [*one, 2][: len(prefix)] == prefix]
        weights = [by_output[tuple(OUTPUTS[n])] for n in ways]
        return np.average(REWARDS[ways], weights=weights) if ways else worth(prefix[:3])

    table = {tuple(one): [0, 0, *(worth([*one, t]) for t in range(2, 6))] for one in OUTPUTS}

    class Fixed(ActorCritic):
        def critic_estimates(self, batch, outputs):
            rows = np.concatenate(outputs.numpy()).tolist()
            worths = [[table.get(tuple(row[:n]), [0] * 6) for n in range(len(row))] for row in rows]
            return ops.zeros(np.shape(rows)), sign * ops.array(worths, "float32")

    objective = Fixed(matches, candidates=Sampling(num_results=4), seed=0)
    assert_follows_the_expected_reward(model, objective, 3000, unit=math.sqrt(4 / 3))


def test_a_lone_sample_is_compared_with_a_new_critics_zero(model):
    model.compile(objective=ActorCritic(matches, candidates=Sampling(), seed=0))
    mean, square = (np.average(REWARDS**power, weights=chances(model)) for power in (1, 2))
    unit = math.sqrt(square / (square - mean**2))
    assert_follows_the_expected_reward(model, model.objective, 6000, unit)


def test_the_critics_targets_lie_between_one_step_and_the_whole_return():
    gains, values = np.float32([[0.1, 0.2, 0.4, 0]]), np.float32([[0.5, 0.3, 0.6, 0]])
    for decay, expected in [(0, [0.4, 0.8, 0.4]), (1, [0.7, 0.6, 0.4]), (0.5, [0.6, 0.7, 0.4])]:
        assert_close(ActorCritic(trace_decay=decay).td_returns(gains, values)[0, :3], expected)


def test_raml_weighs_outputs_by_their_payoff(model):
    objective = Raml(
        matches, temperature=1 / 3, samples=300, noise=1.0, label_smoothing=0.0, seed=0
    )
    outputs, shares = (one[0].numpy() for one in objective.weighted_targets(batch_of(model)[0]))
    distances = (outputs[:, :3] != GOLD).sum(1)
    assert_close(np.bincount(distances, shares), [0.1912, 0.4221, 0.3105, 0.0762], atol=1e-4)
    expected = -shares @ model.score([SOURCE] * 301, outputs) / 4
    assert_close(objective.sequence_loss(*batch_of(model)), expected)


def test_beam_optimization_asks_the_best_output_to_lead_the_worst(model):
    """Nothing falls off a beam that holds every output, so only the end is a violation."""
    ranks = {" ".join(map(str, one)): rank for rank, one in enumerate(OUTPUTS)}
    model.compile(objective=BeamOptimization(lambda text, _: ranks[text], width=64, margin=50.0))
    worst, best = model.score([SOURCE] * 2, [OUTPUTS[0], OUTPUTS[-1]])
    assert_close(model.objective.sequence_loss(*batch_of(model)), 50 - (best - worst), atol=1e-4)


def test_beam_optimization_with_equal_scores_costs_its_margin(model):
    model.compile(objective=BeamOptimization(matches, width=2, margin=1.5))
    model.set_weights([0 * one for one in model.get_weights()])
    model.global_scores.share.assign(1.0)
    assert_close(model.objective.sequence_loss(*batch_of(model)), 1.5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ALL)
def test_each_trains_validates_and_reloads(kind, keras_file, tmp_path):
    model, data = kseq.load_model(keras_file), number_words(24, seed=5)
    before = model.decoder.embedding.embeddings.numpy()
    model.compile(objective=kind("chrf"))
    options = {"average_best": 0, "bfloat16": False, "verbose": 0}
    history = model.fit(*data, steps=2, validation_data=data, **options).history
    assert history["val_loss"][-1] < 0.2
    assert not np.array_equal(before, model.decoder.embedding.embeddings.numpy())
    model.save(tmp_path / "m.keras")
    loaded = kseq.load_model(tmp_path / "m.keras")
    assert loaded.objective.get_config()["own"] == model.objective.get_config()["own"]
    for ours, theirs in zip(loaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert kseq.load_model(tmp_path / "m.keras", compile=False).is_global == kind.is_global


@pytest.mark.exhaustive
def test_each_trains_on_jax_without_tensorflow(keras_file):
    losses = in_fresh_process(
        """
import kseq
result = []
for name in names:
    model = kseq.load_model(path)
    model.compile(objective=getattr(kseq.objectives, name)())
    result += model.fit(*data, steps=2, validation_data=data, verbose=0).history["val_loss"][-1:]
""",
        without=["tensorflow"],
        backend="jax",
        names=[kind.__name__ for kind in ALL],
        path=keras_file,
        data=number_words(13, seed=5),
    )
    assert len(losses) == len(ALL)
    assert max(losses) < 0.3


def test_bad_settings_are_refused():
    for make in [
        lambda: MinimumRisk("rouge"),
        lambda: MinimumRisk(candidates=Greedy()),
        lambda: Mixer(candidates=Sampling()),
        lambda: GlobalLikelihood(candidates=Beam(4, 1.0)),
    ]:
        with pytest.raises(ValueError, match=r"reward is one of|Expected|penalties"):
            make()
