"""An attention layer and a loss of your own, through fit, reload, search and export.

The task is to rewrite dates: "3 March 1999" becomes "1999-03-03". The commands can use the
saved model too: `kseq predict runs/dates.keras --import examples/own_classes.py`.
"""

import argparse
import datetime
import random
from pathlib import Path
from typing import Any

import keras
from keras import ops

import kseq


@keras.saving.register_keras_serializable("own_classes")
class CosineAttention(kseq.layers.Attention):
    """Scores by the angle between query and key, times a learnt sharpness."""

    def build(self, query_shape: tuple, memory_shape: tuple) -> None:
        self.projection = keras.layers.Dense(query_shape[-1], dtype=self.dtype_policy)
        self.projection.build(memory_shape)
        self.sharpness = self.add_weight(shape=(), initializer=keras.initializers.Constant(8))

    def keys(self, memory: Any) -> Any:
        return unit_length(self.projection(memory))

    def score(self, query: Any, keys: Any) -> Any:
        return self.sharpness * ops.matmul(unit_length(query), ops.swapaxes(keys, 1, 2))


def unit_length(vectors: Any) -> Any:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-3)


@keras.saving.register_keras_serializable("own_classes")
class FocalLoss(keras.losses.Loss):
    """Cross-entropy that cares less for tokens that are already easy (Lin et al. 2017)."""

    def __init__(self, gamma: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gamma = gamma

    def call(self, targets: Any, logits: Any) -> Any:
        surprise = ops.sparse_categorical_crossentropy(targets, logits, from_logits=True)
        return (1 - ops.exp(-surprise)) ** self.gamma * surprise

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "gamma": self.gamma}


def dates(count: int) -> tuple[list[str], list[str]]:
    first = datetime.date(1950, 1, 1)
    days = [first + datetime.timedelta(n) for n in random.Random(0).sample(range(36500), count)]
    return [f"{day.day} {day:%B %Y}" for day in days], [day.isoformat() for day in days]


def main(steps: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sources, targets = dates(5000)
    keras.utils.set_random_seed(0)
    tokenizer = kseq.Tokenizer.learn(sources + targets, kind="character")
    model = kseq.Seq2Seq(
        kseq.networks.RecurrentEncoder(64, cell="gru"),
        kseq.networks.RecurrentDecoder(tokenizer.vocabulary_size, 64, attention=CosineAttention()),
        source_tokenizer=tokenizer,
        target_tokenizer=tokenizer,
        max_source_length=24,
        max_target_length=16,
    )
    model.compile(loss=FocalLoss())
    model.fit(sources[100:], targets[100:], steps=steps, batch_size=64)
    model.save(folder / "dates.keras")

    model = kseq.load_model(folder / "dates.keras")
    search = kseq.search.Beam(4, num_results=3)
    for found in model.generate(["3 March 1999"], search=search, strict=False)[0]:
        print(f"{found.text}  {found.raw_score:.2f}")
    print(kseq.export.to_tflite(model, folder / "dates.tflite", check=sources[:100]))
    on_device = kseq.runtime.load(folder / "dates.tflite")
    scores = kseq.evaluation.evaluate_text(on_device, sources[:100], targets[:100])
    print(f"The file rewrites {100 - scores.sequence_error_rate:.0f} of 100 new dates rightly.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500, help="how long to train")
    parser.add_argument("--folder", type=Path, default=Path("runs"), help="where to write")
    main(**vars(parser.parse_args()))
