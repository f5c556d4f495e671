"""The converter for Marian (Junczys-Dowmunt et al. 2018), the architecture of OPUS-MT models."""

from kseq.layers import TransformerStyle
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.pretrained import conversion
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq

_SOURCE_TABLE = "model.encoder.embed_tokens.weight"
_TARGET_TABLE = "model.decoder.embed_tokens.weight"


def convert(checkpoint: Checkpoint) -> Seq2Seq:
    """Builds a `Seq2Seq` with the weights of a Marian checkpoint, compiled for fine-tuning."""
    config, setting = checkpoint.config, checkpoint.setting
    units, source_size = setting("d_model"), setting("vocab_size")
    shared = config.get("share_encoder_decoder_embeddings", True)
    target_size = source_size if shared else setting("decoder_vocab_size")
    # kseq always multiplies its input vectors by the square root of their size.
    scale = 1 if config.get("scale_embedding") else units**-0.5
    tied = config.get("tie_word_embeddings", True)

    source_pieces = target_pieces = _read_pieces(checkpoint, "vocab.json")
    if not shared and _has_target_vocabulary(checkpoint):
        target_pieces = _read_pieces(checkpoint, "target_vocab.json")
    activation = conversion.activation_name(checkpoint, setting("activation_function"))
    style = TransformerStyle(norm_first=False, activation=activation, positions="sinusoidal_halves")
    encoder = TransformerEncoder(units, **conversion.bart_arguments(checkpoint, "encoder", style))
    arguments = conversion.bart_arguments(checkpoint, "decoder", style)
    tie_output = tied and scale == 1
    decoder = TransformerDecoder(
        target_size, units, tie_output=tie_output, output_bias=True, **arguments
    )
    source_tokenizer = conversion.load_tokenizer(checkpoint, "source.spm", source_pieces)
    model = Seq2Seq(
        encoder,
        decoder,
        source_tokenizer,
        conversion.load_tokenizer(checkpoint, "target.spm", target_pieces),
        source_vocabulary_size=None if shared else source_size,
        translation_prefixes=source_tokenizer.language_codes,
        split_sentences=True,
        is_translator=True,
        **conversion.SEQ2SEQ_DEFAULTS,
    )
    model.ensure_built()

    table = ["model.shared.weight", _TARGET_TABLE, _SOURCE_TABLE] if shared else [_TARGET_TABLE]
    conversion.fill_table(checkpoint, decoder.embedding, *table, scale=scale)
    if model.source_embedding is not None:
        conversion.fill_table(checkpoint, model.source_embedding, _SOURCE_TABLE, scale=scale)
    if not decoder.tie_output:
        names = table if tied else ["lm_head.weight"]
        conversion.fill_table(checkpoint, decoder.output_embedding, *names)
    decoder.bias.assign(checkpoint.weight("final_logits_bias", (1, target_size))[0])
    for side, stack in (("encoder", encoder.stack), ("decoder", decoder.stack)):
        for depth, block in enumerate(stack.blocks):
            conversion.fill_bart_block(checkpoint, block, f"model.{side}.layers.{depth}")
    conversion.compile_for_fine_tuning(model, rate=5e-5)
    return model


def _has_target_vocabulary(checkpoint: Checkpoint) -> bool:
    """Returns whether the target side has a vocabulary of its own.

    It is True also if the settings call for one and target_vocab.json is missing. The import then
    fails, where the source's vocabulary would have misspelt the outputs.
    """
    if checkpoint.find("target_vocab.json"):
        return True
    if checkpoint.setting("decoder_vocab_size") != checkpoint.setting("vocab_size"):
        return True
    settings = "tokenizer_config.json"
    return bool(checkpoint.find(settings) and checkpoint.json(settings).get("separate_vocabs"))


def _read_pieces(checkpoint: Checkpoint, name: str) -> list[str]:
    """Returns the pieces of the vocabulary file `name` in order of id, with "" for unused ids."""
    by_id = {token: piece for piece, token in checkpoint.json(name).items()}
    return [by_id.get(token, "") for token in range(max(by_id) + 1)]
