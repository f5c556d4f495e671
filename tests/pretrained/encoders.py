"""Small text encoders with random weights, as `transformers` saves them."""

import json
import string

import tokenizers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from kseq.testing.number_words import number_words
from tests.pretrained.checkpoints import sentencepiece_model

_LINES = [*(line for side in number_words(100) for line in side), string.ascii_lowercase]
_ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]


def word_pieces():
    backend = tokenizers.BertWordPieceTokenizer()
    backend.train_from_iterator(_LINES, vocab_size=80, show_progress=False)
    return tokenizers.Tokenizer.from_str(
        tokenizers.BertWordPieceTokenizer(backend.get_vocab()).to_str()
    )


def byte_pairs():
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(_LINES, 300, special_tokens=_ROBERTA_SPECIALS, show_progress=False)
    return _with_robertas_frame(tokenizers.Tokenizer.from_str(backend.to_str()))


def unigrams():
    model = sentencepiece_model_pb2.ModelProto.FromString(sentencepiece_model(_LINES))
    pieces = [(entry.piece, entry.score) for entry in model.pieces[3:]]
    backend = tokenizers.Tokenizer(models.Unigram([(x, 0) for x in _ROBERTA_SPECIALS] + pieces, 3))
    backend.add_special_tokens(_ROBERTA_SPECIALS)
    backend.normalizer = normalizers.Precompiled(model.normalizer_spec.precompiled_charsmap)
    splitters = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    backend.pre_tokenizer, backend.decoder = (
        pre_tokenizers.Sequence(splitters),
        decoders.Metaspace(),
    )
    return _with_robertas_frame(backend)


def _with_robertas_frame(backend):
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return backend


_BERT_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_BERT_SIZES |= {"intermediate_size": 24}
FAMILIES = {
    "bert": (word_pieces, _BERT_SIZES),
    "distilbert": (word_pieces, {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}),
    "roberta": (byte_pairs, _BERT_SIZES | {"type_vocab_size": 1}),
    "xlm-roberta": (unigrams, _BERT_SIZES | {"type_vocab_size": 1}),
}


def write_encoder(folder, family, auto_class="AutoModel", **settings):
    """Returns the model of `transformers`, and its tokenizer."""
    import torch
    import transformers

    make_tokenizer, sizes = FAMILIES[family]
    tokenizer = make_tokenizer()
    sizes = sizes | {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 66}
    config = transformers.AutoConfig.for_model(family, **sizes, **settings)
    torch.manual_seed(0)
    peer = getattr(transformers, auto_class).from_config(config).eval().requires_grad_(False)
    for weight in peer.parameters():  # A bias of zeros would hide that it was not copied.
        weight += 0.2 * torch.randn_like(weight)
    peer.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return peer, tokenizer


def run_peer(peer, tokenizer, *texts):
    import torch

    encoding = tokenizer.encode(*texts)
    inputs = {"input_ids": encoding.ids}
    if peer.config.model_type == "bert":
        inputs["token_type_ids"] = encoding.type_ids
    return peer(**{name: torch.tensor([ids]) for name, ids in inputs.items()})


def write_modules(folder, *modules, **pooling):
    """The files that sentence-transformers adds."""
    listed = [{"path": name, "type": f"sentence_transformers.models.{name}"} for name in modules]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "Pooling").mkdir()
    (folder / "Pooling/config.json").write_text(json.dumps(pooling))
