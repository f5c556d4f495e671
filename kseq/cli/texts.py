"""The side of the commands for models that write text."""

import dataclasses
import json
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kseq.cli import terminal

if TYPE_CHECKING:
    from kseq.data import Hypothesis


def predict(model: Any, paths: Sequence[str], encoding: str | None, as_json: bool) -> None:
    from kseq.data import read_lines
    from kseq.data.results import outputs

    sources = []
    for path in paths:
        lines = read_lines(path, encoding)
        try:
            with warnings.catch_warnings(action="ignore"):  # `generate` gives them.
                model.codec.encode_sentences(lines)
        except ValueError as error:
            raise ValueError(f"{'Standard input' if path == '-' else path}: {error}") from error
        sources += lines
    with terminal.progress_bar("predicting") as progress:
        answers = model.generate(sources, progress=progress)
    for line in map(_json_line, answers) if as_json else outputs(answers):
        terminal.print_line(line)


def _json_line(hypotheses: list["Hypothesis"]) -> str:
    fields = ("text", "score", "raw_score", "truncated", "unspelt")
    results = [{name: getattr(one, name) for name in fields} for one in hypotheses]
    return json.dumps(results, ensure_ascii=False)


def evaluate(
    model: Any, files: Sequence[str], encoding: str | None, merge_references: bool, as_json: bool
) -> None:
    from kseq.data import read_pairs
    from kseq.evaluation import evaluate_text

    if len(files) > 2:
        raise ValueError("Give two parallel files, or one TSV of pairs.")
    references = files[1] if len(files) == 2 else None
    sources, targets = read_pairs(files[0], references, encoding, keep_empty=True)
    with terminal.progress_bar("predicting") as progress:
        scores = evaluate_text(model, sources, targets, merge_references, progress=progress)
    if as_json:
        print(json.dumps(dataclasses.asdict(scores)))
        return
    terminal.print_table(
        {
            "outputs": str(scores.outputs),
            "BLEU": f"{scores.bleu:.2f}  {scores.bleu_signature}",
            "chrF": f"{scores.chrf:.2f}",
            "word error rate": f"{scores.word_error_rate:.2f}",
            "character error rate": f"{scores.character_error_rate:.2f}",
            "sequence error rate": f"{scores.sequence_error_rate:.2f}",
        }
    )
