"""whisper.cpp at q8_0, through pywhispercpp: English, temperature 0, no timestamps."""

import re
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import transformers
from pywhispercpp.model import Model
from transformers.convert_slow_tokenizer import bytes_to_unicode

from benchmarks.engines import Work, serve

_Q8_0, _MOSTLY_Q8_0 = 8, 2007  # The type of a tensor, and that of the file.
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
    """Writes a checkpoint in whisper.cpp's format, with its matrices at q8_0."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    processor, config = transformers.WhisperProcessor.from_pretrained(name), model.config
    filters = processor.feature_extractor.mel_filters.T.astype("float32")
    pieces = processor.tokenizer.convert_ids_to_tokens(list(range(config.eos_token_id)))
    sizes = [config.vocab_size, config.max_source_positions, config.d_model]
    sizes += [config.encoder_attention_heads, config.encoder_layers, config.max_target_positions]
    sizes += [config.d_model, config.decoder_attention_heads, config.decoder_layers, len(filters)]
    parts = [b"lmgg", struct.pack("13i", *sizes, _MOSTLY_Q8_0, *filters.shape), filters.tobytes()]
    parts.append(struct.pack("i", len(pieces)))
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    for piece in pieces:
        parts += [struct.pack("i", len(piece)), bytes(map(byte_of.get, piece))]
    for key, weight in model.model.state_dict().items():
        for old, new in _NAMES.items():
            key = re.sub(old, new, key)
        array = weight.numpy()
        shape = (1, len(array)) if re.search(r"conv\d\.bias", key) else array.shape[::-1]
        if array.ndim == 2 and "positional" not in key:
            kind, data = _Q8_0, _q8_0(array)
        else:  # The type 1 is float16, and 0 is float32.
            kind = int(array.ndim == 3)
            data = array.astype("float16" if kind else "float32").tobytes()
        parts += [struct.pack(f"{3 + len(shape)}i", len(shape), len(key), kind, *shape)]
        parts += [key.encode(), data]
    path.write_bytes(b"".join(parts))


def _q8_0(matrix: np.ndarray) -> bytes:
    """Returns blocks of 32 weights, each as a float16 scale and 32 signed bytes."""
    weights = matrix.reshape(-1, 32)
    scales = abs(weights).max(axis=1) / 127
    blocks = np.zeros(len(weights), [("scale", "float16"), ("weights", "int8", 32)])
    blocks["scale"], blocks["weights"] = (
        scales,
        np.round(weights / np.maximum(scales, 1e-30)[:, None]),
    )
    return blocks.tobytes()


def start(threads: int, model: str, folder: str, beam: int) -> tuple[Work, dict[str, Any]]:
    file = Path(folder, "ggml-q8_0.bin")
    write_ggml(model, file)
    settings = {"n_threads": threads, "language": "en", "temperature_inc": 0.0, "no_context": True}
    settings |= {"no_timestamps": True, "print_progress": False}
    search = {"beam_search": {"beam_size": beam, "patience": -1.0}, "greedy": {"best_of": 1}}
    whisper = Model(str(file), None, int(beam > 1), None, **settings, **search)

    def transcribe(path: str) -> str:
        sound, _ = soundfile.read(path, dtype="float32")
        return " ".join(segment.text for segment in whisper.transcribe(sound))

    print(Model.system_info(), file=sys.stderr)  # A build without AVX is many times slower.
    facts = {"name": "whisper.cpp q8_0", "bytes": file.stat().st_size, "holds_converter": True}
    return lambda paths: [transcribe(path) for path in paths], facts


serve(start)
