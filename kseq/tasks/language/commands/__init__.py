"""The `kseq` commands of a language model."""

import json
from typing import Any

from kseq.cli import terminal
from kseq.cli.command import refuse_options
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.import_and_calibrate import Calibrate
from kseq.tasks.language.commands.predict import predict as predict
from kseq.tasks.language.commands.reading import read
from kseq.tasks.language.commands.train import TrainLanguageModel

TRAIN = {"lm": TrainLanguageModel}


def evaluate(command: Evaluate, model: Any) -> None:
    """Prints the perplexity of the text, or of the answers in conversations."""
    command.refuse_search("perplexity")
    refuse_options(model, replies=command.replies)
    items, per = read(command.files, command.encoding), command.per or "word"
    with terminal.progress_bar("reading") as progress:
        perplexity = model.perplexity(items, per=per, progress=progress)
    if command.json:
        print(json.dumps({"perplexity": perplexity}))
    else:
        unit = "line" if isinstance(items[0], str) else "answer"
        terminal.print_table({f"perplexity, for each {per} and {unit} end": f"{perplexity:.2f}"})


def read_check_inputs(command: Export, model: Any, path: str) -> list[Any]:
    """Returns the lines or conversations on which an export is checked."""
    return read([path], command.encoding)


def calibrate(command: Calibrate, model: Any) -> object:
    """Calibrates the model on the command's files, and returns its calibrator."""
    return model.calibrate(read(command.files, command.encoding))
