"""Small checkpoints in Hugging Face's layout, with random weights."""

import io
import json

import sentencepiece
from safetensors.numpy import save_file

from kseq.tasks.forecast.data.schema import DECILES
from kseq.testing.number_words import number_words
from tests.helpers import normal

UNITS, HEADS, HEAD_UNITS, HIDDEN, VOCABULARY = 32, 2, 12, 48, 2048


def sentencepiece_model(lines):
    """With T5's special ids and, like its vocabulary, no way to spell unseen characters."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=40,
        hard_vocab_limit=False,
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2},
    )
    return model.getvalue()


def t5_vocabulary():
    sources, targets = number_words(200)
    return sentencepiece_model([*sources, *targets, *["say: One. Two."] * 20])


def t5_shapes(vocabulary):
    """The weights of a T5 of one layer a side."""
    shapes = {"shared": (vocabulary, UNITS)}
    for side, attentions in (("encoder", ["Self"]), ("decoder", ["Self", "EncDec"])):
        layer, width = f"{side}.block.0.layer", HEADS * HEAD_UNITS
        shapes[f"{side}.final_layer_norm"] = (UNITS,)
        shapes[f"{layer}.0.SelfAttention.relative_attention_bias"] = (32, HEADS)
        for place, kind in enumerate(attentions):
            shapes |= {f"{layer}.{place}.{kind}Attention.{one}": (width, UNITS) for one in "qkv"}
            shapes[f"{layer}.{place}.{kind}Attention.o"] = (UNITS, width)
        shapes |= {f"{layer}.{place}.layer_norm": (UNITS,) for place in range(len(attentions) + 1)}
        shapes[f"{layer}.{len(attentions)}.DenseReluDense.wi"] = (HIDDEN, UNITS)
        shapes[f"{layer}.{len(attentions)}.DenseReluDense.wo"] = (UNITS, HIDDEN)
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def write_checkpoint(folder, shapes, settings):
    weights = {
        name: 0.1 * normal(*shape, seed=seed) + name.endswith("norm.weight")
        for seed, (name, shape) in enumerate(shapes.items())
    }
    save_file(weights, folder / "model.safetensors")
    config = {
        **{"model_type": "t5", "num_layers": 1, "num_heads": HEADS},
        **{"d_model": UNITS, "d_kv": HEAD_UNITS, "d_ff": HIDDEN},
        **{"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0},
    }
    (folder / "config.json").write_text(json.dumps(config | settings))
    return folder


def write_t5(folder, without=(), **settings):
    """A T5, made without `transformers`."""
    shapes = t5_shapes(VOCABULARY)
    for name in without:
        del shapes[f"{name}.weight"]
    tasks = {"translation_en_to_de": {"prefix": "say: "}}
    config = {"vocab_size": VOCABULARY, "task_specific_params": tasks}
    (folder / "spiece.model").write_bytes(t5_vocabulary())
    return write_checkpoint(folder, shapes, config | settings)


def write_chronos_bolt(folder, architecture="ChronosBoltModelForForecasting", **settings):
    """A Chronos-Bolt that reads 64 steps in patches of 4, and gives blocks of 8 steps."""
    shapes = t5_shapes(2)
    for side, inputs, outputs in (("input", 2 * 4, UNITS), ("output", UNITS, len(DECILES) * 8)):
        layers = {"hidden": (HIDDEN, inputs), "output": (outputs, HIDDEN)}
        for name, shape in (layers | {"residual": (outputs, inputs)}).items():
            shapes[f"{side}_patch_embedding.{name}_layer.weight"] = shape
            shapes[f"{side}_patch_embedding.{name}_layer.bias"] = shape[:1]
    sizes = {"context_length": 64, "prediction_length": 8, "quantiles": DECILES}
    sizes |= {"input_patch_size": 4, "input_patch_stride": 4, "use_reg_token": True}
    config = {"architectures": [architecture], "chronos_config": sizes | settings, "vocab_size": 2}
    return write_checkpoint(folder, shapes, config)
