"""Compare exported translators with the first, their teacher: BLEU, and CPU time on one thread."""

import argparse
import statistics
import time
from pathlib import Path

import kseq
from benchmarks.race import hardware

ROUND_LINES = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="The teacher's file, then the others.")
    parser.add_argument("--test", nargs=2, type=Path, required=True)
    options = parser.parse_args()

    sources, references = kseq.read_pairs(*options.test)
    models = {path: kseq.runtime.load(path, threads=1) for path in options.files}
    outputs: dict[Path, list[str]] = {path: [] for path in models}
    seconds: dict[Path, list[float]] = {path: [] for path in models}
    for model in models.values():
        model.predict(sources[:ROUND_LINES], strict=False)
    # The files take turns, so that other work on the machine slows all of them alike.
    for number, start in enumerate(range(0, len(sources), ROUND_LINES)):
        for path in list(models)[:: -1 if number % 2 else 1]:
            started = time.process_time()
            for source in sources[start : start + ROUND_LINES]:
                outputs[path] += models[path].predict([source], strict=False)
            seconds[path].append(time.process_time() - started)

    print(f"{hardware()}; text to text, one line a call.")
    print("| file | size | BLEU | chrF | ms a line | speed-up |")
    teacher = seconds[options.files[0]]
    for path, own in seconds.items():
        scores = kseq.metrics.text_scores(outputs[path], references)
        ratios = [slow / fast for slow, fast in zip(teacher, own, strict=True)]
        low, _, high = statistics.quantiles(ratios, method="inclusive")
        print(
            f"| {path.name} | {path.stat().st_size / 1e6:.2f} MB | {scores.bleu:.2f} | "
            f"{scores.chrf:.2f} | {1000 * sum(own) / len(sources):.2f} | "
            f"{sum(teacher) / sum(own):.2f} ({low:.2f} to {high:.2f}) |"
        )


if __name__ == "__main__":
    main()
