"""Train, export and record the stored models: `python -m tests.stored.write TASK ...`.

Later releases must keep opening the files of a released format, so never write those again. A new
format gets a new folder.
"""

import argparse
import json

import keras

import kseq
from tests.stored.files import NEWEST, answers, as_inputs, load_keras_file
from tests.stored.recipes import RECIPES


def train(task):
    keras.utils.set_random_seed(0)
    path = NEWEST / f"{task}.keras"
    RECIPES[task].train().save(path)
    if task != "seq2seq":  # An optimizer's state trebles the size, so only one file keeps it.
        load_keras_file(task, NEWEST, compile=False).save(path)


def export(task):
    recipe, model = RECIPES[task], load_keras_file(task, NEWEST)
    outputs = {f"{task}.keras": answers(task, model, recipe.inputs)}
    kinds = {"int8": "int8", "float": "none"} if recipe.has_float_file else {"int8": "int8"}
    for kind, quantize in kinds.items():
        path, check = NEWEST / f"{task}.{kind}.tflite", as_inputs(task, recipe.inputs)
        kseq.export.to_tflite(model, path, quantize, check, **recipe.export_options)
        outputs[path.name] = answers(task, kseq.runtime.load(path), recipe.inputs)
        print(path.name, [one["text"] for one in outputs[path.name]], flush=True)
    record = json.dumps({"inputs": recipe.inputs, "outputs": outputs}, ensure_ascii=False, indent=1)
    (NEWEST / f"{task}.json").write_text(f"{record}\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", metavar="TASK", choices=RECIPES)
    parser.add_argument("--export-only", action="store_true", help="keep the .keras files")
    arguments = parser.parse_args()
    NEWEST.mkdir(exist_ok=True)
    for task in arguments.tasks:
        if not arguments.export_only:
            train(task)
        export(task)


if __name__ == "__main__":
    main()
