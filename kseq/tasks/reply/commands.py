"""The `kseq` commands of a `Replier`."""

import dataclasses
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kseq.cli import loading, options, printing, terminal
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import defaults_to
from kseq.cli.file_options import Examples, FileOptions
from kseq.tasks.seq2seq.commands import TrainOnPairs, read_sources

if TYPE_CHECKING:
    from kseq.data.results import Reply
    from kseq.tasks.reply.data.predictor import ReplyPredictor
    from kseq.tasks.reply.evaluation import ReplyScores

_Architectures = Literal["transformer", "lstm", "gru", "rnn"]


def read(paths: Sequence[str], options: FileOptions) -> Examples:
    """Returns the contexts and the responses of all the files."""
    from kseq.tasks.reply.data.replies import read_conversations

    return options.read_examples(read_conversations, paths)


def read_check_inputs(command: Export, model: "ReplyPredictor", path: str) -> list[str]:
    """Returns the contexts on which an export is checked."""
    return read_sources(path, command.file_options(model, command.split), "context")


def predict(command: Predict, model: "ReplyPredictor") -> None:
    """Prints the best reply to each context or, as JSON, all that are offered."""

    def as_line(_: str, replies: list["Reply"]) -> str:
        if command.json:
            return json.dumps(list(map(vars, replies)), ensure_ascii=False)
        return replies[0].text if replies else ""

    options = command.file_options(model)
    files = [(path, read_sources(path, options, "context")) for path in command.paths]
    printing.print_predictions(
        files, partial(model.generate, **command.options_given("num_results")), as_line
    )


def evaluate(command: Evaluate, model: "ReplyPredictor") -> None:
    """Prints how often the true response is among the offered replies."""
    from kseq.tasks.reply.evaluation import evaluate_replies

    data = read(command.files, command.file_options(model, command.split))
    default_count = model.file.manifest["num_results"] if hasattr(model, "file") else 5
    count = command.num_results or default_count
    score = partial(evaluate_replies, model, *data, num_results=count)
    printing.show_scores(score, partial(_print_scores, count, command.json))


def _print_scores(count: int, as_json: bool, scores: "ReplyScores") -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(scores)).replace("NaN", "null"))
        return
    rows = {"pairs": f"{scores.pairs}, of which {scores.listed} have a listed response"}
    rows[f"recall at {count} of all pairs"] = f"{scores.overall_recall:.2f}"
    parts = {"all": "", "short": ", under 5 words", "long": ", 5 words or more"}
    for name, part in parts.items():
        label = f"recall at {count} of the listed{part}"
        recall, baseline = getattr(scores.recall, name), getattr(scores.baseline, name)
        if not math.isnan(recall):
            rows[label] = f"{recall:.2f}  (the list's first: {baseline:.2f})"
    terminal.print_table(rows)


@dataclass(frozen=True, kw_only=True)
class TrainReplier(TrainOnPairs):
    """Learn to choose replies from a list."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with context and response.")]
    replies: options.Replies = None
    max_replies: Annotated[
        int | None, typer.Option(min=1, help="The most frequent to list.", show_default="10000")
    ] = None
    architecture: Annotated[_Architectures | None, defaults_to("transformer")] = None

    def run(self) -> None:
        # The options of the list also apply to a pretrained encoder, which has no list yet.
        listing = self.options_given("max_replies", "min_rows")
        unlisted = dataclasses.replace(self, min_rows=None)
        design = unlisted.new_model_options("architecture", "size", "tokenizer")
        if self.replies and self.max_replies:
            raise ValueError("--max-replies limits a list that is learnt, but --replies gives one.")
        data = read([self.table], self.split_file_options(self.split))
        valid = self.read_valid(read, self.table)
        settings = self.options_given("max_source_length", "max_target_length")

        from kseq.tasks.reply.data import replies, reply_list

        if (listed := self.read_optional_lines(self.replies)) is not None:
            settings["replies"] = replies.checked_replies(listed)  # Before Keras is imported.

        from kseq.models.base import TaskModel
        from kseq.tasks.reply.model import Replier

        counts, model = reply_list.count_responses(data[1]), self.start_run(TaskModel)
        if model is None:
            model = Replier.for_data(*data, **design | listing | settings)
        elif not isinstance(model, Replier):
            model = Replier.from_encoder(model, *data, **listing | settings)
        else:
            self.new_model_options("max_replies")
            loading.apply_settings(model, **settings)
            if not self.replies:
                reply_list.refuse_stale_replies(model.replies, counts)
        share = sum(counts[text] for text in model.replies) / max(1, counts.total())
        terminal.say(f"The list has {len(model.replies):,} replies, for {share:.0%} of the rows.")
        self.fit_pairs(model, data, valid)


TRAIN = {"reply": TrainReplier}
