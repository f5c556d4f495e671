"""Count the prompts for which a float file writes the greedy text that `transformers` writes.

Each of the first conversations gives one prompt, in turns as a chat's message and as plain text.
"""

import argparse
from pathlib import Path

import torch
import transformers

import kseq
from kseq.text.protocol import output_of


def main(checkpoint: str, file: Path, conversations: Path, count: int, tokens: int) -> None:
    ours, same = kseq.runtime.load(file, weight_cache=False), 0
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    peer = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    for number, (first, *_) in enumerate(kseq.read_messages(conversations)[:count]):
        is_chat = number % 2 and tokenizer.chat_template
        inputs = tokenizer(first["content"], return_tensors="pt")
        if is_chat:
            options = {"add_generation_prompt": True, "return_tensors": "pt"}
            inputs = tokenizer.apply_chat_template([first], **options)
        text = ""
        for table in ours.passes(first["content"], answer="chat" if is_chat else None):
            text += output_of(table)
            if (written := int(table["size"] - table["prompt_size"])) >= tokens:
                break
        limit = written + int(table["done"])  # If ours has ended, theirs must end there too.
        theirs = peer.generate(**inputs, max_new_tokens=limit, do_sample=False)[0]
        expected = tokenizer.decode(theirs[inputs["input_ids"].shape[1] :], True).strip()
        same += text == expected
        if text != expected:
            print(f"{first['content']!r}\n  kseq: {text!r}\n  transformers: {expected!r}")
    print(f"{same} of {count} are the same")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("file", type=Path)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--tokens", type=int, default=48)
    main(**vars(parser.parse_args()))
