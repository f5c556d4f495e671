"""The converter for Whisper (Radford et al. 2022), from the files that `transformers` saves."""

from typing import Any

import numpy as np

from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.layers import TransformerStyle
from kseq.networks import TransformerDecoder, TransformerEncoder, VoiceDetector, WhisperFrontEnd
from kseq.pretrained import conversion
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.speech.data.synthetic import synthetic_voice
from kseq.tasks.speech.data.whisper_ids import MAX_NEW_TOKENS, MAX_PROMPT, SAMPLE_RATE, WhisperIds
from kseq.tasks.speech.model.whisper import Whisper

# The vocabulary's file writes these bytes as themselves, and the rest as U+0100 onward.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_TO_BYTES = dict(enumerate(sorted(set(range(256)) - set(_PRINTABLE)), 0x100))


def convert(checkpoint: Checkpoint) -> Whisper:
    """Builds a `Whisper` with the weights of a checkpoint, and freezes its token embedding."""
    setting = checkpoint.setting
    if not checkpoint.config.get("tie_word_embeddings", True):
        raise ValueError(
            f"{checkpoint.name} has an output table of its own, but kseq's Whisper uses its "
            "embedding for that. Import a checkpoint with tie_word_embeddings."
        )
    units, positions = setting("d_model"), MAX_PROMPT + MAX_NEW_TOKENS
    activation = conversion.activation_name(checkpoint, setting("activation_function"))
    style = TransformerStyle(activation=activation, positions="none", head_by_head=True)
    front_end = WhisperFrontEnd(units, setting("num_mel_bins"))
    encoder = TransformerEncoder(units, **conversion.bart_arguments(checkpoint, "encoder", style))
    style = TransformerStyle(activation=activation, positions="learned", max_positions=positions)
    arguments = conversion.bart_arguments(checkpoint, "decoder", style)
    heads = _alignment_heads(checkpoint, arguments["num_layers"], arguments["num_heads"])
    decoder = TransformerDecoder(setting("vocab_size"), units, alignment_heads=heads, **arguments)
    vocabulary, detector = _read_vocabulary(checkpoint), VoiceDetector(SAMPLE_RATE)
    model = Whisper(front_end, encoder, decoder, *vocabulary, detector=detector)
    model.ensure_built()

    for number, dense in enumerate(front_end.convolutions, 1):
        name, inputs = f"model.encoder.conv{number}", dense.kernel.shape[0] // 3
        kernel = checkpoint.weight(f"{name}.weight", (units, inputs, 3))
        bias = checkpoint.weight(f"{name}.bias", (units,))
        dense.set_weights([kernel.T.reshape(-1, units), bias])
    sides: dict[str, Any] = {"encoder": (encoder, front_end), "decoder": (decoder, decoder.stack)}
    for side, (network, owner) in sides.items():
        conversion.fill_table(checkpoint, owner.positions, f"model.{side}.embed_positions.weight")
        conversion.fill_norm(checkpoint, network.stack.norm, f"model.{side}.layer_norm")
        for depth, block in enumerate(network.stack.blocks):
            conversion.fill_bart_block(checkpoint, block, f"model.{side}.layers.{depth}")

    # kseq multiplies its input vectors by the square root of their size, and Whisper does not.
    # So the table is shrunk by that, and the last normalisation makes up for it in the logits.
    table = ("model.decoder.embed_tokens.weight", "proj_out.weight")
    conversion.fill_table(checkpoint, decoder.embedding, *table, scale=units**-0.5)
    decoder.stack.norm.set_weights([w * units**0.5 for w in decoder.stack.norm.get_weights()])
    voice = synthetic_voice(1.0, SAMPLE_RATE)[None]
    vectors, _ = front_end(voice, np.array([SAMPLE_RATE]), full_window=True)
    front_end.encoded_silence.embeddings.assign(encoder(vectors)[0])
    # This is half of the weights. Tuned on a small corpus, it would forget every word not in it.
    decoder.embedding.trainable = False
    return model


def _alignment_heads(checkpoint: Checkpoint, layers: int, heads: int) -> list[list[int]]:
    """Returns the heads that the checkpoint lists, or else, as OpenAI does, the upper layers'."""
    listed = checkpoint.json("generation_config.json").get("alignment_heads") or []
    # A distilled checkpoint may list its teacher's.
    if listed and all(layer < layers and head < heads for layer, head in listed):
        return list(listed)
    return [[layer, head] for layer in range(layers // 2, layers) for head in range(heads)]


def _read_vocabulary(checkpoint: Checkpoint) -> tuple[BytePairTokenizer, WhisperIds]:
    """Returns the tokenizer and the special ids, read from the checkpoint's JSON files."""
    saved = checkpoint.json("tokenizer.json")
    generation = {**checkpoint.config, **checkpoint.json("generation_config.json")}
    try:
        special = {entry["content"].strip("<|>"): entry["id"] for entry in saved["added_tokens"]}
        by_id = {token: piece for piece, token in saved["model"]["vocab"].items()}
        end = special["endoftext"]
        pieces = [by_id[token].translate(_TO_BYTES).encode("latin-1") for token in range(end)]
        return BytePairTokenizer(pieces), _whisper_ids(special, generation)
    except (KeyError, TypeError, UnicodeError) as error:
        raise ValueError(
            f"The tokenizer.json of {checkpoint.name} is not Whisper's: {error!r}."
        ) from error


def _whisper_ids(special: dict[str, int], generation: dict[str, Any]) -> WhisperIds:
    """Builds `WhisperIds` from the special tokens' ids by name, and the generation config."""
    start, translate = special["startoftranscript"], special["translate"]
    languages = {code: token for code, token in special.items() if start < token < translate}
    return WhisperIds(
        end=special["endoftext"],
        start=start,
        pad=special["startoflm"],
        previous=special["startofprev"],
        transcribe=special["transcribe"],
        translate=translate,
        no_speech=special["notimestamps"] - 1,  # Its name differs between checkpoints.
        no_stamps=special["notimestamps"],
        first_stamp=special["notimestamps"] + 1,
        languages=languages if generation.get("is_multilingual", True) else {},
        banned=generation.get("suppress_tokens") or [],
        banned_first=generation.get("begin_suppress_tokens") or [],
    )


CONVERTERS = {"whisper": convert}
