"""The converter for T5 (Raffel et al. 2020), and its later form in Flan-T5 (Chung et al. 2022)."""

from functools import partial
from typing import Any

import numpy as np

from kseq.layers import TransformerBlock, TransformerStyle
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.pretrained import conversion
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq

_TABLE_NAMES = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


def convert(checkpoint: Checkpoint) -> Seq2Seq:
    """Builds a `Seq2Seq` with the weights of a T5 checkpoint, compiled for fine-tuning."""
    config, setting = checkpoint.config, checkpoint.setting
    units, layers = setting("d_model"), setting("num_layers")
    block_arguments = (setting("num_heads"), setting("d_ff"), config.get("dropout_rate", 0.1))
    style, tokenizer = _style(checkpoint), conversion.load_tokenizer(checkpoint, "spiece.model")
    # The first T5 ties its tables and scales its outputs down. Later ones do neither, and
    # `transformers` 5 saves them as tied all the same, so the stored weights decide.
    scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    tied = scaled and not _has_own_output_table(checkpoint)
    encoder = TransformerEncoder(units, layers, *block_arguments, style)
    size, decoder_layers = setting("vocab_size"), config.get("num_decoder_layers") or layers
    decoder = TransformerDecoder(size, units, decoder_layers, *block_arguments, style, tied)
    _refuse_added_tokens(checkpoint, tokenizer.vocabulary_size)
    model = Seq2Seq(
        encoder,
        decoder,
        tokenizer,
        tokenizer,
        translation_prefixes=_translation_prefixes(config),
        split_sentences=None,  # It translates single sentences. Other tasks need the whole text.
        **conversion.SEQ2SEQ_DEFAULTS,
    )
    model.ensure_built()

    # kseq multiplies its input vectors by the square root of their size, and T5 does not.
    conversion.fill_table(checkpoint, decoder.embedding, *_TABLE_NAMES, scale=units**-0.5)
    if not tied:
        names = ["lm_head.weight", *_TABLE_NAMES * config.get("tie_word_embeddings", True)]
        scale = units**-0.5 if scaled else 1
        conversion.fill_table(checkpoint, decoder.output_embedding, *names, scale=scale)
    for side, stack in (("encoder", encoder.stack), ("decoder", decoder.stack)):
        bias = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        conversion.fill_table(checkpoint, stack.positions, bias)
        conversion.fill_norm(checkpoint, stack.norm, f"{side}.final_layer_norm")
        for depth, block in enumerate(stack.blocks):
            _fill_block(checkpoint, block, f"{side}.block.{depth}.layer")
    conversion.compile_for_fine_tuning(model, rate=3e-4)
    return model


def _style(checkpoint: Checkpoint) -> TransformerStyle:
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


def _refuse_added_tokens(checkpoint: Checkpoint, num_pieces: int) -> None:
    """Raises `ValueError` if the checkpoint adds tokens other than T5's own `<extra_id_N>`.

    SentencePiece does not know such tokens, so they would be misread and dropped from outputs.
    """
    added = {}
    if checkpoint.find("tokenizer.json"):
        listed = checkpoint.json("tokenizer.json").get("added_tokens", [])
        added = {token["content"]: token["id"] for token in listed}
    elif checkpoint.find("added_tokens.json"):
        added = checkpoint.json("added_tokens.json")
    for text, token in added.items():
        if token >= num_pieces and not text.startswith("<extra_id_"):
            raise ValueError(
                f"{checkpoint.name} adds tokens such as {text!r} to its SentencePiece model, "
                "which kseq does not support."
            )


def _has_own_output_table(checkpoint: Checkpoint) -> bool:
    """Returns whether the checkpoint stores an output table that differs from its embeddings."""
    weights = checkpoint.weights
    output = weights.get("lm_head.weight")
    tables = [weights[name] for name in _TABLE_NAMES if name in weights]
    return output is not None and not all(np.array_equal(output, table) for table in tables)


def _translation_prefixes(config: dict[str, Any]) -> list[str]:
    """Returns the source prefixes of the translation tasks that the config lists."""
    tasks = config.get("task_specific_params") or {}
    prefixes = (task.get("prefix") for name, task in tasks.items() if "translation" in name)
    return [prefix.strip() for prefix in prefixes if prefix]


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

    network, last = block.feed_forward, f"{layer}.{2 if block.causal else 1}"
    norm(block.feed_forward_norm, f"{last}.layer_norm")
    dense(network.widen, f"{last}.DenseReluDense.{'wi_0' if network.gated else 'wi'}")
    if network.gated:
        dense(network.widen_linearly, f"{last}.DenseReluDense.wi_1")
    dense(network.narrow, f"{last}.DenseReluDense.wo")
