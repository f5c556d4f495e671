"""The converter for GPT-2 (Radford et al. 2019)."""

import keras

from kseq.layers import TransformerStyle
from kseq.pretrained import conversion
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.language.model import TransformerLanguageModel
from kseq.tasks.language.pretrained.shared import new_model


def convert(checkpoint: Checkpoint) -> TransformerLanguageModel:
    """Builds a `TransformerLanguageModel` with the weights of a GPT-2 checkpoint."""
    config, setting = checkpoint.config, checkpoint.setting
    if config.get("scale_attn_by_inverse_layer_idx") or not config.get("scale_attn_weights", True):
        raise ValueError(f"{checkpoint.name} scales its attention in a way that kseq lacks.")
    style = TransformerStyle(
        epsilon=config.get("layer_norm_epsilon", 1e-5),
        activation=conversion.activation_name(
            checkpoint, config.get("activation_function", "gelu_new")
        ),
        positions="learned",
        max_positions=setting("n_positions"),
    )
    root = "transformer." * ("transformer.wte.weight" in checkpoint.weights)
    model = new_model(
        checkpoint,
        f"{root}wte.weight",
        units=setting("n_embd"),
        num_layers=setting("n_layer"),
        num_heads=setting("n_head"),
        hidden_units=config.get("n_inner"),
        dropout=config.get("resid_pdrop", 0.1),
        style=style,
        tie_output=config.get("tie_word_embeddings", True),
    )

    def dense(layer: keras.layers.Dense, name: str) -> None:
        """Copies a `Conv1D`, whose matrix lies as Keras's does, and not as PyTorch's."""
        layer.kernel.assign(checkpoint.weight(f"{name}.weight", tuple(layer.kernel.shape)))
        layer.bias.assign(checkpoint.weight(f"{name}.bias", (layer.units,)))

    stack = model.decoder.stack
    conversion.fill_table(checkpoint, stack.positions, f"{root}wpe.weight")
    for depth, block in enumerate(stack.blocks):
        layer = f"{root}h.{depth}"
        conversion.fill_norm(checkpoint, block.self_attention_norm, f"{layer}.ln_1")
        dense(block.self_attention.input_projection, f"{layer}.attn.c_attn")
        dense(block.self_attention.output_projection, f"{layer}.attn.c_proj")
        conversion.fill_norm(checkpoint, block.feed_forward_norm, f"{layer}.ln_2")
        dense(block.feed_forward.widen, f"{layer}.mlp.c_fc")
        dense(block.feed_forward.narrow, f"{layer}.mlp.c_proj")
    conversion.fill_norm(checkpoint, stack.norm, f"{root}ln_f")
    checkpoint.ignore_weights(r"\.attn\.(masked_)?bias$")  # The causal mask.
    return model
