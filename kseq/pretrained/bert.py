"""The import of the encoder of BERT, DistilBERT, RoBERTa, XLM-R and sentence-transformers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import TransformerBlock
from kseq.networks import BertEncoder
from kseq.pretrained import conversion
from kseq.pretrained.checkpoint import Checkpoint
from kseq.pretrained.encoder_tokenizers import load_encoder_tokenizer

# These are the heads of pretraining, BERT's pooler where no classifier reads it, and a range.
_UNUSED = r"^(cls\.|vocab_)|(^|\.)pooler\.|_ids$"
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


@dataclass(frozen=True)
class _Family:
    """The names under which one family of checkpoints stores its settings and weights.

    Attributes:
        sizes: The keys in config.json of the width, depth, heads and feed-forward width.
        block: The queries, keys, values, output and norm of attention, and then the two layers
            and the norm of the feed-forward network.
        pooler: The dense layer before a classifier, and its activation.
    """

    prefix: str
    layers: str
    sizes: str
    activation: str
    dropout: str
    block: str
    pooler: tuple[str, str]
    classifier: str = "classifier"


_BERT_NAMES: dict[str, Any] = {
    "layers": "encoder.layer",
    "sizes": "hidden_size num_hidden_layers num_attention_heads intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "block": "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
}
_BERT = _Family("bert.", **_BERT_NAMES, pooler=("bert.pooler.dense", "tanh"))
_ROBERTA = _Family(
    "roberta.", **_BERT_NAMES, pooler=("classifier.dense", "tanh"), classifier="classifier.out_proj"
)
_DISTILBERT = _Family(
    "distilbert.",
    layers="transformer.layer",
    sizes="dim n_layers n_heads hidden_dim",
    activation="activation",
    dropout="dropout",
    block="attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
    pooler=("pre_classifier", "relu"),
)
_FAMILIES = {"bert": _BERT, "distilbert": _DISTILBERT, "roberta": _ROBERTA, "xlm-roberta": _ROBERTA}


def encoder_kind(checkpoint: Checkpoint) -> str | None:
    """Returns the name of the converter for an encoder's checkpoint, or None for any other."""
    if checkpoint.config.get("model_type") not in _FAMILIES:
        return None
    architecture = "".join(checkpoint.config.get("architectures") or ())
    if architecture.endswith("ForSequenceClassification"):
        return "encoder_classifier"
    if architecture.endswith("ForTokenClassification"):
        return "encoder_tagger"
    if architecture.endswith(
        ("ForQuestionAnswering", "ForMultipleChoice", "CausalLM", "LMHeadModel")
    ):
        raise ValueError(
            f"{checkpoint.name} is a {architecture}, whose head kseq lacks. "
            "Import the encoder that it was trained from."
        )
    return "encoder"


def classifier_name(checkpoint: Checkpoint) -> str:
    """Returns the name of the last layer of a checkpoint that classifies whole texts."""
    return _FAMILIES[checkpoint.config["model_type"]].classifier


def label_names(checkpoint: Checkpoint) -> list[str]:
    """Returns the label of each output of the checkpoint's head."""
    names = checkpoint.config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    if set(names) != set(map(str, range(len(names)))):
        raise ValueError(f"The id2label of {checkpoint.name} does not count from 0 without gaps.")
    return [names[str(index)] for index in range(len(names))]


