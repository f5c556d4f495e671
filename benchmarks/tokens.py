"""Compare the tokenizers in a file with SentencePiece: their ids on corpora, and their cost.

kseq's three kinds are learnt from every other line, so that they also meet what they lack.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import sentencepiece

import kseq
from kseq.data.text import read_lines
from kseq.data.tokenizers.tokenizer import KINDS, Tokenizer
from kseq.export.text import add_detokenize
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.export import add_source_tokenizer
from tests.text.graphs import NO_PLAN, TextFile, as_codec, random_texts

LIMIT = 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("translator", type=Path, help="A .tflite file, such as t5-small's.")
    parser.add_argument("--corpora", nargs="+", type=Path, default=[], help="To compare ids on.")
    parser.add_argument("--random", type=int, default=20_000, help="So many made-up texts too.")
    parser.add_argument("--timed", type=Path, help="Its first 100 lines are translated.")
    options = parser.parse_args()

    model = kseq.runtime.load(options.translator)
    if options.timed:
        _time(model.file, read_lines(options.timed)[:100])
    if options.corpora:
        lines = [line for path in options.corpora for line in read_lines(path)]
        codecs = {kind: as_codec(Tokenizer.learn(lines[::2], kind), LIMIT) for kind in KINDS}
        codecs["translator"] = model.codec
        made_up = random_texts(options.random, " ".join(lines[::100]).split())
        for name, codec in codecs.items():
            _compare(name, codec, {"corpora": lines, "random": made_up})


def _compare(name: str, codec: Codec, sets: dict[str, Sequence[str]]) -> None:
    tokenizer = codec.source_tokenizer
    score = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.model).get_score
    plan = add_detokenize(NO_PLAN, tokenizer, codec.max_source_length, tokenizer.vocabulary_size)
    with tempfile.TemporaryDirectory() as folder:
        file = TextFile(folder, own=add_source_tokenizer(plan, codec))
        print(f"{name}: {tokenizer.vocabulary_size:,} tokens in {file.path.stat().st_size:,} bytes")
        for kind, texts in sets.items():
            counts: Counter[str] = Counter()
            for text in texts:
                ours, theirs = file.tokenize("own", text), codec.encode_source(text)
                same_text = file.detokenize("own", ours).decode() == tokenizer.decode(theirs)
                totals = (sum(map(score, ids)) for ids in (ours, theirs))
                is_tie = same_text and math.isclose(*totals, rel_tol=1e-6)
                counts[
                    "identical" if same_text and ours == theirs else "tie" if is_tie else "wrong"
                ] += 1
            print(f"  {kind}: {dict(counts)}", flush=True)


def _time(file: kseq.runtime.ModelFile, lines: Sequence[str]) -> None:
    seconds: dict[str, list[float]] = {"tokenize": [], "generate": [], "detokenize": []}

    def run(signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        started = time.perf_counter()
        outputs = file.run(signature, **inputs)
        seconds[signature].append(time.perf_counter() - started)
        return outputs

    for line in map(str.encode, lines):
        buffer = np.zeros(
            file.signatures["tokenize"].get_input_details()["bytes"]["shape"], "int32"
        )
        buffer[0, : len(line)] = list(line)
        source = run("tokenize", bytes=buffer, length=np.array([len(line)], "int32"))
        found = run("generate", tokens=source["tokens"], length=source["length"])
        run("detokenize", tokens=found["tokens"][:, 0], length=found["length"][:, 0])
    total = sum(map(sum, seconds.values()))
    for signature, times in seconds.items():
        print(f"{signature}: {1000 * statistics.mean(times):.2f} ms, {sum(times) / total:.1%}")


if __name__ == "__main__":
    main()
