"""Race `fit` against PyTorch: the same tiny Transformer, batches, loss and optimizer."""

import argparse
import sys
from pathlib import Path

from benchmarks.race import PEER_PYTHON, Engine, hardware, race, speedup
from kseq.data import read_pairs
from kseq.data.feeds import Batching, PairFeed
from kseq.models.base import BATCH_TOKENS
from kseq.models.corpus import Corpus
from kseq.models.presets import TRANSFORMER_SIZES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="Sentences, one on a line.")
    parser.add_argument("target", help="Their translations.")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--optimizer", nargs="+", choices=["adam", "muon"], default=["adam", "muon"]
    )
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--steps", type=int, default=5, help="In a round.")
    parser.add_argument("--bfloat16", action="store_true", help="Mixed precision, in both.")
    parser.add_argument("--peer-python", type=Path, default=PEER_PYTHON)
    parser.add_argument("--peer-twice", action="store_true", help="Race the peer against itself.")
    options = parser.parse_args()

    texts = list(zip(*read_pairs(options.source, options.target), strict=True))
    corpus = Corpus(texts, "subword", None)
    tokenizer, size = corpus.target_tokenizer, TRANSFORMER_SIZES["tiny"]
    ids = tokenizer.special_ids
    pairs = [([*tokenizer.encode(one), ids.end], tokenizer.encode(other)) for one, other in texts]
    feed = PairFeed(pairs, ids, Batching(BATCH_TOKENS, seed=0)).repeat()
    warm_up, *rounds = [
        [
            [ids.tolist() for ids in (*inputs, expected)]
            for _, (inputs, expected) in zip(range(options.steps), feed, strict=False)
        ]
        for _ in range(options.rounds + 1)
    ]
    tokens = sum(
        token != ids.pad for work in rounds for *_, rows in work for row in rows for token in row
    )

    print(
        f"{hardware()}; {tokens:,} target tokens, {'bfloat16' if options.bfloat16 else 'float32'}"
    )
    for optimizer in options.optimizer:
        for threads in options.threads:
            settings = {
                "size": size._asdict(),
                "vocabulary_size": tokenizer.vocabulary_size,
                "dropout": corpus.dropout(size.units),
                "optimizer": optimizer,
                "bfloat16": options.bfloat16,
            }
            peer = (options.peer_python, "pytorch_loop")
            first = peer if options.peer_twice else (sys.executable, "kseq_fit")
            engines = [Engine(*engine, threads, **settings) for engine in (first, peer)]
            race(engines, warm_up, rounds)
            print(f"\n{optimizer}, {threads} thread(s)")
            for engine in engines:
                print(
                    f"  {engine.facts['name']:<16}{tokens / sum(engine.seconds):7,.0f} tokens/s"
                    f"  {engine.facts['parameters']:,} parameters"
                    f"  last loss {engine.results[-1]:.2f}"
                    f"  peak memory {engine.peak_megabytes:.0f} MB"
                )
            print(f"  speed of the first over the second: {speedup(*engines)}", flush=True)


if __name__ == "__main__":
    main()
