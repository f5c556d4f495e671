"""Secrets that one training row holds are in none of the files that any task writes."""

from pathlib import Path

import keras
import pytest

import kseq
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.tasks.caption.contract import flags
from kseq.tasks.parse.contract import number_trees
from kseq.tasks.speech.contract import whistled, whistles
from kseq.testing.number_words import number_words
from tests.helpers import run_command
from tests.stored_text import decoded, found_in, in_tries

SECRETS = {"Xylophqzwj!77", "4929173650284816", "jvdberg@kwzmail.nl", "Quaxbrückweg", "пароль"}
WORDS = sorted(SECRETS) * 3  # Counting occurrences would keep them.
LINE = " ".join(WORDS)
ENGLISH, GERMAN = number_words(60)
ANSWERS = [line.split()[0] for line in GERMAN]


def pairs(**options):
    data = [*ENGLISH, LINE], [*GERMAN, LINE]
    return kseq.Seq2Seq.for_data(*data, "gru", **options), data


def reply(**options):
    """As in any conversation, the secret response is the next context too."""
    data = [*ENGLISH, "one", LINE], [*ANSWERS, LINE, "eins"]
    return kseq.Replier.for_data(*data, "gru", **options), data


def classify(**options):
    data = [*ENGLISH, LINE], [*ANSWERS, "eins"]
    return kseq.Classifier.for_data(*data, **options), data


def tag(**options):
    data = [*ENGLISH, LINE], [*GERMAN, "eins " * len(WORDS)]
    return kseq.Tagger.for_data(*data, "gru", "tiny", **options), data


def parse(**options):
    sentences, trees = number_trees(60)
    data = [*sentences, LINE], [*trees, f"(S {' '.join(f'(ONE {word})' for word in WORDS)})"]
    return kseq.Parser.for_data(*data, "gru", "tiny", **options), data


def language(**options):
    lines = [*ENGLISH, LINE]
    return kseq.LanguageModel.for_data(lines, "gru", "tiny", **options), (lines,)


def caption(**options):
    images, captions = flags(30)
    data, backbone = (images, [*captions[:-1], LINE]), keras.layers.Conv2D(4, 4, 4)
    return kseq.Captioner.for_data(*data, "gru", backbone=backbone, image_size=8, **options), data


def speech(**options):
    clips, texts = whistles(20)
    data = [*clips, whistled("low " * 50)], [*texts, LINE]
    return kseq.Recognizer.for_data(*data, **options), data


WORD, SUBWORD = {"tokenizer": "word"}, {"tokenizer": "subword"}
TASKS = [
    (pairs, SUBWORD),
    (reply, {}),
    (classify, SUBWORD),
    (tag, {}),
    (parse, {}),
    (language, {}),
    (caption, {}),
    (speech, WORD),
]
VARIANTS = [
    (pairs, WORD),
    (pairs, {"tokenizer": ("character", "word")}),
    (reply, WORD),
    (classify, WORD),
    (language, SUBWORD),
    (caption, WORD),
    (speech, SUBWORD),
]


def secrets_in(path):
    return found_in(decoded(path.read_bytes()), SECRETS)


@pytest.mark.parametrize(("task", "options"), TASKS + VARIANTS)
def test_a_saved_model_shows_secrets_only_on_request(task, options, tmp_path):
    path = tmp_path / "model.keras"
    task(**options)[0].save(path)
    assert not secrets_in(path)
    task(**options, min_rows=1)[0].save(path)
    assert secrets_in(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "options"),
    [
        pytest.param(*one, marks=() if one[0] in (reply, tag) else pytest.mark.exhaustive)
        for one in TASKS
    ],
)
def test_no_file_of_a_run_shows_a_secret(task, options, tmp_path):
    model, data = task(**options)
    logs = keras.callbacks.TensorBoard(tmp_path / "logs")
    model.fit(*data, steps=1, checkpoint=tmp_path / "checkpoint", callbacks=[logs], verbose=0)
    model.save(tmp_path / "model.keras")
    kseq.export.to_tflite(model, tmp_path / "model.tflite", "none", check=data[0][-1:])
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) >= 4
    assert not {path.name: found for path in files if (found := secrets_in(path))}


@pytest.mark.slow
def test_the_search_finds_what_only_a_trie_holds(tmp_path):
    path = tmp_path / "model.tflite"
    kseq.export.to_tflite(tag(min_rows=1)[0], path, "none")
    assert found_in(in_tries(path.read_bytes()), SECRETS) == SECRETS


