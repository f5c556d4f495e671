"""Functions that copy T5's layers (Raffel et al. 2020), for all models that are built on them."""

from functools import partial

from kseq.layers import FeedForward, TransformerBlock, TransformerStyle
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.pretrained import conversion
from kseq.pretrained.checkpoint import Checkpoint


def style(checkpoint: Checkpoint) -> TransformerStyle:
    """Returns the `TransformerStyle` that matches a T5 checkpoint's config."""
    config = checkpoint.config
    kind = config.get("feed_forward_proj", "relu")
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    return TransformerStyle(
        normalization="rms",
        epsilon=config.get("layer_norm_epsilon", 1e-6),
        activation=conversion.activation_name(checkpoint, config.get("dense_act_fn", activation)),
        gated=config.get("is_gated_act", kind.startswith("gated-")),
        use_bias=False,
        head_units=checkpoint.setting("d_kv"),
        positions="relative",
        relative_buckets=config.get("relative_attention_num_buckets", 32),
        relative_distance=config.get("relative_attention_max_distance", 128),
    )


def fill_stack(
    checkpoint: Checkpoint, network: TransformerEncoder | TransformerDecoder, side: str
) -> None:
    """Copies the positions, blocks and last normalisation of the "encoder" or the "decoder"."""
    bias = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
    conversion.fill_table(checkpoint, network.stack.positions, bias)
    conversion.fill_norm(checkpoint, network.stack.norm, f"{side}.final_layer_norm")
    for depth, block in enumerate(network.stack.blocks):
        _fill_block(checkpoint, block, f"{side}.block.{depth}.layer")


def _fill_block(checkpoint: Checkpoint, block: TransformerBlock, layer: str) -> None:
    """Copies the T5 weights under the prefix `layer` into a Transformer block."""
    dense = partial(conversion.fill_dense, checkpoint)
    norm = partial(conversion.fill_norm, checkpoint)
    # kseq divides attention scores by this, and T5 does not.
    scale = block.self_attention.head_width**0.5

    attention, name = block.self_attention, f"{layer}.0.SelfAttention"
    norm(block.self_attention_norm, f"{layer}.0.layer_norm")
    dense(attention.input_projection, f"{name}.q", f"{name}.k", f"{name}.v", scale=scale)
    dense(attention.output_projection, f"{name}.o")
    if block.causal:
        attention, name = block.cross_attention, f"{layer}.1.EncDecAttention"
        norm(block.cross_attention_norm, f"{layer}.1.layer_norm")
        dense(attention.query_projection, f"{name}.q", scale=scale)
        dense(attention.memory_projection, f"{name}.k", f"{name}.v")
        dense(attention.output_projection, f"{name}.o")

    last = f"{layer}.{2 if block.causal else 1}"
    norm(block.feed_forward_norm, f"{last}.layer_norm")
    fill_feed_forward(checkpoint, block.feed_forward, last)


def fill_feed_forward(checkpoint: Checkpoint, network: FeedForward, layer: str) -> None:
    """Copies the T5 feed-forward network under the prefix `layer`, without its normalisation."""
    dense, name = partial(conversion.fill_dense, checkpoint), f"{layer}.DenseReluDense"
    dense(network.widen, f"{name}.{'wi_0' if network.gated else 'wi'}")
    if network.gated:
        dense(network.widen_linearly, f"{name}.wi_1")
    dense(network.narrow, f"{name}.wo")
