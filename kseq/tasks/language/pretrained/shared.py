"""What the converters of language models share: the tokenizer, the embedding and the limits."""

from typing import Any

import numpy as np

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.networks import DecoderOnlyTransformer
from kseq.pretrained.checkpoint import Checkpoint
from kseq.pretrained.encoder_tokenizers import load_backend
from kseq.tasks.language.model import TransformerLanguageModel
from kseq.tasks.language.pretrained.templates import read_template

_CONTEXT, _WINDOW = 1024, 256


def new_model(checkpoint: Checkpoint, table_name: str, **network: Any) -> TransformerLanguageModel:
    """Returns a built model with the checkpoint's tokenizer, chat template and embeddings.

    Args:
        checkpoint: The checkpoint.
        table_name: The name of its embedding.
        **network: The arguments of `DecoderOnlyTransformer`.
    """
    backend, size = load_backend(checkpoint), checkpoint.setting("vocab_size")
    if type(backend.decoder).__name__ != "ByteLevel":
        raise ValueError(
            f"The tokenizer of {checkpoint.name} is not byte-level BPE, which is the only kind "
            "that kseq reads for a language model."
        )
    start = backend.encode("").ids
    ends = np.ravel(checkpoint.setting("eos_token_id")).tolist()
    template = read_template(checkpoint, backend, start, ends)
    end = template.tail("assistant")[0] if template else ends[0]
    # Padding needs an id that no text has. A checkpoint's own is mostly its end token.
    parts = (*template.heads, *template.tails, template.default_system) if template else ()
    used = {*start, *ends, *(token for part in parts for token in part)}
    added = backend.get_added_tokens_decoder().items()
    spare = [token for token, entry in added if entry.special and token not in used]
    pad = max((token for token in spare if token < size), default=size)

    decoder = DecoderOnlyTransformer(
        max(size, pad + 1), scale_embedding=False, unused_id=pad if pad == size else None, **network
    )
    context = min(decoder.stack.style.max_positions, _CONTEXT)
    model = TransformerLanguageModel(
        decoder,
        JsonTokenizer(backend.to_str(), SpecialIds(pad, end, end)),
        prompt_start=start,
        chat_template=template,
        window=min(context, _WINDOW),
        is_pretrained=True,
        max_source_length=context - context // 4,
        max_target_length=context // 4,
    )
    model.ensure_built()
    tables = {table_name: decoder.embedding}
    if not decoder.tie_output:
        tables["lm_head.weight"] = decoder.output_embedding
    for name, table in tables.items():
        rows = checkpoint.weight(name, (size, decoder.units))
        table.embeddings.assign(np.pad(rows, ((0, decoder.vocabulary_size - size), (0, 0)), "edge"))
    return model