def load_encoder(checkpoint: Checkpoint) -> tuple[BertEncoder, Tokenizer]:
    """Returns the checkpoint's encoder, with its weights and its pooling, and its tokenizer."""
    config, family = checkpoint.config, _FAMILIES[checkpoint.config["model_type"]]
    if config.get("position_embedding_type", "absolute") != "absolute" or config.get("is_decoder"):
        raise ValueError(f"{checkpoint.name} is no plain encoder with absolute positions.")
    tokenizer, size = load_encoder_tokenizer(checkpoint), checkpoint.setting("vocab_size")
    if tokenizer.vocabulary_size > size:
        raise ValueError(f"The tokenizer of {checkpoint.name} has more tokens than its network.")
    classifies = encoder_kind(checkpoint) == "encoder_classifier"
    # RoBERTa counts its positions from after the pad id.
    first = tokenizer.special_ids.pad + 1 if family is _ROBERTA else 0
    encoder = BertEncoder(
        size,
        *map(checkpoint.setting, family.sizes.split()),
        max_length=checkpoint.setting("max_position_embeddings") - first - 1,
        activation=conversion.activation_name(checkpoint, config.get(family.activation, "gelu")),
        epsilon=config.get("layer_norm_eps", 1e-12),
        dropout=config.get(family.dropout, 0.1),
        has_segments=family is _BERT and config.get("type_vocab_size", 2) > 1,
        pooler=family.pooler[1] if classifies else None,
        start_id=tokenizer.special_ids.start,
        end_id=tokenizer.special_ids.end,
        pooling="cls" if classifies else _pooling(checkpoint),
        pair_separators=2 if family is _ROBERTA else 1,
    )
    encoder.build()
    prefix = family.prefix * any(name.startswith(family.prefix) for name in checkpoint.weights)
    _fill_embeddings(checkpoint, encoder, f"{prefix}embeddings", first)
    for depth, block in enumerate(encoder.blocks):
        names = [f"{prefix}{family.layers}.{depth}.{name}" for name in family.block.split()]
        _fill_block(checkpoint, block, names)
    if classifies:
        conversion.fill_dense(checkpoint, encoder.pooler, family.pooler[0])
    checkpoint.ignore_weights(_UNUSED)
    return encoder, tokenizer


def _pooling(checkpoint: Checkpoint) -> str:
    """Returns the pooling that sentence-transformers would use, which by default is the mean."""
    pooling = "mean"
    for module in checkpoint.json("modules.json", list) if checkpoint.find("modules.json") else ():
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = checkpoint.json(f"{module['path']}/config.json")
            modes = [name for name, is_on in config.items() if "_mode_" in name and is_on is True]
            mode = config.get("pooling_mode") or "+".join(modes).replace("pooling_mode_", "")
            pooling = _POOLINGS.get(str(mode), str(mode))
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"{checkpoint.name} has a module {kind}, which kseq lacks.")
    return pooling


def _fill_embeddings(checkpoint: Checkpoint, encoder: BertEncoder, name: str, first: int) -> None:
    """Copies the embeddings under `name`. `first` is the row of the first position."""
    units, types = encoder.units, f"{name}.token_type_embeddings.weight"
    table = f"{name}.word_embeddings.weight"
    conversion.fill_table(checkpoint, encoder.embedding, table, scale=units**-0.5)
    shape = (first + encoder.max_length + 1, units)
    positions = checkpoint.weight(f"{name}.position_embeddings.weight", shape)[first:]
    if checkpoint.config["model_type"] != "distilbert":
        segments = checkpoint.weight(types, (checkpoint.config.get("type_vocab_size", 2), units))
        if encoder.segments is None:
            positions = positions + segments[0]
        else:
            encoder.segments.embeddings.assign(segments[:2])
    encoder.positions.embeddings.assign(positions)
    conversion.fill_norm(checkpoint, encoder.norm, f"{name}.LayerNorm")


def _fill_block(checkpoint: Checkpoint, block: TransformerBlock, names: list[str]) -> None:
    """Copies the layers `names`, in the order of `_Family.block`, into a Transformer block."""
    dense = partial(conversion.fill_dense, checkpoint)
    *inputs, output, attention_norm, widen, narrow, feed_forward_norm = names
    dense(block.self_attention.input_projection, *inputs)
    dense(block.self_attention.output_projection, output)
    dense(block.feed_forward.widen, widen)
    dense(block.feed_forward.narrow, narrow)
    conversion.fill_norm(checkpoint, block.self_attention_norm, attention_norm)
    conversion.fill_norm(checkpoint, block.feed_forward_norm, feed_forward_norm)
