"""Write a Llama checkpoint as a GGUF file in float32, for llama.cpp. It needs the package `gguf`.

conda-forge's llama.cpp has no converter. This one follows the names and layouts that it loads.
"""

import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import safetensors.torch


def main(name: str, out: str) -> None:
    def file(part: str) -> Path:
        return Path(huggingface_hub.hf_hub_download(name, part))

    config, tokenizer = (json.loads(file(x).read_text()) for x in ("config.json", "tokenizer.json"))
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    ids, special = tokenizer["model"]["vocab"], {x["id"] for x in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(ids))]
    )
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([x if isinstance(x, str) else " ".join(x) for x in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, tensor in safetensors.torch.load_file(file("model.safetensors")).items():
        values = tensor.float().numpy()
        if count := {"q_proj": heads, "k_proj": shared_heads}.get(key.split(".")[-2]):
            # llama.cpp turns neighbouring channels, and `transformers` a head's two halves.
            halves = values.reshape(count, 2, -1, values.shape[1])
            values = np.ascontiguousarray(halves.swapaxes(1, 2)).reshape(values.shape)
        writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
