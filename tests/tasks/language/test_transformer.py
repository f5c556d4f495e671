"""Training a `TransformerLanguageModel`, and its searches, calibrator and objectives."""

import itertools

import numpy as np
import pytest
from keras import ops

import kseq
from kseq import objectives
from kseq.data.batching.feeds import Batching
from kseq.networks import DecoderOnlyTransformer
from kseq.search import Beam, Exact, OneOf, Sampling
from kseq.tasks.language.data.messages import as_messages
from tests.helpers import LIMITS, assert_close
from tests.stored import chat


@pytest.mark.slow
@pytest.mark.jax
class TestTransformer(kseq.testing.LanguageModelContract):
    def make_model(self, tokenizer):
        decoder = DecoderOnlyTransformer(tokenizer.vocabulary_size, 16, 1, 2, dropout=0.0)
        return kseq.TransformerLanguageModel(decoder, tokenizer, window=32, **LIMITS)


@pytest.fixture
def model():
    return kseq.load_model(chat.KERAS)


def text_scores(model, tokens):
    """The log-probability of each token but the first, from a plain call."""
    scores = ops.convert_to_numpy(ops.log_softmax(model(np.array([tokens[:-1]]))))[0]
    return scores[np.arange(len(scores)), tokens[1:]]


def test_the_loss_and_the_perplexity_are_those_of_the_answers_alone(model):
    said = [("system", "Be brief."), ("user", "one"), ("assistant", "eins"), ("user", "two")]
    said += [("assistant", "no"), ("user", "five"), ("assistant", "fünf vier"), ("user", "bye")]
    messages = [{"role": role, "content": text} for role, text in said]
    messages[4]["weight"] = 0
    tokens, is_learnt, encode = [], [], model.tokenizer.encode
    for role, text in said:
        head, content = [1, *encode(f"{role}\n")], [*encode(text), 2]
        tokens += [*head, *content, *encode("\n")]
        is_learnt += [0] * len(head) + [role == "assistant" and text != "no"] * len(content) + [0]
    scores = text_scores(model, tokens)[np.array(is_learnt[1:], bool)]
    assert model.evaluate([messages], verbose=0) == pytest.approx(-scores.mean(), 1e-4)
    for side in (model, kseq.runtime.load(chat.FLOAT)):
        assert np.log(side.perplexity([messages], per="token")) == pytest.approx(
            -scores.mean(), 1e-4
        )
        assert np.log(side.perplexity([{"messages": messages}])) == pytest.approx(
            -scores.sum() / 5, 1e-4
        )


