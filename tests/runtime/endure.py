"""Call a stored file many times in a row: `python -m tests.runtime.endure NAME [CALLS]`.

For each signature, and for a translator's `predict`, it prints a line of JSON with the number of
wrong answers, and the resident memory after the first tenth of the calls and after the last.
"""

import json
import mmap
import random
import sys
import time
from pathlib import Path

import kseq
from tests.stored.exercise import recorded_calls, same_arrays
from tests.stored.files import FOLDER, task_of

GERMAN = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf"}


def resident_kilobytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE // 1024


def report(call, answers_rightly, count):
    start, warm_up = time.process_time(), count // 10
    wrong = sum(not answers_rightly() for _ in range(warm_up))
    warm = resident_kilobytes()
    wrong += sum(not answers_rightly() for _ in range(count - warm_up))
    figures = {"call": call, "wrong": wrong, "warm_kb": warm, "end_kb": resident_kilobytes()}
    print(json.dumps(figures | {"cpu_seconds": round(time.process_time() - start, 1)}), flush=True)


def main(name, count=10_000):
    model, choose = kseq.runtime.load(FOLDER / name), random.Random(0)
    calls = recorded_calls(task_of(name), model)

    def repeats(own_calls):
        signature, inputs, outputs = choose.choice(own_calls)
        return same_arrays(model.file.run(signature, **inputs), outputs)

    def translates():
        words = choose.sample([*GERMAN], choose.randint(1, 4))
        return model.predict([" ".join(words)]) == [" ".join(map(GERMAN.get, words))]

    for signature in model.file.signatures:
        own_calls = [call for call in calls if call[0] == signature]
        report(signature, lambda own_calls=own_calls: repeats(own_calls), int(count))
    if task_of(name) == "seq2seq":
        report("predict", translates, int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
