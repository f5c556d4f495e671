"""The converters of Llama and GPT-2 checkpoints."""

from kseq.tasks.language.pretrained import gpt2, llama

CONVERTERS = {"llama": llama.convert, "gpt2": gpt2.convert}