def test_a_long_text_is_scored_once_in_overlapping_windows(model):
    model.max_source_length, model.max_target_length = 6, 2
    lines = ["one two", "three four five", "five"] * 2
    stream = [2, *(token for line in lines for token in (*model.tokenizer.encode(line), 2))]
    starts = [max(0, (n - 5) // 4 * 4) for n in range(1, len(stream))]
    total = sum(text_scores(model, stream[start : n + 1])[-1] for n, start in enumerate(starts, 1))
    assert np.log(model.perplexity(lines)) == pytest.approx(-total / 18, 1e-4)


def test_a_long_conversation_is_cut_between_exchanges_and_loses_no_answer(model):
    messages = [message for one in chat.conversations(8) for message in one]
    passages = model.conversation_encoder()(as_messages(messages, 1))
    assert len(passages) > 1 and max(len(one.tokens) for one in passages) <= model.context_length
    answers = [one.tokens[start:stop] for one in passages for start, stop in one.answers()]
    assert [*map(model.tokenizer.decode, answers)] == [one["content"] for one in messages[1::2]]
    assert all(
        model.tokenizer.decode(one.tokens).startswith("system\nCount.\nuser") for one in passages
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[{"role": "user", "content": "one"}]], "have no answer"),
        ([[{"role": "assistant", "content": " "}]], "an empty message"),
        ([[{"role": "assistant", "content": "one " * 200}]], "exceeds the context"),
        (["one", [{"role": "assistant", "content": "eins"}]], "line 2 mixes"),
    ],
)
def test_data_that_cannot_be_learnt_is_refused(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(data, steps=1)


def test_limits_past_the_distances_that_the_network_knows_are_refused(model):
    new = kseq.LanguageModel.for_data(["one two"] * 2, "transformer", "tiny", window=16)
    for one, message in ((new, "learns to read 16 tokens"), (model, "has 192 positions")):
        one.max_source_length += 1
        with pytest.raises(ValueError, match=message):
            one.predict(["one"])


def test_lora_changes_the_blocks_matrices_alone_and_learns_on_after_a_load(model, tmp_path):
    data = [[{"role": "user", "content": "one"}, {"role": "assistant", "content": "uno"}]] * 4
    block, frozen = model.decoder.stack.blocks[0], model.non_trainable_weights
    adapted = block.self_attention.input_projection, block.feed_forward.narrow
    kernels = [ops.convert_to_numpy(layer.kernel) for layer in adapted]
    before, loss = [weight.numpy() for weight in frozen], model.evaluate(data, verbose=0)
    model.fit(data, steps=30, bfloat16=False, verbose=0)
    assert {weight.name for weight in model.trainable_weights} == {"lora_kernel_a", "lora_kernel_b"}
    for old, weight in zip(before, frozen, strict=True):
        np.testing.assert_array_equal(old, weight)
    for old, layer in zip(kernels, adapted, strict=True):
        assert np.linalg.matrix_rank(ops.convert_to_numpy(layer.kernel) - old, 1e-5) == 2
    assert (learnt := model.evaluate(data, verbose=0)) < 0.99 * loss
    model.save(tmp_path / "tuned.keras")
    assert kseq.load_model(tmp_path / "tuned.keras").evaluate(data, verbose=0) == pytest.approx(
        learnt, 1e-4
    )


def test_a_cache_does_not_outlive_the_weights(model):
    talk = model.conversation()
    talk.send("one")
    model.set_weights([0.9 * weights for weights in model.get_weights()])
    fresh = kseq.load_model(chat.KERAS)
    fresh.set_weights(model.get_weights())
    replayed = fresh.conversation().add("user", "one").add("assistant", "eins")
    assert_close(*([x.probability for x in one.suggest()] for one in (talk, replayed)))


def test_beam_and_exact_search_find_the_best_of_a_list(model):
    outputs, prompts = ["eins", "zwei drei", "fünf", "two"], ["one two three", ""]
    for search in (Beam(4, length_penalty=0.0), Exact(nodes=16)):
        found = model.generate(prompts, search=search, constraints=[OneOf(outputs)])
        for prompt, (best, *_) in zip(prompts, found, strict=True):
            start = model.tokenizer.encode(prompt) or [2]
            spelt = [space + output for space in ("", " ") for output in outputs]
            texts = [[*start, *model.tokenizer.encode(output), 2] for output in spelt]
            scores = [text_scores(model, text)[len(start) - 1 :].sum() for text in texts]
            assert (best.text, best.raw_score) == (
                spelt[np.argmax(scores)].strip(),
                pytest.approx(max(scores), 1e-3),
            )


def test_a_continuation_is_scored_after_a_space_unless_it_closes_the_prompt(model):
    for prompt, text, whole in [("one", "two", "one two"), ("one", ", two", "one, two")]:
        expected = text_scores(model, [*model.tokenizer.encode(whole), 2])
        (found,) = model.token_scores([prompt], [text])
        assert_close(found, expected[len(model.tokenizer.encode(prompt)) - 1 :], 1e-3)


def test_a_temperature_undoes_overconfidence(model):
    data = [messages[:8] for messages in chat.conversations(60, seed=3)]
    for messages in data[::3]:
        messages[-1]["content"] = "nein"
    before = model.perplexity(data[:12])
    assert model.calibrate(data).temperature > 1
    assert model.perplexity(data[:12]) < before
    ((best,),) = model.generate(["one"])
    assert best.confidence == pytest.approx(np.exp(model.score(["one"], [best.tokens])[0]), 1e-3)


def test_an_objective_on_whole_outputs_gets_each_answer_with_its_past(model):
    model.compile(objective=objectives.MinimumRisk())
    data = [
        [{"role": r, "content": x} for r, x in zip(["user", "assistant"] * 2, "abcd", strict=True)]
    ]
    batches = itertools.islice(model.feed(data, None, Batching(1000, 1)).repeat(), 2)
    decode = model.tokenizer.decode
    pairs = [(decode(source[0]).split()[2:], decode(target[0])) for (source, _), target in batches]
    past = ["user", "a", "assistant"]
    assert pairs == [(past, "b"), ([*past, "b", "user", "c", "assistant"], "d")]


@pytest.mark.parametrize(
    "objective",
    [
        pytest.param(
            lambda: objectives.MinimumRisk(candidates=Sampling(num_results=2)),
            marks=pytest.mark.slow,
        ),
        pytest.param(objectives.GlobalLikelihood, marks=pytest.mark.slow),
        *(
            pytest.param(getattr(objectives, name), marks=pytest.mark.exhaustive)
            for name in ("Mixer", "Raml", "ActorCritic", "BeamOptimization")
        ),
    ],
)
def test_an_objective_on_whole_outputs_trains(model, objective, tmp_path):
    model.compile(objective=objective())
    before = model.get_weights()
    history = model.fit(chat.conversations(4), steps=3, batch_size=4, bfloat16=False, verbose=0)
    assert np.isfinite(history.history["loss"]).all()
    assert not all(map(np.array_equal, before, model.get_weights()))
    model.save(tmp_path / "model.keras")
    assert kseq.load_model(tmp_path / "model.keras").conversation().send("two") == "zwei"
