"""Recall of a reply model against an encoder-decoder that searches the same list; and its speed."""

import argparse
import random
import statistics
import time
from pathlib import Path

import kseq
from benchmarks.race import ROOT, hardware
from benchmarks.reply_comparison import OFFERED, Task, compare
from kseq.tasks.reply.data.replies import can_be_listed, read_conversations, tidy_reply
from kseq.tasks.reply.data.reply_list import learn_replies
from kseq.tasks.reply.evaluation import Recall

LISTED = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replier", help="A .keras file of `kseq train reply`.")
    parser.add_argument("folder", type=Path, help="With train.tsv, valid.tsv and test.tsv.")
    parser.add_argument("--seq2seq", help="A .keras file trained on the same pairs.")
    parser.add_argument("--int8", action="store_true", help="Score the replier's int8 file.")
    parser.add_argument("--split", default="test", help="The pairs to score.")
    parser.add_argument("--width", type=int, default=32, help="The encoder-decoder's beam.")
    parser.add_argument("--plot", type=Path, default=ROOT / "runs/replies.svg")
    parser.add_argument("--speed", action="store_true", help="Time a file of 100,000 replies.")
    options = parser.parse_args()

    replier = kseq.load_model(options.replier, compile=False)
    trained = read_conversations(options.folder / "train.tsv")[1]
    frequent = learn_replies(trained, lambda text: _fits(replier, text), 110_000, min_rows=1)
    pairs = options.folder / f"{options.split}.tsv"
    task = _task(replier, pairs, 2000, frequent)
    contexts, responses, replier.replies = task
    long = sum(len(one.split()) >= 5 for one in responses)
    print(f"{len(contexts)} pairs, {long} with a long reply\nmost frequent: ", end="")
    print(Recall.of([frequent[:OFFERED]] * len(responses), responses))
    scored = _int8_file(replier, contexts) if options.int8 else replier
    scores = kseq.evaluation.evaluate_replies(scored, contexts, responses, num_results=OFFERED)
    print(f"reply model, {replier.count_params():,} parameters: {scores.recall}", flush=True)

    if options.seq2seq:
        model = kseq.load_model(options.seq2seq, compile=False)
        model.max_source_length = model.max_target_length = 256
        print(f"encoder-decoder, {model.count_params():,} parameters")
        valid = _task(replier, options.folder / "valid.tsv", 500, frequent)
        compare(replier, model, valid, task, options.width, options.plot)
    if options.speed:
        replier.replies = frequent[:100_000]
        _time(replier, contexts)


def _fits(model: kseq.Replier, text: str) -> bool:
    limit = min(model.codec.max_source_length - 1, model.codec.max_target_length)
    return can_be_listed(model.codec, text) and len(model.tokenizer.encode(text)) <= limit


def _task(model: kseq.Replier, path: Path, count: int, frequent: list[str]) -> Task:
    """Fixed pairs, and a list of their responses that the most frequent fill up."""
    pairs = [tuple(map(tidy_reply, pair)) for pair in zip(*read_conversations(path), strict=True)]
    pairs = [pair for pair in pairs if all(_fits(model, text) for text in pair)]
    contexts, responses = zip(*random.Random(0).sample(pairs, count), strict=True)
    listed = list(dict.fromkeys([*responses, *frequent]))[:LISTED]
    return Task(list(contexts), list(responses), listed)


def _int8_file(replier: kseq.Replier, contexts: list[str]) -> kseq.runtime.Replier:
    path = ROOT / "runs/replies.tflite"
    path.parent.mkdir(exist_ok=True)
    print(kseq.export.to_tflite(replier, path, "int8", check=contexts))
    return kseq.runtime.load(path)


def _time(replier: kseq.Replier, contexts: list[str]) -> None:
    file, seconds = _int8_file(replier, contexts), []
    for context in contexts:
        started = time.perf_counter()
        file.generate([context])
        seconds.append(time.perf_counter() - started)
    print(f"{hardware()}: {1000 * statistics.median(seconds):.2f} ms, text in and replies out")


if __name__ == "__main__":
    main()
