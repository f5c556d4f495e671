"""What the tasks share when they start from a pretrained text encoder."""

import math
from typing import Any

import keras

from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.networks import BackboneEncoder, TokenEncoder
from kseq.training import Schedule

BATCH_TOKENS = 512
"""The tokens in a batch for fine-tuning, which gains more from many steps than from large ones."""


def as_token_encoder(encoder: Any, tokenizer: Any) -> tuple[TokenEncoder, Tokenizer]:
    """Returns kseq's own encoder and tokenizer for a pair that may come from KerasHub."""
    tokenizer = as_tokenizer(tokenizer)
    if not isinstance(encoder, TokenEncoder):
        encoder = BackboneEncoder(encoder, tokenizer.special_ids.start, tokenizer.special_ids.end)
    return encoder, tokenizer


def is_backbone(encoder: object) -> bool:
    """Returns whether `encoder` is one of KerasHub's, which is not imported to find that out."""
    return any(kind.__name__ == "Backbone" for kind in type(encoder).__mro__)


def has_token_encoder(model: object) -> bool:
    """Returns whether `copy_encoder` takes this model."""
    return isinstance(getattr(model, "encoder", None), TokenEncoder)


def copy_encoder(source: Any, dropout: float | None = None) -> tuple[TokenEncoder, Tokenizer]:
    """Returns a copy of a model's pretrained text encoder, and its tokenizer.

    A `BertEncoder` can get another rate of `dropout`.
    """
    if not has_token_encoder(source):
        raise ValueError(
            "Expected a model with a pretrained text encoder, such as the result of "
            f'kseq.import_model("sentence-transformers/all-MiniLM-L6-v2"); got {source!r:.60}.'
        )
    source.ensure_built()
    config = source.encoder.get_config()
    if dropout is not None and "dropout" in config:
        config["dropout"] = dropout
    encoder = type(source.encoder).from_config(config)
    if not encoder.built:
        encoder.build()
    encoder.set_weights(source.encoder.get_weights())
    return encoder, source.tokenizer


def optimizer() -> keras.optimizers.Optimizer:
    """Returns Adam with clipping. Muon's even steps would erase what an encoder has learnt."""
    return keras.optimizers.Adam(beta_2=0.98, global_clipnorm=1.0)


def schedule(encoder: TokenEncoder) -> Schedule:
    """Returns a schedule whose peak is about 1e-4 for MiniLM, and 5e-5 for BERT-base."""
    return Schedule(peak=0.04 / encoder.units, warmup_steps=20, decay=0.9)


def steps(steps_per_pass: int) -> int:
    """Returns the length of a run: 10 passes over little data, and down to 2 over much."""
    passes = min(10, max(2, math.sqrt(5000 / steps_per_pass)))
    return round(passes) * steps_per_pass
