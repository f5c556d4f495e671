"""Race `fit` and batched beam search against PyTorch, on the GPU if there is one.

Both have the same Transformer, batches, loss and optimizer. KERAS_BACKEND chooses kseq's engine.
"""

import argparse
import itertools
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.race import PEER_PYTHON, Engine, hardware, race, speedup
from kseq.data.batching.feeds import Batching
from kseq.data.pairs.reading import read_pairs
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.models.presets import TRANSFORMER_SIZES
from kseq.tasks.seq2seq.data.codec import Pair
from kseq.tasks.seq2seq.data.packed import PackedPairs
from kseq.tasks.seq2seq.model.corpus import CorpusProfile
from kseq.training.devices import gpu_generation

ON_CPU = {"size": "tiny", "batch_tokens": 3000, "rounds": 8, "steps": 5, "sources": 16}
ON_GPU = {"size": "base", "batch_tokens": 25_000, "rounds": 4, "steps": 400, "sources": 128}
BATCHES = 40  # Longer races go round them again.
BEAM, OUTPUT_TOKENS = 4, 24


def parse_options(has_gpu: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="Pairs of text; by default, random ids.")
    parser.add_argument("--size", choices=list(TRANSFORMER_SIZES))
    parser.add_argument("--batch-tokens", type=int)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--steps", type=int, help="In a round of training.")
    parser.add_argument("--sources", type=int, help="In a round of decoding, as one batch.")
    parser.add_argument("--threads", type=int, nargs="+", default=[len(os.sched_getaffinity(0))])
    parser.add_argument("--optimizer", nargs="+", choices=["adam", "muon"], default=["adam"])
    parser.add_argument(
        "--bfloat16", action=argparse.BooleanOptionalAction, default=has_gpu, help="For training."
    )
    parser.add_argument("--peer-python", type=Path, default=PEER_PYTHON)
    parser.add_argument("--peer-twice", action="store_true", help="Race the peer against itself.")
    parser.set_defaults(**ON_GPU if has_gpu else ON_CPU)
    return parser.parse_args()


def main() -> None:
    # The two engines share the GPU, so neither may take all its memory.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TF_FORCE_GPU_ALLOW_GROWTH="true")
    has_gpu = gpu_generation() is not None
    options = parse_options(has_gpu)
    pairs, vocabulary_size = read(options.files) if options.files else random_pairs(has_gpu)
    model = {"size": TRANSFORMER_SIZES[options.size]._asdict(), "vocabulary_size": vocabulary_size}
    model["device"] = "cuda" if has_gpu else "cpu"
    print(f"{hardware()}; {options.size}, {vocabulary_size:,} tokens")
    for threads in options.threads:
        for optimizer in options.optimizer:
            precision = "bfloat16" if options.bfloat16 else "float32"
            print(f"\ntraining with {optimizer} in {precision}, {threads} thread(s)")
            race_training(options, threads, pairs, optimizer=optimizer, **model)
        print(f"\nbeam {BEAM} in float32, {OUTPUT_TOKENS} tokens for each source")
        race_decoding(options, threads, pairs, **model)


def read(files: list[str]) -> tuple[list[Pair], int]:
    texts = list(zip(*read_pairs(*files), strict=True))
    tokenizer = CorpusProfile(texts, "subword", None, min_rows=1).target_tokenizer
    end = tokenizer.special_ids.end
    pairs = [([*tokenizer.encode(one), end], tokenizer.encode(other)) for one, other in texts]
    return pairs, tokenizer.vocabulary_size


def random_pairs(has_gpu: bool) -> tuple[list[Pair], int]:
    """Of about 30 tokens a side."""
    random, vocabulary_size = np.random.default_rng(0), 37_000 if has_gpu else 5000
    lengths = random.lognormal(3.3, 0.45, (50_000, 1)) * random.lognormal(0, 0.1, (50_000, 2))
    sides = np.clip(lengths, 2, 120).astype(int).ravel()
    ids = [random.integers(3, vocabulary_size, length).tolist() for length in sides]
    return list(zip(ids[::2], ids[1::2], strict=True)), vocabulary_size


def race_training(options: Any, threads: int, pairs: list[Pair], **settings: Any) -> None:
    batching = Batching(options.batch_tokens, seed=0, static_shapes=True)
    feed = PackedPairs.of(pairs).feed(SpecialIds(), batching).repeat()
    batches = [[*inputs, expected] for inputs, expected in itertools.islice(feed, BATCHES)]
    rounds = np.arange(options.rounds * options.steps).reshape(options.rounds, -1) % BATCHES
    tokens = sum(np.count_nonzero(batches[place][2]) for place in rounds.ravel())
    one_of_each_shape = {batch[2].shape: place for place, batch in enumerate(batches)}
    settings |= {"batches": [[ids.tolist() for ids in batch] for batch in batches]}
    settings |= {"dropout": 0.1, "bfloat16": options.bfloat16}
    engines = start(options, "kseq_fit", "pytorch_loop", threads, settings)
    race(engines, [*one_of_each_shape.values(), *rounds[0, :BATCHES].tolist()], rounds.tolist())
    report(engines, tokens, "last loss {:.2f}")


def race_decoding(options: Any, threads: int, pairs: list[Pair], **settings: Any) -> None:
    by_length = sorted((source for source, _ in pairs), key=len)
    sources = by_length[len(by_length) // 2 :][: options.sources]
    settings |= {"width": BEAM, "length": OUTPUT_TOKENS}
    engines = start(options, "kseq_search", "transformers_search", threads, settings)
    race(engines, sources, [sources] * options.rounds)
    report(engines, options.rounds * len(sources) * OUTPUT_TOKENS, "{:.1f} tokens an output")


def start(options: Any, ours: str, theirs: str, threads: int, settings: Any) -> list[Engine]:
    peer = (options.peer_python, theirs)
    first = peer if options.peer_twice else (sys.executable, ours)
    return [Engine(*engine, threads, **settings) for engine in (first, peer)]


def report(engines: list[Engine], tokens: int, result: str) -> None:
    for engine in engines:
        print(
            f"  {engine.facts['name']:<32}{tokens / sum(engine.seconds):9,.0f} tokens/s"
            f"  {engine.facts['parameters']:,} parameters  {result.format(engine.results[-1])}"
            f"  peak host memory {engine.peak_megabytes:.0f} MB"
        )
    print(f"  speed of the first over the second: {speedup(*engines)}", flush=True)


if __name__ == "__main__":
    main()