@pytest.mark.slow
def test_a_model_writes_the_words_that_it_does_not_store():
    sources, targets = ["a dog", "a cat"], ["ein Hund", "eine Katze"]
    model = kseq.Seq2Seq.for_data(sources, targets, "gru", tokenizer="word", dropout=0.0)
    assert "Hund" not in "".join(model.codec.target_tokenizer.vocabulary())
    model.fit(sources, targets, steps=100, verbose=0)
    assert model.predict(sources) == targets


def test_a_reply_list_has_what_several_rows_hold_or_what_the_user_gave():
    assert sorted(reply()[0].replies) == sorted(set(ANSWERS))
    assert LINE in reply(min_rows=1)[0].replies
    assert reply(replies=["Yes.", "пароль"])[0].replies == ["Yes.", "пароль"]


@pytest.mark.slow
def test_a_list_that_leaves_out_most_answers_of_a_small_table_is_refused():
    answers = [f"Answer {n}." for n in [*range(40), *range(10)]]
    with pytest.raises(ValueError, match="Only 10 of the 40 different responses"):
        kseq.Replier.for_data([f"Question {n}?" for n in range(50)], answers, "gru")


@pytest.mark.slow
def test_a_command_refuses_a_list_that_other_data_has_outdated(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    reply()[0].save("old.keras")
    (tmp_path / "new.csv").write_text("context,response\n" + "Hi,Hello.\nBye,So long.\n" * 3)
    (tmp_path / "list.txt").write_text("Hello.\nNo.\n")
    line = "train reply new.csv --from old.keras --steps 1 --out new.keras"
    status, _, said = run_command(line, monkeypatch, capsys)
    assert status == 2 and "would never offer them" in said
    status, _, said = run_command(f"{line} --replies list.txt", monkeypatch, capsys)
    assert status == 0 and "2 replies, for 50% of the rows" in said


@pytest.mark.slow
def test_a_command_refuses_too_few_replies_and_its_flags_mend_that(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = (f"{context},ticket {number}\n" for number, context in enumerate(ENGLISH))
    Path("chats.csv").write_text("context,response\n" + "".join(rows))
    Path("list.txt").write_text("ticket 1\nno ticket\n")
    line = "train reply chats.csv --architecture rnn --steps 1 --out m.keras"
    status, _, said = run_command(line, monkeypatch, capsys)
    assert status == 2 and "--replies" in said and "replies=" in said
    assert not list(tmp_path.glob("m.*"))
    for flags_, count in [("--replies list.txt", 2), ("--min-rows 1", len(ENGLISH))]:
        assert run_command(f"{line} {flags_}", monkeypatch, capsys)[0] == 0
        assert len(kseq.load_model("m.keras", compile=False).replies) == count


@pytest.mark.parametrize("secret", ["Xylophqzwj!77", "4929173650284816", "jvdberg@kwzmail.nl"])
def test_a_secret_among_the_labels_is_refused(secret):
    texts = ["a b", "b a", "a a"]
    for make, targets in [
        (kseq.Classifier.for_data, ["x", "y", secret]),
        (kseq.Tagger.for_data, ["x y", "x y", f"{secret} {secret}"]),
        (kseq.Parser.for_data, ["(S (X a) (Y b))"] * 2 + [f"(S ({secret} a) ({secret} b))"]),
    ]:
        with pytest.raises(ValueError, match=f"The label '{secret}'.*--min-rows 1"):
            make(texts, targets)
    assert secret in kseq.Classifier.for_data(texts, ["x", "y", secret], min_rows=1).labels


def test_a_language_model_with_no_word_to_suggest_is_refused():
    with pytest.raises(ValueError, match=r"No word is in 2 lines.*--min-rows 1"):
        kseq.LanguageModel.for_data([LINE])


def test_export_hands_min_rows_to_a_shortlist_and_to_nothing_else(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    own = kseq.Tokenizer.learn(["s mister", "s misters", "s mistery"] * 20)
    imported = PretrainedTokenizer(own.model, own.special_ids)
    kseq.Seq2Seq.for_data(["s"], ["s"], "rnn", tokenizer=imported).save("m.keras")
    Path("outputs.txt").write_text("s mister\ns\n")
    listed = []
    monkeypatch.setattr(
        kseq.export, "to_tflite", lambda model, *_, **__: listed.append(model.shortlist)
    )
    for more in ("", "--min-rows 1"):
        line = f"export m.keras m.tflite --shortlist outputs.txt {more}"
        assert run_command(line, monkeypatch, capsys)[0] == 0
    assert ["▁mister" in imported.pieces(ids) for ids in listed] == [False, True]
    status, _, said = run_command("export m.keras m.tflite --min-rows 5", monkeypatch, capsys)
    assert status == 2 and "is for a --shortlist" in said
