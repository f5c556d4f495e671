"""The converters' shared settings, and functions that copy weights into kseq's layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np

from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.layers import TransformerBlock, TransformerStyle
from kseq.models import transfer
from kseq.models.base import TaskModel
from kseq.pretrained.checkpoint import Checkpoint
from kseq.search import Beam
from kseq.training import Schedule

_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}

SEQ2SEQ_DEFAULTS: dict[str, Any] = {
    "max_source_length": 256,
    "max_target_length": 256,
    "copy_wordless": True,
    # The width and the penalty are those of Vaswani et al. (2017), which T5's authors kept.
    "search": Beam(4, length_penalty=0.6, length_ratio=1.5),
}


def activation_name(checkpoint: Checkpoint, name: str) -> str:
    """Returns kseq's name for the checkpoint's activation `name`, or raises `ValueError`."""
    if name not in _ACTIVATIONS:
        raise ValueError(f"{checkpoint.name} uses the activation {name!r}, which kseq lacks.")
    return _ACTIVATIONS[name]


def load_tokenizer(
    checkpoint: Checkpoint, name: str, vocabulary: Sequence[str] | None = None
) -> PretrainedTokenizer:
    """Loads the checkpoint's SentencePiece file `name`, with the special ids from its config.

    `vocabulary` lists the pieces by id, if the model numbers them differently from that file.
    """
    pad, end = checkpoint.setting("pad_token_id"), checkpoint.setting("eos_token_id")
    if not isinstance(end, int):
        raise ValueError(f"In {checkpoint.name}, eos_token_id must be one number, not {end}.")
    start = checkpoint.config.get("decoder_start_token_id")
    ids = SpecialIds(pad, pad if start is None else start, end)
    try:
        return PretrainedTokenizer(checkpoint.file(name).read_bytes(), ids, vocabulary)
    except RuntimeError as error:
        raise ValueError(
            f"The {name} of {checkpoint.name} is not a SentencePiece model."
        ) from error


def compile_for_fine_tuning(model: TaskModel, rate: float) -> None:
    """Compiles `model` with Adam and the peak learning rate `rate`.

    The defaults for a new model would erase what this one has learnt.
    """
    model.compile(transfer.optimizer(), schedule=Schedule(peak=rate))


def fill_dense(
    checkpoint: Checkpoint,
    dense: keras.layers.Dense,
    *names: str,
    scale: float = 1,
    widths: Sequence[int] = (),
) -> None:
    """Copies PyTorch's linear layers `names` into `dense`, with their outputs concatenated.

    The first layer's outputs are multiplied by `scale`. Without `widths`, all have equally many.
    """
    inputs, widths = dense.kernel.shape[0], widths or [dense.units // len(names)] * len(names)
    scales = np.repeat([scale] + [1] * (len(names) - 1), widths).astype("float32")
    parts = list(zip(names, widths, strict=True))
    kernels = [checkpoint.weight(f"{name}.weight", (outputs, inputs)) for name, outputs in parts]
    dense.kernel.assign(np.concatenate(kernels).T * scales)
    if dense.use_bias:
        biases = []
        for name, outputs in parts:
            # Whisper's keys have no bias, as it would add the same to all of a query's scores.
            absent = name.endswith("k_proj") and f"{name}.bias" not in checkpoint.weights
            bias = np.zeros(outputs) if absent else checkpoint.weight(f"{name}.bias", (outputs,))
            biases.append(bias)
        dense.bias.assign(np.concatenate(biases) * scales)


def fill_norm(checkpoint: Checkpoint, norm: keras.layers.Layer, name: str) -> None:
    """Copies the scale and any bias of the normalisation layer `name` into `norm`."""
    for variable, part in zip(norm.weights, ("weight", "bias"), strict=False):
        variable.assign(checkpoint.weight(f"{name}.{part}", tuple(variable.shape)))


def fill_table(
    checkpoint: Checkpoint, table: keras.layers.Layer, *names: str, scale: float = 1
) -> None:
    """Copies the first of the weights `names` that exists, times `scale`, into an embedding table.

    Checkpoints store a tied table under any one of its names.
    """
    name = next((name for name in names if name in checkpoint.weights), names[0])
    table.embeddings.assign(checkpoint.weight(name, tuple(table.embeddings.shape)) * scale)


def bart_arguments(checkpoint: Checkpoint, side: str, style: TransformerStyle) -> dict[str, Any]:
    """Returns the arguments for the Transformer on one `side`, "encoder" or "decoder".

    They are read from the config keys that Marian and Whisper take from BART.
    """
    return {
        "num_layers": checkpoint.setting(f"{side}_layers"),
        "num_heads": checkpoint.setting(f"{side}_attention_heads"),
        "hidden_units": checkpoint.setting(f"{side}_ffn_dim"),
        "dropout": checkpoint.config.get("dropout", 0.1),
        "style": style,
    }


def fill_bart_block(checkpoint: Checkpoint, block: TransformerBlock, layer: str) -> None:
    """Copies the weights under the prefix `layer`, named as in BART, into a Transformer block."""
    dense, norm = partial(fill_dense, checkpoint), partial(fill_norm, checkpoint)
    attention, name = block.self_attention, f"{layer}.self_attn"
    dense(attention.input_projection, f"{name}.q_proj", f"{name}.k_proj", f"{name}.v_proj")
    dense(attention.output_projection, f"{name}.out_proj")
    norm(block.self_attention_norm, f"{name}_layer_norm")
    if block.causal:
        attention, name = block.cross_attention, f"{layer}.encoder_attn"
        dense(attention.query_projection, f"{name}.q_proj")
        dense(attention.memory_projection, f"{name}.k_proj", f"{name}.v_proj")
        dense(attention.output_projection, f"{name}.out_proj")
        norm(block.cross_attention_norm, f"{name}_layer_norm")
    dense(block.feed_forward.widen, f"{layer}.fc1")
    dense(block.feed_forward.narrow, f"{layer}.fc2")
    norm(block.feed_forward_norm, f"{layer}.final_layer_norm")
