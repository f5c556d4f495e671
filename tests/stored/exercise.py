"""Calls of every signature of a stored file, on inputs of many lengths."""

import numpy as np

from tests.stored.files import answers, as_inputs, record_of

TEXTS = [
    *(text.encode() for text in ("", " \t", "five", "  two\u00a0three ", "Fünf ▁ 猫 🙂 (x)")),
    *(b"four one " * count for count in (1, 2, 3, 25)),
    b"one \xff\xc3",
]


def exercise(task, model):
    """Call each signature through `model.file.run`. Returns the texts that a user would see."""
    stored = record_of(task)["inputs"]
    texts = [one["text"] for one in answers(task, model, stored)]
    if task == "forecast":
        _stream(model, as_inputs(task, stored))
    elif task == "lm":
        texts += [best.word for best, *_ in model.suggest(stored)]
    elif task == "speech_ctc":
        texts += [one.phrase for one in model.match(as_inputs(task, stored), texts)]
    if "tokenize" in model.file.signatures:
        _tokenize(model.file)
    if "detokenize" in model.file.signatures:
        _detokenize(model.file)
    return texts


def recorded_calls(task, model):
    """The signature, the inputs and the outputs of each call that `exercise` makes."""
    calls, run = [], model.file.run

    def recording(signature, **inputs):
        outputs = run(signature, **inputs)
        calls.append((signature, _copied(inputs), _copied(outputs)))
        return outputs

    model.file.run = recording
    exercise(task, model)
    del model.file.run
    return calls


def same_arrays(first, second):
    return first.keys() == second.keys() and all(
        np.array_equal(first[name], second[name]) for name in first
    )


def _stream(model, table):
    schema, panel = model.schema, model.stream().update(table).panel
    state = np.zeros((1, schema.context, 2 * schema.width + 1), "float32")
    for origin in range(1, schema.context + 2):
        rows = panel.windows(np.array([0]), np.array([origin]), 1, schema.horizon)
        state = model.file.run("step", **rows, state=state)["next_state"]


def _tokenize(file):
    size = _width(file, "tokenize", "bytes")
    for text in TEXTS:
        file.run("tokenize", bytes=_padded(list(text), size), length=np.int32([len(text)]))
    file.run("tokenize", bytes=_padded([], size), length=np.int32([size + 1]))


def _detokenize(file):
    size, random = _width(file, "detokenize", "tokens"), np.random.default_rng(0)
    # Every stored vocabulary has the ids below 263, and none has a million.
    rows = [random.integers(0, 263, length) for length in (0, 1, 3, size // 2, size)]
    for ids in [*rows, [10**6]]:
        file.run("detokenize", tokens=_padded(ids, size), length=np.int32([len(ids)]))
    file.run("detokenize", tokens=_padded([], size), length=np.int32([size + 1]))


def _width(file, signature, name):
    return int(file.signatures[signature].get_input_details()[name]["shape"][1])


def _padded(values, size):
    row = np.zeros((1, size), "int32")
    row[0, : len(values)] = values[:size]
    return row


def _copied(arrays):
    return {name: array.copy() for name, array in arrays.items()}
