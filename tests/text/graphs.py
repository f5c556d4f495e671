"""Files with the signatures for text alone, and odd texts to give them."""

import random
import sys
import unicodedata
from pathlib import Path

import keras
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from kseq.export.convert import convert
from kseq.export.flatbuffer import Flatbuffer
from kseq.export.plan import ExportPlan
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.text.unicode import END

LIMIT = 96
NO_PLAN = ExportPlan("none", {}, {}, list, list, None)
SCRIPTS = [(0, 0x80), (0x80, 0x500), (0x900, 0x980), (0x1100, 0x1200), (0x2000, 0x2200)]
SCRIPTS += [(0x3000, 0x3400), (0xFB00, 0x10000), (0x1F300, 0x1F700), (0xE000, sys.maxunicode + 1)]
TRICKY = [*" \t\xa0\u200b\u200c\ufffd\0▁(Σ", "  ", "</s>", "<0x41>"]


def as_codec(tokenizer, limit=LIMIT, **options):
    size = tokenizer.vocabulary_size
    return Codec(
        source_vocabulary_size=size,
        target_vocabulary_size=size,
        source_tokenizer=tokenizer,
        special_ids=tokenizer.special_ids,
        max_source_length=limit,
        max_target_length=limit,
        **options,
    )


def as_vector(text):
    """The input of a tokenizer's graph, which runs on NumPy outside an export."""
    return np.array([*unicodedata.normalize("NFC", text).encode(), END], "int32")


class TextFile:
    """Converts the signatures of several plans at once, each under its plan's name."""

    def __init__(self, folder, **plans):
        signatures = {
            f"{name}_{kind}": signature
            for name, plan in plans.items()
            for kind, signature in plan.signatures.items()
        }
        graph = Flatbuffer(
            convert(keras.Sequential([keras.Input((1,)), keras.layers.Identity()]), signatures)
        )
        graph.refuse_foreign_operators()
        self.path = Path(folder, "text.tflite")
        self.path.write_bytes(graph.pack())
        interpreter = Interpreter(str(self.path), num_threads=1)
        self.runners = {name: interpreter.get_signature_runner(name) for name in signatures}

    def run(self, signature, values, length=None):
        runner = self.runners[signature]
        name = "tokens" if signature.endswith("detokenize") else "bytes"
        buffer = np.full(runner.get_input_details()[name]["shape"], -7, "int32")
        buffer[0, : len(values)] = list(values)
        length = np.array([len(values) if length is None else length], "int32")
        return {key: array[0] for key, array in runner(**{name: buffer}, length=length).items()}

    def tokenize(self, name, text):
        """The ids or rows, or None if there are too many."""
        found = self.run(f"{name}_tokenize", unicodedata.normalize("NFC", text).encode())
        assert found["status"] in (0, 4)
        steps = found["words" if "words" in found else "tokens"]
        return None if found["status"] else steps[: found["length"]].tolist()

    def detokenize(self, name, ids):
        found = self.run(f"{name}_detokenize", ids)
        assert found["status"] == 0
        return bytes(found["bytes"][: found["length"]].tolist())


def random_texts(count, words, seed=0):
    """Mixtures of `words`, of characters from many scripts, and of what tokenizers trip on."""
    choose = random.Random(seed)

    def part():
        script = choose.choice(SCRIPTS)
        characters = "".join(chr(choose.randrange(*script)) for _ in range(choose.randint(1, 3)))
        word = choose.choice(words)
        return choose.choice([characters, choose.choice(TRICKY), word, f" {word}", word.upper()])

    return ["".join(part() for _ in range(choose.randint(0, 10))) for _ in range(count)]
