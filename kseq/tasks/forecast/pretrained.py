"""The converter for Amazon's Chronos-Bolt."""

import re
from functools import partial
from typing import Any

import keras

from kseq.networks import ChronosBolt
from kseq.pretrained import conversion, t5_layers
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.forecast.model.general import GeneralForecaster

_ARCHITECTURE = "ChronosBoltModelForForecasting"
# The decoder's one step attends only to itself, whatever its query, its key and its position.
_UNUSED = re.compile(r"decoder\.block\.\d+\.layer\.0\.SelfAttention\.(q|k|relative_\w+)\.weight")
_SIZES = {
    "context": "context_length",
    "patch_length": "input_patch_size",
    "block_length": "prediction_length",
    "levels": "quantiles",
}


def convert(checkpoint: Checkpoint) -> GeneralForecaster:
    """Builds a `GeneralForecaster` with the weights of a Chronos-Bolt checkpoint.

    It neither clips forecasts nor looks for glitches or payments, so that it gives the original's
    results.
    """
    config, setting = checkpoint.config, checkpoint.setting
    sizes = _sizes(checkpoint)
    network = ChronosBolt(
        units=setting("d_model"),
        num_layers=setting("num_layers"),
        decoder_layers=config.get("num_decoder_layers") or setting("num_layers"),
        num_heads=setting("num_heads"),
        hidden_units=setting("d_ff"),
        dropout=config.get("dropout_rate", 0.1),
        style=t5_layers.style(checkpoint),
        **sizes,
    )
    network.build()
    table = checkpoint.weight("shared.weight", (2, network.units))
    network.tokens.assign(table[[config.get("decoder_start_token_id") or 0, 1]])
    for side, block in (("input", network.read_patch), ("output", network.write_block)):
        layers = {"hidden": block.widen, "output": block.narrow, "residual": block.linear}
        for name, dense in layers.items():
            conversion.fill_dense(checkpoint, dense, f"{side}_patch_embedding.{name}_layer")
    t5_layers.fill_stack(checkpoint, network.encoder, "encoder")
    for depth, block in enumerate(network.decoder_blocks):
        _fill_decoder_block(checkpoint, block, f"decoder.block.{depth}.layer")
    conversion.fill_norm(checkpoint, network.decoder_norm, "decoder.final_layer_norm")
    for name, unused in checkpoint.weights.items():
        if _UNUSED.fullmatch(name):
            checkpoint.weight(name, unused.shape)  # This marks it as read.
    model = GeneralForecaster(network, floor=False, glitches=False, monthly=False)
    model.ensure_built()
    return model


def _sizes(checkpoint: Checkpoint) -> dict[str, Any]:
    """Returns the arguments in `chronos_config`, or raises `ValueError` for another Chronos."""
    if _ARCHITECTURE not in (checkpoint.config.get("architectures") or ()):
        raise ValueError(
            f"{checkpoint.name} is a Chronos model, but not a Chronos-Bolt, which is the only kind "
            "that kseq imports. Try amazon/chronos-bolt-small."
        )
    config = checkpoint.setting("chronos_config")
    for key in _SIZES.values():
        if not config.get(key):
            raise ValueError(f"The chronos_config of {checkpoint.name} lacks {key}.")
    adjacent = config.get("input_patch_stride") == config["input_patch_size"]
    if not (adjacent and config.get("use_reg_token")):
        raise ValueError(
            f"{checkpoint.name} differs from Amazon's Chronos-Bolt models: kseq needs "
            "use_reg_token, and an input_patch_stride equal to input_patch_size."
        )
    return {argument: config[key] for argument, key in _SIZES.items()}


def _fill_decoder_block(checkpoint: Checkpoint, block: keras.layers.Layer, layer: str) -> None:
    """Copies the T5 weights under the prefix `layer` into a block of the one-step decoder."""
    dense = partial(conversion.fill_dense, checkpoint)
    width, units = block.key_projection.kernel.shape
    for place, norm in enumerate(block.norms):
        conversion.fill_norm(checkpoint, norm, f"{layer}.{place}.layer_norm")
    values = checkpoint.weight(f"{layer}.0.SelfAttention.v.weight", (width, units))
    outputs = checkpoint.weight(f"{layer}.0.SelfAttention.o.weight", (units, width))
    block.self_attention.kernel.assign((outputs @ values).T)
    name = f"{layer}.1.EncDecAttention"
    dense(block.query_projection, f"{name}.q")
    block.key_projection.kernel.assign(checkpoint.weight(f"{name}.k.weight", (width, units)))
    dense(block.value_projection, f"{name}.v")
    dense(block.output_projection, f"{name}.o")
    t5_layers.fill_feed_forward(checkpoint, block.feed_forward, f"{layer}.2")


CONVERTERS = {"chronos": convert}
