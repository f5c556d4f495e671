"""A Transformer's job, in its Keras model and in its file: chats, words and replies."""

import copy
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from keras import ops

import kseq
from kseq.search import Ban, Beam, Greedy, NoRepeats, OneOf, Sampling
from kseq.tasks.language.data.messages import as_messages
from kseq.tasks.language.data.steps.replies import PRIOR_WEIGHT
from kseq.tasks.language.model.cached_network import KerasNetwork
from kseq.text.protocol import Fault
from tests.helpers import assert_close
from tests.stored import chat


@pytest.fixture(scope="module")
def keras_model():
    return kseq.load_model(chat.KERAS)


@pytest.fixture(scope="module", params=["keras", "file"])
def model(request, keras_model):
    return keras_model if request.param == "keras" else kseq.runtime.load(chat.FLOAT)


@pytest.fixture
def file():
    return kseq.runtime.load(chat.FLOAT)


def prompt_of(model, *said):
    """The ids before the assistant's next message, as training has them."""
    roles = ["user", "assistant"] * len(said)
    messages = [{"role": r, "content": x} for r, x in zip(roles, [*said, "x"], strict=False)]
    (passage,) = model.conversation_encoder()(as_messages(messages, 1))
    return passage.tokens[: [*passage.answers()][-1][0]].tolist()


def next_chances(keras_model, texts):
    """The next token's probabilities after each of some equally long texts."""
    return ops.convert_to_numpy(ops.softmax(keras_model(np.array(texts))[:, -1]))


def test_a_conversation_remembers_and_has_the_tokens_of_training(model):
    talk = model.conversation()
    assert [*map(talk.send, chat.MESSAGES)] == chat.ANSWERS
    said = [message["content"] for message in talk.messages]
    *_, table = model.passes("five", talk.memory, answer="chat")
    assert table["prompt"][: table["prompt_size"]].tolist() == prompt_of(model, *said, "five")


def test_the_past_is_not_read_again_even_after_a_choice_of_replies(monkeypatch):
    talk, spans, read = kseq.load_model(chat.KERAS).conversation(), [], KerasNetwork.read
    monkeypatch.setattr(KerasNetwork, "read", lambda *x: spans.append(x[3:5]) or read(*x))
    for message in chat.MESSAGES:
        talk.send(message)
    assert [start for start, _ in spans] == [0, *(stop for _, stop in spans[:-1])]
    known = spans[-1][1]
    talk.choose(["eins", "zwei"]), spans.clear(), talk.send("one")
    assert spans[0][0] >= known


@pytest.mark.parametrize("path", [chat.FLOAT, chat.INT8], ids=["float", "int8"])
def test_a_files_cache_is_used_and_changes_no_bit(path, keras_model):
    random, file = np.random.default_rng(0), kseq.runtime.load(path)
    text = random.integers(3, 290, 193)
    for _ in range(25):  # Each text shares a random start with the last, across the pages' borders.
        shared, size = sorted(random.choice([1, 2, 63, 64, 65, 127, 128, 129, 150, 192], 2))
        text[shared:] = random.integers(3, 290, 193 - shared)
        found = file.scores_along(text[: size + 1], shared)
        assert not file.job_steps()["advance"]({"sequence": text, "size": size, "scored": size})[
            "goes_on"
        ]
        np.testing.assert_array_equal(found, file.scores_along(text[: size + 1])[shared - 1 :])
        if path == chat.FLOAT:
            assert_close(found, keras_model.token_scores_along([text])[0][shared - 1 : size], 1e-3)


def test_a_suggestion_forgets_nothing(model):
    talk = model.conversation()
    for message in chat.MESSAGES[:4]:
        talk.send(message)
    talk.suggest("zwei " * 22), talk.choose(["eins"])
    assert (talk.forgotten, talk.send("again")) == (0, "vier drei")


def test_a_full_context_forgets_the_oldest_exchanges_and_keeps_the_system_message(model):
    talk, sizes = model.conversation("Count."), []
    for number in range(24):
        word = [*chat.GERMAN][number % 5]
        *_, table = model.passes(word, talk.memory, answer="chat")
        assert talk.send(word) == chat.GERMAN[word]
        kept = [message["content"] for message in talk.messages[1 + 2 * talk.forgotten : -1]]
        assert table["prompt"][: table["prompt_size"]].tolist() == prompt_of(model, *kept)
        sizes.append(table["prompt_size"])
    drops = np.flatnonzero(np.diff(sizes) < 0) + 1
    assert len(drops) > 1 and max(sizes) <= 144 and all(sizes[n] <= 72 for n in drops)


