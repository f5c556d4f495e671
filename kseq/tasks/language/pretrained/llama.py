"""The converter for Llama (Touvron et al. 2023), and for models of its form such as SmolLM2."""

from functools import partial

from kseq.layers import TransformerStyle
from kseq.pretrained import conversion
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.language.model import TransformerLanguageModel
from kseq.tasks.language.pretrained.shared import new_model


def convert(checkpoint: Checkpoint) -> TransformerLanguageModel:
    """Builds a `TransformerLanguageModel` with the weights of a Llama checkpoint."""
    config, setting = checkpoint.config, checkpoint.setting
    rotary = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if (kind := rotary.get("rope_type", rotary.get("type", "default"))) != "default":
        raise ValueError(f"{checkpoint.name} scales its positions by {kind!r}, which kseq lacks.")
    use_bias = config.get("attention_bias", False)
    if use_bias != config.get("mlp_bias", False):
        raise ValueError(f"{checkpoint.name} has biases in only some layers, which kseq lacks.")
    style = TransformerStyle(
        normalization="rms",
        epsilon=config.get("rms_norm_eps", 1e-6),
        activation=conversion.activation_name(checkpoint, config.get("hidden_act", "silu")),
        gated=True,
        use_bias=use_bias,
        head_units=config.get("head_dim"),
        key_value_heads=config.get("num_key_value_heads"),
        positions="rotary",
        max_positions=setting("max_position_embeddings"),
        rotary_base=rotary.get("rope_theta", config.get("rope_theta", 10_000.0)),
    )
    model = new_model(
        checkpoint,
        "model.embed_tokens.weight",
        units=setting("hidden_size"),
        num_layers=setting("num_hidden_layers"),
        num_heads=setting("num_attention_heads"),
        hidden_units=setting("intermediate_size"),
        dropout=0.0,
        style=style,
        tie_output=config.get("tie_word_embeddings", False),
    )
    dense = partial(conversion.fill_dense, checkpoint)
    norm = partial(conversion.fill_norm, checkpoint)
    for depth, block in enumerate(model.decoder.stack.blocks):
        layer, attention = f"model.layers.{depth}", block.self_attention
        norm(block.self_attention_norm, f"{layer}.input_layernorm")
        widths = [attention.width, *[attention.key_value_heads * attention.head_width] * 2]
        names = (f"{layer}.self_attn.{part}_proj" for part in "qkv")
        dense(attention.input_projection, *names, widths=widths)
        dense(attention.output_projection, f"{layer}.self_attn.o_proj")
        norm(block.feed_forward_norm, f"{layer}.post_attention_layernorm")
        dense(block.feed_forward.widen, f"{layer}.mlp.gate_proj")
        dense(block.feed_forward.widen_linearly, f"{layer}.mlp.up_proj")
        dense(block.feed_forward.narrow, f"{layer}.mlp.down_proj")
    norm(model.decoder.stack.norm, "model.norm")
    checkpoint.ignore_weights(r"rotary_emb\.inv_freq")
    return model
