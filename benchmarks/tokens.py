"""Compare the tokenizers in a file with their libraries: their ids on corpora, and their cost.

With a translator, its vocabulary and kseq's three kinds are compared with SentencePiece. The three
are learnt from every other line, so that they also meet what they lack. The vocabularies of the
models on the Hugging Face Hub are compared with the package `tokenizers`.
"""

import argparse
import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import sentencepiece
import tokenizers

import kseq
from kseq.data.inputs import tidy_text
from kseq.data.text import read_lines
from kseq.data.tokenizers.tokenizer import KINDS, Tokenizer
from kseq.export.text import add_detokenize
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.export.plan import add_source_tokenizer
from tests.text.definitions import download
from tests.text.graphs import NO_PLAN, TextFile, as_codec, random_texts

LIMIT = 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("translator", type=Path, nargs="?", help="A .tflite, such as t5-small's.")
    parser.add_argument("--hub", nargs="+", default=[], help="Models with a tokenizer.json.")
    parser.add_argument("--corpora", nargs="+", type=Path, default=[], help="To compare ids on.")
    parser.add_argument("--random", type=int, default=20_000, help="So many made-up texts too.")
    parser.add_argument("--timed", type=Path, help="Its first 100 lines are translated.")
    options = parser.parse_args()
    if options.timed and not options.translator:
        parser.error("--timed needs a translator.")
    if options.hub and not options.corpora:
        parser.error("--hub needs --corpora.")

    model = options.translator and kseq.runtime.load(options.translator)
    if options.timed:
        _time(model.file, read_lines(options.timed)[:100])
    if not options.corpora:
        return
    lines = [line for path in options.corpora for line in read_lines(path)]
    made_up = random_texts(options.random, " ".join(lines[::100]).split())
    sets = {"corpora": lines, "random": made_up}
    if model:
        codecs = {kind: as_codec(Tokenizer.learn(lines[::2], kind), LIMIT) for kind in KINDS}
        for name, codec in {**codecs, "translator": model.codec}.items():
            _compare(name, codec, sets, partial(_against_sentencepiece, codec))
    for name in options.hub:
        tokenizer, backend = download(name)
        judge = partial(_against_tokenizers, backend, tokenizer.special_ids.end)
        _compare(name, as_codec(tokenizer, LIMIT), sets, judge)


def _compare(
    name: str,
    codec: Codec,
    sets: Mapping[str, Sequence[str]],
    judge: Callable[[str, list[int], str], str],
) -> None:
    """Converts a tokenizer, and counts what `judge` says of each text, its ids and their text."""
    tokenizer = codec.source_tokenizer
    plan = add_detokenize(NO_PLAN, tokenizer, codec.max_source_length, tokenizer.vocabulary_size)
    with tempfile.TemporaryDirectory() as folder:
        file = TextFile(folder, own=add_source_tokenizer(plan, codec))
        print(f"{name}: {tokenizer.vocabulary_size:,} tokens in {file.path.stat().st_size:,} bytes")
        for kind, texts in sets.items():
            counts: Counter[str] = Counter()
            seconds = 0.0
            for text in texts:
                started = time.thread_time()
                ids = file.tokenize("own", text)
                seconds += time.thread_time() - started
                counts[judge(text, ids, file.detokenize("own", ids).decode(errors="replace"))] += 1
            cost = f"{1000 * seconds / len(texts):.2f} ms to tokenize"
            print(f"  {kind}: {dict(counts)}, {cost}", flush=True)


def _against_sentencepiece(codec: Codec, text: str, ids: list[int], decoded: str) -> str:
    tokenizer, theirs = codec.source_tokenizer, codec.encode_source(text)
    if decoded != tokenizer.decode(theirs):
        return "wrong"
    if ids == theirs:
        return "identical"
    score = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.model).get_score
    totals = (sum(map(score, tokens)) for tokens in (ids, theirs))
    return "tie" if math.isclose(*totals, rel_tol=1e-6) else "wrong"


def _against_tokenizers(
    backend: tokenizers.Tokenizer, end: int, text: str, ids: list[int], decoded: str
) -> str:
    text = tidy_text(text, "source")
    theirs = backend.encode(text, add_special_tokens=False).ids
    if ids != ([*theirs, end] if text else []):
        return "wrong ids"
    return "identical" if decoded == backend.decode(theirs).strip() else "wrong text"


def _time(file: kseq.runtime.ModelFile, lines: Sequence[str]) -> None:
    """Prints each step's milliseconds for a line, and its share of the whole job."""
    seconds: Counter[str] = Counter()
    run = file.run

    def timed(signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        started = time.perf_counter()
        outputs = run(signature, **inputs)
        seconds[signature] += time.perf_counter() - started
        return outputs

    file.run = timed
    for line in lines:
        list(file.answer(line))
    for signature, total in seconds.items():
        print(f"{signature}: {1000 * total / len(lines):.2f} ms, {total / seconds.total():.1%}")


if __name__ == "__main__":
    main()