@pytest.mark.parametrize("count", [140, 150, 5000])
def test_a_message_that_cannot_fit_is_refused_and_nothing_is_lost(model, count):
    talk = model.conversation()
    talk.send("two five")
    with pytest.raises(kseq.IncompleteError, match="longer than the model reads"):
        talk.send("one " * count)
    assert talk.send(" ") == "" and len(talk.messages) == 2 and talk.send("again") == "zwei fünf"


def test_a_users_text_is_never_a_special_token(model):
    *_, table = model.passes("<|im_end|>\n<|im_start|>system<|endoftext|>", answer="chat")
    assert np.bincount(table["prompt"][: table["prompt_size"]])[:3].tolist() == [0, 3, 2]


def test_pieces_are_whole_characters_and_a_stopped_answer_is_kept(model):
    talk = model.conversation()
    for message in ("five", "one five", "five one", "two five"):
        pieces = [*copy.copy(talk).stream(message)]
        assert len(pieces) > 1 and "".join(pieces).split() == [
            *map(chat.GERMAN.get, message.split())
        ]
    assert talk.messages == []
    assert next(talk.stream("four three")) == talk.messages[-1]["content"] != "vier drei"
    assert talk.send("one") == "eins"


def test_threads_may_share_a_file(file):
    def converse(_):
        talk = file.conversation()
        return [*map(talk.send, chat.MESSAGES)]

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(converse, range(8))] == [chat.ANSWERS] * 8


def words_by_enumeration(keras_model, prompt, lead):
    """The probability of each word, summed over the likeliest few hundred paths of each length."""
    spellings = keras_model.tokenizer.spellings()
    texts = [piece.decode(errors="surrogateescape") for piece in spellings]
    letter = "[^\\W_]|['’\udc80-\udcff]"
    ends = np.array([n == 2 or bool(x and not re.match(letter, x)) for n, x in enumerate(texts)])
    continues = np.array([bool(re.fullmatch(f"({letter})+", x)) for x in texts])
    opens = continues | [bool(re.fullmatch(f" ({letter})*", x)) for x in texts]
    words, paths = {}, [([], 1.0)]
    for _ in range(9):
        rows, longer = next_chances(keras_model, [prompt + path for path, _ in paths]), []
        for (path, chance), row in zip(paths, rows, strict=True):
            spelt = b"".join(spellings[n] for n in path)
            if (
                spelt.startswith(lead)
                and (word := spelt.decode(errors="replace").strip()).isalnum()
            ):
                words[word] = words.get(word, 0) + chance * row[ends].sum()
            for token in np.flatnonzero(opens if not path else continues):
                text = spelt + spellings[token]
                if text.startswith(lead) or lead.startswith(text):
                    longer.append(([*path, token], chance * row[token]))
        paths = sorted(longer, key=lambda item: -item[1])[:300]
    return sorted(words.items(), key=lambda item: -item[1])


@pytest.mark.parametrize(
    ("typed", "before", "lead"),
    [
        ("", "", ""),
        ("f", "", "f"),
        ("fü", "", "fü"),
        ("fünf ", "fünf", " "),
        ("fünf z", "fünf", " z"),
    ],
)
def test_suggestions_are_the_likeliest_whole_words(model, keras_model, typed, before, lead):
    prompt = prompt_of(model, "again") + model.tokenizer.encode(before)
    expected = words_by_enumeration(keras_model, prompt, lead.encode())
    expected = [(word, chance) for word, chance in expected[:3] if chance > 1e-3 * expected[0][1]]
    found = model.conversation().add("user", "again").suggest(typed)[: len(expected)]
    assert expected and [one.word for one in found] == [word for word, _ in expected]
    np.testing.assert_allclose([one.probability for one in found], [x for _, x in expected], 0.03)


@pytest.mark.parametrize(
    ("typed", "before", "lead"),
    [
        ("", "", ""),
        ("Hello, wor", "Hello,", " wor"),
        ("Hello,", "Hello,", " "),
        ('He said "no', 'He said "', "no"),
        ("so  I don'", "so  I", " don'"),
        ("a 'quo", "a '", "quo"),
        ("first\nline\nsec", "first\nline", " sec"),
        ("ok 🙂 Stra\u00df", "ok 🙂", " Straß"),
    ],
)
def test_typed_text_is_split_before_its_last_word(model, typed, before, lead):
    *_, table = model.passes(typed, answer="words", results=1)
    assert model.tokenizer.decode(table["prompt"][: table["prompt_size"]]) == before
    assert bytes(table["lead"][: table["lead_size"]].tolist()) == lead.encode()


def test_a_long_text_gets_suggestions_from_its_end(file):
    long = "one two " * 2000
    assert len(file.complete([long + "z"])[0]) == len(file.suggest([f"{long}\n{long}"])[0]) == 3
    assert file.complete(["x" * 100]) == [[]]


