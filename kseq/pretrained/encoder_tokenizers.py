"""The tokenizers of pretrained text encoders: WordPiece, byte-level BPE and unigram."""

import base64
import json
from typing import Any

import tokenizers
from sentencepiece import sentencepiece_model_pb2 as proto

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.keras_nlp import find_special_ids
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.pretrained.checkpoint import Checkpoint

_Model = proto.ModelProto  # type: ignore[attr-defined]
# An encoder has learnt to read past its unknown token, so an emoji is no fault. A text in a
# script that it lacks is one.
_UNKNOWN_SHARE = 0.5


def load_encoder_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    """Returns the tokenizer that a checkpoint's tokenizer.json, or its older files, define."""
    backend = load_backend(checkpoint)
    definition, special_ids = backend.to_str(), find_special_ids(backend.get_vocab())
    if isinstance(backend.model, tokenizers.models.Unigram):
        model = _as_sentencepiece(checkpoint, json.loads(definition))
        return PretrainedTokenizer(model, special_ids, max_unknown_share=_UNKNOWN_SHARE)
    return JsonTokenizer(definition, special_ids, _UNKNOWN_SHARE)


def load_backend(checkpoint: Checkpoint) -> Any:
    """Returns the checkpoint's tokenizer as an object of the package `tokenizers`."""
    if checkpoint.find("tokenizer.json") or not checkpoint.find("vocab.txt"):
        definition = json.dumps(checkpoint.json("tokenizer.json"))
    else:
        name = "tokenizer_config.json"
        config = checkpoint.json(name) if checkpoint.find(name) else {}
        definition = tokenizers.BertWordPieceTokenizer(
            tokenizers.models.WordPiece.read_file(str(checkpoint.file("vocab.txt"))),
            lowercase=config.get("do_lower_case", True),
            strip_accents=config.get("strip_accents"),
            handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        ).to_str()
    try:
        return tokenizers.Tokenizer.from_str(definition)
    except Exception as error:  # The package raises nothing more specific.
        raise ValueError(f"The tokenizer of {checkpoint.name} is damaged: {error}.") from error


def _as_sentencepiece(checkpoint: Checkpoint, definition: dict[str, Any]) -> bytes:
    """Returns the SentencePiece model that a unigram definition was made from, with its ids."""
    normalizer = definition["normalizer"] or {}
    steps = normalizer.get("normalizers", [normalizer] if normalizer else [])
    if others := {step["type"] for step in steps} - {"Precompiled", "Replace", "Strip"}:
        raise ValueError(
            f"The tokenizer of {checkpoint.name} has {others.pop()}, which kseq lacks."
        )
    model, kinds = _Model(), _Model.SentencePiece
    for step in steps:
        if step["type"] == "Precompiled":
            charsmap = base64.b64decode(step["precompiled_charsmap"])
            model.normalizer_spec.precompiled_charsmap = charsmap
    kind_of = {
        token["id"]: kinds.CONTROL if token["special"] else kinds.USER_DEFINED
        for token in definition["added_tokens"]
    }
    kind_of[definition["model"]["unk_id"]] = kinds.UNKNOWN
    for token, (piece, score) in enumerate(definition["model"]["vocab"]):
        model.pieces.add(piece=piece, score=score, type=kind_of.get(token, kinds.NORMAL))
    return bytes(model.SerializeToString())
