"""Train the base or big Transformer of Vaswani et al. (2017) on WMT14 English to German.

It has not been run at its full size. Start it once on each worker; after a kill, it resumes.
The training files are the 4.5 million pairs of Europarl v7, Common Crawl and News Commentary v9,
as plain text. Validate on newstest2013, and test on newstest2014.
"""

import argparse
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import keras
from keras import ops

import kseq
from kseq.networks import TransformerDecoder, TransformerEncoder

SHAPES = {"base": (512, 6, 8, 2048), "big": (1024, 6, 16, 4096)}  # Units, layers, heads, hidden.
UPDATES = {"base": 100_000, "big": 300_000}
DROPOUT = {"base": 0.1, "big": 0.3}
AVERAGED = {"base": 5, "big": 20}
BATCH_TOKENS = 25_000


@keras.saving.register_keras_serializable("wmt14")
@dataclass
class InverseRoot(keras.optimizers.schedules.LearningRateSchedule):
    """The paper's equation 3."""

    units: int
    accumulate: int = 1
    warmup_steps: int = 4000

    def __call__(self, step: Any) -> Any:
        step = ops.cast(step // self.accumulate + 1, "float32")  # Keras counts batches.
        return self.units**-0.5 * ops.minimum(step**-0.5, step * self.warmup_steps**-1.5)

    def get_config(self) -> dict[str, int]:
        return asdict(self)


def new_model(files: kseq.PairFiles, size: str, accumulate: int) -> kseq.Seq2Seq:
    """The paper's, but that its shared vocabulary is unigram and not byte-pair."""
    tokenizer = kseq.Tokenizer.learn(files.sample(250_000).pairs, "subword", 37_000)
    units, shape = SHAPES[size][0], (*SHAPES[size], DROPOUT[size])
    style = kseq.layers.TransformerStyle(norm_first=False)
    model = kseq.Seq2Seq(
        TransformerEncoder(*shape, style=style),
        TransformerDecoder(tokenizer.vocabulary_size, *shape, style=style),
        tokenizer,
        tokenizer,
        max_source_length=256,
        max_target_length=255,  # With its end token it fills a bucket.
        search=kseq.search.Beam(4, length_penalty=0.6),
    )
    group = accumulate if accumulate > 1 else None
    model.compile(
        keras.optimizers.Adam(
            InverseRoot(units, accumulate), 0.9, 0.98, 1e-9, gradient_accumulation_steps=group
        )
    )
    return model


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=Path, nargs="+", required=True)
    parser.add_argument("--targets", type=Path, nargs="+", required=True)
    parser.add_argument("--valid", type=Path, nargs=2, required=True)
    parser.add_argument("--test", type=Path, nargs=2, required=True)
    parser.add_argument("--size", choices=list(UPDATES), default="base")
    parser.add_argument("--accumulate", type=int, default=1, help="More, if memory runs out.")
    parser.add_argument("--updates", type=int, help="By default the paper's.")
    parser.add_argument("--out", type=Path, default=Path("wmt14.keras"))
    options = parser.parse_args(arguments)

    keras.utils.set_random_seed(0)
    kseq.training.use_all_devices()
    files = kseq.PairFiles(options.sources, options.targets)
    model = new_model(files, options.size, options.accumulate)
    model.fit(
        files,
        validation_data=kseq.read_pairs(*options.valid),
        steps=(options.updates or UPDATES[options.size]) * options.accumulate,
        steps_per_epoch=1500 * options.accumulate,  # The paper's 10 minutes, for the base model.
        batch_tokens=math.ceil(BATCH_TOKENS / options.accumulate),
        patience=None,
        average_best=AVERAGED[options.size],  # The paper averages the last ones.
        checkpoint=options.out.with_suffix(".checkpoint"),
    )
    model.save(options.out)
    sources, references = kseq.read_pairs(*options.test)
    scores = kseq.evaluation.evaluate_text(model, sources, references)
    print(f"BLEU {scores.bleu:.2f} ({scores.bleu_signature})")


if __name__ == "__main__":
    main()
