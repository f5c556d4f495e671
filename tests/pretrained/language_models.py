"""A small Llama checkpoint with a chat template, made without `transformers`."""

import json

import tokenizers

from kseq.testing.number_words import number_words
from tests.pretrained.checkpoints import write_checkpoint

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for message in messages %}{% if loop.first and message.role != 'system' %}"
    "<|im_start|>system\nCount.<|im_end|>\n{% endif %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
VOCABULARY, UNITS, HIDDEN = 290, 32, 64  # Most words take several tokens.


def write_tokenizer(folder, template=TEMPLATE, special=SPECIAL):
    bytes_first = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = bytes_first, tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=special,
        initial_alphabet=bytes_first.alphabet(),
        show_progress=False,
    )
    english, _ = number_words(50)
    tokenizer.train_from_iterator([*english, *["user\nassistant\n"] * 20, "zwei drei"] * 2, trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def write_llama(folder, template=TEMPLATE, **settings):
    """Two layers, whose four heads share two of keys and values."""
    shapes = {"model.embed_tokens": (VOCABULARY, UNITS), "model.norm": (UNITS,)}
    for layer in ("model.layers.0", "model.layers.1"):
        widths = {"q": UNITS, "k": UNITS // 2, "v": UNITS // 2, "o": UNITS}
        shapes |= {f"{layer}.self_attn.{x}_proj": (width, UNITS) for x, width in widths.items()}
        shapes |= {f"{layer}.mlp.{x}_proj": (HIDDEN, UNITS) for x in ("gate", "up")}
        shapes[f"{layer}.mlp.down_proj"] = (UNITS, HIDDEN)
        shapes |= {f"{layer}.{x}_layernorm": (UNITS,) for x in ("input", "post_attention")}
    config = {
        **{"model_type": "llama", "vocab_size": VOCABULARY, "tie_word_embeddings": True},
        **{"hidden_size": UNITS, "intermediate_size": HIDDEN, "num_hidden_layers": 2},
        **{"num_attention_heads": 4, "num_key_value_heads": 2},
        **{"max_position_embeddings": 192, "eos_token_id": 2},
    }
    write_tokenizer(folder, template)
    return write_checkpoint(
        folder, {f"{x}.weight": y for x, y in shapes.items()}, config | settings
    )