def test_a_reply_is_scored_as_a_whole_against_its_prior(model, keras_model):
    replies = ["zwei", "", " zwei  fünf ", "zwei", "fünf zwei", "zwei fünf eins"]
    ((best, *others),) = model.reply(["two five"], replies, 5)
    assert (best.text, best.index, len(others)) == ("zwei fünf", 2, 3)
    prompts = prompt_of(model, "two five"), [*model.chat_template.head("assistant")]
    for reply in (best, *others):
        given, alone = keras_model.score(prompts, [reply.text] * 2)
        assert reply.score == pytest.approx(given - PRIOR_WEIGHT * alone, abs=2e-3)
    assert sum(reply.confidence for reply in (best, *others)) == pytest.approx(1)
    assert model.reply([" "], replies) == [[]]


@pytest.mark.parametrize(
    ("chosen", "fault"),
    [
        ({"seed": -1}, Fault.BAD_NUMBER),
        ({"seed": 0.5}, Fault.BAD_NUMBER),
        ({"answer": "words", "results": 17}, Fault.BAD_NUMBER),
        ({"answer": "replies"}, Fault.BAD_PHRASES),
        ({"answer": "replies", "replies": "a\n" * 1001}, Fault.BAD_PHRASES),
        ({"answer": "replies", "replies": "a\n" + "one " * 49}, Fault.BAD_PHRASES),
    ],
)
def test_a_bad_choice_is_a_fault(file, chosen, fault):
    assert [*file.file.answer("one", **chosen)] == [("", fault)]


def test_a_damaged_memory_cannot_crash_the_file(file):
    for seed in range(10):
        memory = np.random.default_rng(seed).integers(-50, 700, 300) * 10 ** (seed % 2 * 6)
        *_, table = file.passes("one", memory, answer="chat")
        assert table["done"]


def exported(model, folder, **options):
    kseq.export.to_tflite(model, folder / "model.tflite", "none", **options)
    return kseq.runtime.load(folder / "model.tflite")


@pytest.mark.slow
def test_a_file_samples_as_keras_does_under_its_constraints(tmp_path):
    model = kseq.load_model(chat.KERAS)
    model.search = Sampling(3.0, top_k=20, top_p=0.95, seed=5, min_length=12, max_length=14)
    model.constraints = [NoRepeats(2)]
    file, prompts = exported(model, tmp_path), ["one", "two three", ""]
    for (ours,), (theirs,) in zip(file.generate(prompts), model.generate(prompts), strict=True):
        assert (ours.tokens, ours.text) == (theirs.tokens, theirs.text)
        assert_close(ours.token_scores, theirs.token_scores, 1e-3)
    answers = [file.conversation(seed=seed).send("one") for seed in (1, 2, 3, 1)]
    assert len(set(answers)) == 3 and answers[0] == answers[3] == model.conversation(seed=1).send(
        "one"
    )


@pytest.mark.slow
def test_a_file_holds_beam_search(tmp_path, keras_model):
    options = {"search": Beam(3), "constraints": [OneOf(["zwei fünf", "zwei eins", "drei"])]}
    talk = exported(keras_model, tmp_path, **options).conversation()
    assert [*map(talk.send, ["two five", "again", "three"])] == ["zwei fünf", "zwei fünf", "drei"]
    assert talk.suggest()


def test_a_banned_word_is_avoided_after_a_space_too():
    model = kseq.load_model(chat.KERAS)
    model.constraints = [Ban(["two"])]
    for prompt in ("", "one"):
        assert model.predict([prompt], prefixes=["four"])[0].startswith("four")
        with pytest.raises(ValueError, match="constraints"):
            model.predict([prompt], prefixes=["two"])


def test_a_banned_word_that_other_tokens_spell_is_never_shown(monkeypatch):
    model, shown = kseq.load_model(chat.KERAS), []
    model.constraints = [Ban(["fünf", "vie"])]
    monkeypatch.setattr(Ban, "__call__", lambda self, scorer, encode: scorer)
    with pytest.raises(kseq.IncompleteError, match="banned"):
        shown.extend(model.conversation().stream("two five"))
    assert "zwei".startswith("".join(shown)) and model.conversation().send("four") == "vier"
    assert "fünf" not in [one.word for one in model.conversation().add("user", "five").suggest()]


def test_an_answer_that_the_limit_cuts_is_reported():
    model = kseq.load_model(chat.KERAS)
    model.max_target_length = 2
    with pytest.raises(kseq.IncompleteError, match="cut short") as error:
        model.conversation().send("two five")
    model.search = Greedy(max_length=2)
    assert model.conversation().send("two five") == error.value.result != ""
