"""Files of conversations, and the commands of a Transformer."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import kseq
from tests.pretrained.language_models import write_llama
from tests.stored import chat

SAID = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "eins"}]
LINE = json.dumps({"messages": SAID})


def test_conversations_are_read_as_people_save_them(tmp_path):
    parts = [{"Role": " User", "Content": [{"type": "text", "text": "one "}]}, SAID[1]]
    lines = [LINE, "", json.dumps(SAID), json.dumps({"id": 3, "Messages": parts})]
    (tmp_path / "chats.jsonl").write_text("\r\n".join(lines), "utf-8-sig")
    assert kseq.read_messages(tmp_path / "chats.jsonl") == [SAID] * 3


def test_a_system_message_beside_the_list_is_read(tmp_path):
    (tmp_path / "chats.jsonl").write_text(json.dumps({"system": "Count.", "messages": SAID}))
    expected = [{"role": "system", "content": "Count."}, *SAID]
    assert kseq.read_messages(tmp_path / "chats.jsonl") == [expected]


def test_an_error_has_the_line_of_the_file(command):
    Path("a.jsonl").write_text(LINE), Path("b.jsonl").write_text(f"\n\n{json.dumps(SAID[:1])}")
    assert "(line 3 of b.jsonl)" in command(f"evaluate {chat.FLOAT} a.jsonl b.jsonl", status=2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE[:-5], "Line 2 is not JSON"),
        ("[" * 100_000, "Line 2 is not JSON"),
        ('{"conversations": [{"from": "human", "value": "Hi"}]}', "Line 2 has no list of messages"),
        ('{"messages": [{"role": "tool", "content": "1"}]}', "message 1 has the role 'tool'"),
        ('{"messages": [{"role": "user", "content": null}]}', "not text"),
        ('{"messages": [{"role": "user", "content": [{"type": "image"}]}]}', "not text"),
        ('{"messages": [{"role": "user", "content": "\\ud83d"}]}', "surrogate"),
        ('{"messages": [{"role": "user", "content": "", "tool_calls": [1]}]}', "calls a tool"),
        (json.dumps([SAID]), "needs a role and a content"),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("name", ["chats.jsonl", "chats.txt"])
def test_a_bad_line_is_named_and_never_learnt_as_text(command, name, line, message):
    Path(name).write_text(f"{json.dumps({'id': 1, 'messages': SAID})}\n{line}\n")
    assert message in command(f"train lm {name} --out m.keras", status=2)


def test_a_chat_goes_on_from_line_to_line_as_in_the_bare_host(command):
    typed = "".join(f"{message}\n" for message in chat.MESSAGES)
    assert command(f"predict {chat.INT8} --chat", typed).splitlines() == chat.ANSWERS
    bare = [
        sys.executable,
        Path(kseq.__file__).parents[1] / "export/bare.py",
        chat.INT8,
        "answer=chat",
    ]
    assert subprocess.check_output(bare, input=typed.encode()).decode().splitlines() == chat.ANSWERS


def test_a_chat_on_a_pipe_answers_before_its_input_ends():
    line = [sys.executable, "-m", "kseq", "predict", chat.INT8, "--chat", "--json"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        print("two", file=run.stdin, flush=True)
        assert json.loads(run.stdout.readline()) == [{"text": "zwei"}]


def test_words_replies_and_perplexity(command):
    model = kseq.runtime.load(chat.FLOAT)
    Path("replies.txt").write_text("eins\nzwei\n")
    assert command(f"predict {chat.FLOAT} --replies replies.txt", "two\n\none") == "zwei\n\neins\n"
    for option, words in (
        ("suggest", model.suggest(["z"], 2)),
        ("complete", model.complete(["z"], 2)),
    ):
        assert command(f"predict {chat.FLOAT} --{option} 2", "z").split() == [
            x.word for x in words[0]
        ]
    Path("chats.jsonl").write_text(LINE)
    found = json.loads(command(f"evaluate {chat.FLOAT} chats.jsonl --per token --json"))
    assert found == {"perplexity": model.perplexity([SAID], per="token")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--chat --suggest 2", "exclude each other"),
        ("--system Hi", "for a --chat"),
        ("--chat --seed 1", "with --search sample"),
        ("--suggest 17", "kseq: num_results must be"),
        ("--prefix a", "--prefix is not for"),
        ("--max-target-length 9", "was exported with --max-target-length 48"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(command, options, message):
    assert message in command(f"predict {chat.FLOAT} {options}", "one", status=2)


@pytest.mark.slow
def test_from_a_checkpoint_to_a_file_that_samples(command):
    Path("llama").mkdir(), write_llama(Path("llama"))
    Path("chats.jsonl").write_text(f"{LINE}\n" * 4)
    command("train lm chats.jsonl --from llama --out m.keras --steps 3 --lora 2")
    assert "with --lora 2" in command(
        "train lm chats.jsonl --from m.keras --out n.keras --lora 0", status=2
    )
    command("export m.keras m.tflite --search sample --top-k 50 --max-length 9 --check chats.jsonl")
    answers = [command(f"predict m.tflite --chat --seed {seed}", "one") for seed in (1, 2, 1)]
    assert answers[0] == answers[2] != answers[1]
