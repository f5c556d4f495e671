"""The import of the image encoder of DINOv2."""

from functools import partial

import numpy as np

from kseq.layers import TransformerBlock
from kseq.networks import VisionTransformer
from kseq.pretrained import conversion
from kseq.pretrained.checkpoint import Checkpoint

_SIZES = ("patch_size", "hidden_size", "num_hidden_layers", "num_attention_heads")


def load_image_encoder(
    checkpoint: Checkpoint, image_size: int, pool_size: int = 1
) -> VisionTransformer:
    """Returns the checkpoint's network for images of this size, with its weights."""
    config = checkpoint.config
    if config.get("model_type") != "dinov2" or config.get("use_swiglu_ffn"):
        raise ValueError(
            f"{checkpoint.name} is not a small, base or large DINOv2. For another backbone, give a "
            'keras-nlp preset, such as "hf://timm/resnet18.a1_in1k", or a Keras layer.'
        )
    patch_size, units, num_layers, num_heads = map(checkpoint.setting, _SIZES)
    encoder = VisionTransformer(
        image_size,
        patch_size,
        units,
        num_layers,
        num_heads,
        int(units * config.get("mlp_ratio", 4)),
        activation=conversion.activation_name(checkpoint, config.get("hidden_act", "gelu")),
        epsilon=config.get("layer_norm_eps", 1e-6),
        pool_size=pool_size,
    )
    encoder.build()
    _fill_embeddings(checkpoint, encoder, patch_size)
    for depth, block in enumerate(encoder.blocks):
        _fill_block(checkpoint, block, f"encoder.layer.{depth}")
    conversion.fill_norm(checkpoint, encoder.norm, "layernorm")
    checkpoint.ignore_weights("mask_token")  # Only pretraining uses it.
    checkpoint.refuse_unread_weights()
    return encoder


def _fill_embeddings(checkpoint: Checkpoint, encoder: VisionTransformer, patch_size: int) -> None:
    """Copies the patches' projection, and the positions, resized to the encoder's grid."""
    units, name = encoder.units, "embeddings.patch_embeddings.projection"
    kernel = checkpoint.weight(f"{name}.weight", (units, 3, patch_size, patch_size))
    bias = checkpoint.weight(f"{name}.bias", (units,))
    encoder.patches.set_weights([kernel.transpose(2, 3, 1, 0), bias])

    side = checkpoint.setting("image_size") // patch_size
    (positions,) = checkpoint.weight("embeddings.position_embeddings", (1, 1 + side**2, units))
    (first,) = checkpoint.weight("embeddings.cls_token", (1, 1, units)) + positions[0]
    weights, grid = _bicubic_weights(side, encoder.side), positions[1:].reshape(side, side, units)
    resized = np.einsum("ai,bj,iju->abu", weights, weights, grid, optimize=True)
    encoder.positions.assign(np.concatenate([first, resized.reshape(-1, units)]))


def _bicubic_weights(old: int, new: int) -> np.ndarray:
    """Returns the matrix `(new, old)` of PyTorch's bicubic resizing, which is not Keras's."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    x, a = abs(taps - centres), -0.75  # This is the kernel of Keys (1981).
    cubic = np.where(x <= 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4))
    return np.asarray(np.einsum("nt,nto->no", cubic, np.eye(old)[taps.clip(0, old - 1)]))


def _fill_block(checkpoint: Checkpoint, block: TransformerBlock, layer: str) -> None:
    """Copies the weights under the prefix `layer` into a Transformer block."""
    dense, attention = partial(conversion.fill_dense, checkpoint), block.self_attention
    inputs = [f"{layer}.attention.attention.{name}" for name in ("query", "key", "value")]
    dense(attention.input_projection, *inputs)
    dense(attention.output_projection, f"{layer}.attention.output.dense")
    dense(block.feed_forward.widen, f"{layer}.mlp.fc1")
    dense(block.feed_forward.narrow, f"{layer}.mlp.fc2")
    conversion.fill_norm(checkpoint, block.self_attention_norm, f"{layer}.norm1")
    conversion.fill_norm(checkpoint, block.feed_forward_norm, f"{layer}.norm2")
    # DINOv2 scales each branch's outputs, which the branch's last layer can do as well.
    for number, last in enumerate([attention.output_projection, block.feed_forward.narrow], 1):
        scales = checkpoint.weight(f"{layer}.layer_scale{number}.lambda1", (last.units,))
        last.set_weights([weight * scales for weight in last.get_weights()])
