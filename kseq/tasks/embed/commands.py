"""The `kseq` commands of an `Embedder`."""

from typing import TYPE_CHECKING, Any

from kseq.cli import printing
from kseq.cli.commands.export import Export
from kseq.cli.commands.predict import Predict
from kseq.tasks.seq2seq.commands import read_sources

if TYPE_CHECKING:
    from kseq.tasks.embed.data.predictor import EmbedPredictor


def read_check_inputs(command: Export, model: "EmbedPredictor", path: str) -> list[str]:
    """Returns the texts on which an export is checked."""
    return read_sources(path, command.file_options(model, command.split), "text")


def predict(command: Predict, model: "EmbedPredictor") -> None:
    """Prints each text's vector, with spaces between its numbers or as a JSON list."""

    def as_line(_: str, vector: Any) -> str:
        numbers = [f"{number:.6f}" for number in vector]
        return f"[{', '.join(numbers)}]" if command.json else " ".join(numbers)

    options = command.file_options(model)
    files = [(path, read_sources(path, options, "text")) for path in command.paths]
    printing.print_predictions(files, model.predict, as_line)
