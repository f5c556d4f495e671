"""A stored `TransformerLanguageModel`. `python -m tests.stored.chat` writes it anew.

It translates the user's number words into German, and says its last answer again on "again".
"""

import json
import random
import tempfile
from pathlib import Path

import kseq
from kseq.testing.number_words import NUMBER_WORDS as GERMAN
from tests.stored.files import NEWEST

FOLDER = NEWEST / "transformer"
KERAS, FLOAT, INT8 = (FOLDER / f"chat.{end}" for end in ("keras", "float.tflite", "int8.tflite"))
MESSAGES = ["two five", "again", "one", "four three", "again"]
ANSWERS = ["zwei fünf", "zwei fünf", "eins", "vier drei", "vier drei"]
PROMPTS = ["one", "two three", ""]


def conversations(count, seed=0):
    chance, made = random.Random(seed), []
    for _ in range(count):
        messages = []
        for turn in range(chance.randint(1, 8)):
            words = chance.sample([*GERMAN], chance.randint(1, 2))
            said = [" ".join(words), " ".join(map(GERMAN.get, words))]
            if turn and chance.random() < 0.3:
                said = ["again", messages[-1]["content"]]
            messages += [{"role": "user", "content": said[0]}]
            messages += [{"role": "assistant", "content": said[1]}]
        made.append(messages)
    return made


def answers(model):
    """What a model says in a conversation, and its scores of some continuations."""
    chat = model.conversation()
    scores = [best.raw_score for (best,) in model.generate(PROMPTS)]
    return {"chat": [*map(chat.send, MESSAGES)], "scores": scores}


def main():
    import keras

    from tests.pretrained.language_models import write_llama

    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        model = kseq.import_model(write_llama(Path(folder)))
    model.compile(kseq.training.schedule.default_optimizer(), schedule=kseq.training.Schedule(0.02))
    model.fit(conversations(3000), steps=1200, batch_size=12, bfloat16=False, verbose=0)
    model.enable_lora(2)
    model.compile()
    model.fit(conversations(200), steps=20, bfloat16=False, verbose=0)
    FOLDER.mkdir(exist_ok=True)
    model.save(KERAS)
    record = {KERAS.name: answers(model)}
    for path, quantize in ((FLOAT, "none"), (INT8, "int8")):
        kseq.export.to_tflite(model, path, quantize, conversations(4, seed=1))
        record[path.name] = answers(kseq.runtime.load(path))
    text = json.dumps(record, ensure_ascii=False, indent=1)
    (FOLDER / "answers.json").write_text(f"{text}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
