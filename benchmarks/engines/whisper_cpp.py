"""whisper.cpp at q8_0, with one process a round: English, temperature 0, no timestamps."""

import re
import struct
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from benchmarks.engines import Work, serve

# The patterns, in order, that turn the name of a weight in `transformers` into ggml's.
_NAMES = {
    r"^model\.": "",
    r"\.layers\.": ".blocks.",
    r"encoder\.layer_norm": "encoder.ln_post",
    r"decoder\.layer_norm": "decoder.ln",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    r"embed_positions\.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    **{"q_proj": "query", "k_proj": "key", "v_proj": "value", "out_proj": "out"},
    **{"fc1": "mlp.0", "fc2": "mlp.2"},
}


def write_ggml(name: str, path: Path) -> None:
    """Writes a checkpoint in whisper.cpp's format, in float16."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    processor, config = transformers.WhisperProcessor.from_pretrained(name), model.config
    filters = processor.feature_extractor.mel_filters.T.astype("float32")
    pieces = processor.tokenizer.convert_ids_to_tokens(list(range(config.eos_token_id)))
    sizes = [config.vocab_size, config.max_source_positions, config.d_model]
    sizes += [config.encoder_attention_heads, config.encoder_layers, config.max_target_positions]
    sizes += [config.d_model, config.decoder_attention_heads, config.decoder_layers, len(filters)]
    parts = [b"lmgg", struct.pack("13i", *sizes, 1, *filters.shape), filters.tobytes()]
    parts.append(struct.pack("i", len(pieces)))
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    for piece in pieces:
        parts += [struct.pack("i", len(piece)), bytes(map(byte_of.get, piece))]
    for key, weight in model.model.state_dict().items():
        for old, new in _NAMES.items():
            key = re.sub(old, new, key)
        is_half = weight.ndim > 1 and "positional" not in key
        array = np.asarray(weight, "float16" if is_half else "float32")
        shape = (1, len(array)) if re.search(r"conv\d\.bias", key) else array.shape[::-1]
        header = struct.pack(f"{3 + len(shape)}i", len(shape), len(key), is_half, *shape)
        parts += [header, key.encode(), array.tobytes()]
    path.write_bytes(b"".join(parts))


def start(
    threads: int, programs: str, model: str, folder: str, beam: int
) -> tuple[Work, dict[str, Any]]:
    half, file = Path(folder, "ggml-f16.bin"), Path(folder, "ggml-q8_0.bin")
    if not file.exists():
        write_ggml(model, half)
        quantize = [Path(programs, "whisper-quantize"), half, file, "q8_0"]
        subprocess.run(quantize, check=True, capture_output=True)
    command = [Path(programs, "whisper-cli"), "-m", file, "-t", str(threads), "-l", "en"]
    command += ["-bs", str(beam), "-bo", "1", "--no-fallback", "--no-timestamps", "--no-prints"]

    def transcribe(paths: list[str]) -> list[str]:
        outputs = [Path(folder, f"text{number}") for number in range(len(paths))]
        files = [
            part
            for pair in zip(paths, outputs, strict=True)
            for part in ("-f", pair[0], "-of", pair[1])
        ]
        subprocess.run([*command, "--output-txt", *files], check=True, capture_output=True)
        return [output.with_suffix(".txt").read_text() for output in outputs]

    facts = {"name": "whisper.cpp q8_0", "bytes": file.stat().st_size, "has_children": True}
    return transcribe, facts


serve(start)
