"""The converter for T5 (Raffel et al. 2020), and its later form in Flan-T5 (Chung et al. 2022)."""

from typing import Any

import numpy as np

from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.pretrained import conversion, t5_layers
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq

_TABLE_NAMES = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


def convert(checkpoint: Checkpoint) -> Seq2Seq:
    """Builds a `Seq2Seq` with the weights of a T5 checkpoint, compiled for fine-tuning."""
    config, setting = checkpoint.config, checkpoint.setting
    units, layers = setting("d_model"), setting("num_layers")
    block_arguments = (setting("num_heads"), setting("d_ff"), config.get("dropout_rate", 0.1))
    style = t5_layers.style(checkpoint)
    tokenizer = conversion.load_tokenizer(checkpoint, "spiece.model")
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
    t5_layers.fill_stack(checkpoint, encoder, "encoder")
    t5_layers.fill_stack(checkpoint, decoder, "decoder")
    conversion.compile_for_fine_tuning(model, rate=3e-4)
    return model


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
