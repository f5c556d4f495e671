"""The stored files, and what a model answers to their inputs. They can be run without Keras."""

import json
from pathlib import Path

import numpy as np

import kseq

FOLDERS = [Path(__file__).parent / name for name in ("v1", "v2")]
"""One for each format. The first has every task of its time; a later one has what changed."""

FOLDER, NEWEST = FOLDERS[0], FOLDERS[-1]
LITERT_FILES = sorted(path.name for path in FOLDER.glob("*.tflite"))
SPEECH_TASKS = ("speech_ctc", "speech_attention", "speech_enrolled", "whisper")
TASKS_THAT_READ_FILES = ("caption", "forecast", *SPEECH_TASKS)


def task_of(file_name):
    return file_name.partition(".")[0]


def record_of(task, folder=FOLDER):
    """The `inputs` of a task, which are texts, ids or file names, and each model's `outputs`."""
    return json.loads((folder / f"{task}.json").read_text(encoding="utf-8"))


def load_keras_file(task, folder=FOLDER, compile=True):
    import keras

    load = keras.saving.load_model if task == "keras" else kseq.load_model
    return load(folder / f"{task}.keras", compile=compile)


def as_inputs(task, stored):
    """Stored inputs, as `predict` takes them."""
    if task == "keras":
        return np.int32(stored)
    if task == "forecast":
        (name,) = stored
        return kseq.read_table(FOLDER / name)
    if task not in TASKS_THAT_READ_FILES:
        return stored
    return [next(path for folder in FOLDERS for path in folder.glob(name)) for name in stored]


def said(text):
    """A clip of `text` in espeak-ng's voice, made of the words "low", "middle" and "high"."""
    words = (kseq.read_audio(NEWEST / f"said-{word}.wav", 16000) for word in text.split())
    return np.concatenate([np.pad(word, (1920, 0)) for word in words]), 16000


def answers(task, model, stored):
    """A `text` and the `numbers` behind it for each input, or for each row of a forecast."""
    inputs = as_inputs(task, stored)
    if task == "forecast":
        table = model.predict(inputs)
        names = table["shop"].astype(str) + " " + table["date"].astype(str)
        found = zip(names, table.filter(regex=r"^(forecast|q\d+)$").to_numpy(), strict=True)
    elif task == "keras":
        found = ((str(row.argmax()), row) for row in model.predict(inputs))
    elif task == "embed":
        found = zip(inputs, model.embed(inputs), strict=True)
    elif task == "classify":
        found = ((one.label, one.probabilities) for one in model.classify(inputs))
    elif task == "multi_label":
        found = ((",".join(one.labels), one.probabilities) for one in model.classify(inputs))
    elif task == "regress":
        found = ((text, [x]) for text, x in zip(inputs, model.predict(inputs), strict=True))
    elif task == "tag":
        found = (
            (" ".join(word.label for word in words), [word.confidence for word in words])
            for words in model.tag(inputs)
        )
    elif task == "reply":
        found = ((best.text, [best.score, best.confidence]) for best, *_ in model.generate(inputs))
    elif task in SPEECH_TASKS:
        found = (
            (one.text, [segment.end for segment in one.segments])
            for one in model.transcribe(inputs)
        )
    else:
        found = ((best.text, [best.raw_score]) for best, *_ in model.generate(inputs))
    return [{"text": text, "numbers": np.float64(numbers).tolist()} for text, numbers in found]
