"""A language model on the Self-dialogue Corpus: its data, its keyboard and its smart replies."""

import argparse
import copy
import csv
import gzip
import itertools
import json
import random
import re
import statistics
import time
from pathlib import Path
from typing import Any

import kseq

WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
ROLES = ("user", "assistant")


def spaced(text: str) -> str:
    """The text as a recurrent model needs it, with spaces around punctuation."""
    return " ".join(re.findall(rf"{WORD.pattern}|\S", text))


def prepare(corpus: Path, out: Path) -> None:
    """Write each split as conversations and as spaced lines. Of validation, a twelfth."""
    for split in ("train", "valid", "test"):
        with gzip.open(corpus / f"{split}.tsv.gz", "rt", encoding="utf-8") as file:
            rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            groups = [list(group) for _, group in itertools.groupby(rows, lambda x: x["dialogue"])]
        dialogues = [[group[0]["context"], *(row["response"] for row in group)] for group in groups]
        dialogues = dialogues[:: 12 if split == "valid" else 1]
        with (out / f"{split}.jsonl").open("w") as chats, (out / f"{split}.txt").open("w") as lines:
            for turns in dialogues:
                messages = [{"role": ROLES[n % 2], "content": x} for n, x in enumerate(turns)]
                print(json.dumps({"messages": messages}), file=chats)
                print(*map(spaced, turns), sep="\n", file=lines)


def answers(path: Path, count: int) -> list[tuple[list[str], str]]:
    """One random answer of each of `count` random conversations, after all the turns before it."""
    chance, found = random.Random(0), []
    for messages in chance.sample(kseq.read_messages(path), count):
        turns = [message["content"] for message in messages]
        place = chance.randrange(1, len(turns), 2)
        found.append((turns[:place], turns[place]))
    return found


def conversation(model: Any, turns: list[str]) -> Any:
    talk = model.conversation()
    for number, turn in enumerate(turns):
        talk.add(ROLES[number % 2], turn)
    return talk


def suggester(model: Any, turns: list[str]) -> Any:
    """A function from the text typed so far, and a word's first letters, to three words."""
    if hasattr(model, "conversation"):
        talk = conversation(model, turns)
        return lambda typed, letters: [one.word for one in talk.suggest(typed + letters)]
    start = model.context().add("".join(f"{spaced(turn)}\n" for turn in turns))

    def suggest(typed: str, letters: str) -> list[str]:
        offered = copy.copy(start).add(spaced(typed)).suggest(30, letters)
        return [one.word for one in offered if WORD.fullmatch(one.word)][:3]  # No punctuation.

    return suggest


def keyboard(model: Path, conversations: Path, count: int, letters: int) -> None:
    """Print how often a word of an answer is among three suggestions, letter for letter."""
    file, hits, seconds = kseq.runtime.load(model), [], []
    for turns, answer in answers(conversations, count):
        suggest = suggester(file, turns)
        for word in WORD.finditer(answer):
            started = time.process_time()
            hits.append(word[0] in suggest(answer[: word.start()], word[0][:letters]))
            seconds.append(time.process_time() - started)
    median = 1000 * statistics.median(seconds)
    print(f"{statistics.mean(hits):.1%} of {len(hits):,} words, in a median of {median:.0f} ms")


def replies(model: Path, conversations: Path, count: int, listed: int) -> None:
    """Print how often the true answer is the first of a list of others' answers."""
    file, cases, chance = kseq.runtime.load(model), answers(conversations, count), random.Random(0)
    hits, started = [], time.process_time()
    for turns, answer in cases:
        others = chance.sample([other for _, other in cases if other != answer], listed - 1)
        (best,) = conversation(file, turns).choose([*others, answer], 1)
        hits.append(best.index == len(others))
    each = 1000 * (time.process_time() - started) / count / listed
    print(f"{statistics.mean(hits):.1%} of {count} answers, in {each:.0f} ms for each listed reply")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function, paths, numbers in [
        (prepare, ("corpus", "out"), {}),
        (keyboard, ("model", "conversations"), {"count": 400, "letters": 0}),
        (replies, ("model", "conversations"), {"count": 200, "listed": 10}),
    ]:
        command = commands.add_parser(function.__name__, help=function.__doc__)
        command.set_defaults(function=function)
        for name in paths:
            command.add_argument(name, type=Path)
        for name, default in numbers.items():
            command.add_argument(f"--{name}", type=int, default=default)
    options = vars(parser.parse_args())
    options.pop("function")(**options)


if __name__ == "__main__":
    main()
