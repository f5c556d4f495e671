"""The `kseq` commands for a `Seq2Seq` or an `Ensemble`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kseq.cli import loading, options, printing, terminal
from kseq.cli.command import Command, Imports, flag, split_numbers
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.export import export_options as shared_export_options
from kseq.cli.commands.import_and_calibrate import Calibrate
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Monitor, Sizes, Tokenizers, TrainOnTokens, defaults_to
from kseq.cli.commands.train_examples import TrainOnExamples
from kseq.cli.commands.train_student import TrainsStudent
from kseq.cli.file_options import Examples, FileOptions

if TYPE_CHECKING:
    from kseq.tasks.seq2seq import runtime
    from kseq.tasks.seq2seq.data.codec import Codec
    from kseq.tasks.seq2seq.model import Seq2Seq
    from kseq.tasks.seq2seq.model.text_generator import TextGenerator

MOST_BYTES_IN_MEMORY = 16_000_000
_OBJECTIVES = {
    "likelihood": "Likelihood",
    "any-order": "AnyOrder",
    "global": "GlobalLikelihood",
    "risk": "MinimumRisk",
    "mixer": "Mixer",
    "beam": "BeamOptimization",
    "actor-critic": "ActorCritic",
    "raml": "Raml",
}


def read(files: Sequence[str], options: FileOptions) -> Examples:
    """Returns the sources and the targets in two parallel files, or in one table of pairs."""
    from kseq.data.pairs.reading import read_pairs

    if len(files) > 2:
        raise ValueError("Give two parallel files, or one TSV of pairs.")
    targets = files[1] if len(files) == 2 else None
    return read_pairs(files[0], targets, **vars(options), keep_empty=True)


def read_sources(path: str, options: FileOptions, column: str = "source") -> list[str]:
    """Returns the file's lines or, if it is a table with a header, the source in each row."""
    from kseq.data.pairs.header import pair_columns

    if not options.is_table(path):
        return options.lines(path)
    file = options.open_table(path)
    if not (file.requested_columns(options.columns, 1) or file.has_columns([column])):
        names = pair_columns(file, None)
        if file.lines and not names:
            return list(file.lines)
        column = names[0] if names else column
    return [row.cells[0] for row in options.input_rows(file, column)]


def predict(command: Predict, model: "TextGenerator | runtime.Seq2Seq") -> None:
    """Prints the output for each source."""
    from kseq.tasks.seq2seq.data.glossary import Glossary

    if not (model.codec.source_tokenizer and model.codec.target_tokenizer):
        raise ValueError(f"{command.model} has no tokenizer: it works on ids. Use it from Python.")
    glossary = Glossary() if command.keep_placeholders else None
    if command.glossary is not None:
        glossary = Glossary.read(command.glossary, encoding=command.encoding)
    starts = {"prefixes": command.prefix, "typed": command.typed}
    starts = {name: text for name, text in starts.items() if text is not None}

    def generate(sources: list[str], progress: Any) -> Any:
        texts: dict[str, Any] = {name: [text] * len(sources) for name, text in starts.items()}
        return model.generate(
            sources, glossary=glossary, task=command.task, progress=progress, **texts
        )

    options = command.file_options(model)
    files = [(path, read_sources(path, options)) for path in command.paths]
    if not command.task:
        _hint_at_tasks(model.codec, (x for _, lines in files for x in lines), "give --task one of")
    printing.print_hypotheses(files, generate, command.json)


def _hint_at_tasks(codec: "Codec", sources: Iterable[str], remedy: str) -> None:
    """Lists a model's translation tasks, if neither it nor any of the sources names a task."""
    tasks = codec.translation_prefixes
    if tasks and not codec.task_prefix and not any(":" in x or ">>" in x for x in sources):
        terminal.say(f"No task is named. To translate, {remedy}: {', '.join(map(repr, tasks))}.")


def export_options(command: Export, model: "TextGenerator") -> dict[str, Any]:
    """Applies the command's settings to `model`, and returns the options of `to_tflite`."""
    from kseq.tasks.seq2seq.data.glossary import Glossary

    options = shared_export_options(command, model)
    if command.glossary is not None:
        options["glossary"] = Glossary.read(command.glossary, encoding=command.encoding)
    return options


def read_check_inputs(command: Export, model: "TextGenerator", path: str) -> list[str]:
    """Returns the sources on which an export is checked."""
    return read_sources(path, command.file_options(model, command.split))


def calibrate(command: Calibrate, model: "Seq2Seq") -> object:
    """Calibrates the model on the command's files, and returns its calibrator."""
    sources, targets = read(command.files, command.file_options(model, command.split))
    return model.calibrate(sources, targets, command.method)


def evaluate(command: Evaluate, model: Any) -> None:
    """Writes the report, if one is asked for, and prints the scores.

    If either leaves out pairs, `IncompleteError` is raised only after both are shown.
    """
    from kseq.data.incomplete import IncompleteError
    from kseq.tasks.seq2seq.evaluation.scores import evaluate_text

    pairs = read(command.files, command.file_options(model, command.split))
    widths = split_numbers(command.widths, "--widths", int) if command.widths else None
    score = partial(evaluate_text, model, *pairs, merge_references=command.merge_references)
    show = partial(printing.print_text_scores, as_json=command.json)
    stages, faults = [partial(printing.show_scores, score, show)], []
    if command.report:
        stages.insert(0, partial(_diagnose, model, pairs, command.report, widths))
    for stage in stages:
        try:
            stage()
        except IncompleteError as error:
            faults.append(str(error))
    if faults:
        raise IncompleteError(" ".join(faults))


def _diagnose(
    model: "TextGenerator", pairs: Examples, path: Path, widths: Sequence[int] | None
) -> None:
    """Diagnoses the model on `pairs`, writes the HTML report to `path`, and prints the advice."""
    from kseq.tasks.seq2seq.evaluation import diagnosis

    def write(result: diagnosis.Diagnosis) -> None:
        result.write_report(path)
        terminal.say(f"Wrote {path}. {result.advice}")

    score = partial(diagnosis.diagnose, model, *pairs, widths or diagnosis.WIDTHS)
    printing.show_scores(score, write, "diagnosing")


def _objective_option(help: str, default: str) -> Any:
    """Returns an option that `--help` lists under "Objective"."""
    return typer.Option(help=help, show_default=default, rich_help_panel="Objective")


@dataclass(frozen=True, kw_only=True)
class TrainOnPairs(TrainOnTokens, TrainOnExamples):
    size: Annotated[Sizes | None, defaults_to("tiny")] = None
    tokenizer: Annotated[Tokenizers | None, defaults_to("auto")] = None
    max_source_length: options.MaxSourceLength = None
    max_target_length: Annotated[int | None, typer.Option(help="The most in a target.")] = None

    def fit_pairs(self, model: Any, data: tuple[Any, Any], valid: Examples) -> None:
        """Trains on sources and targets in memory or, if the targets are None, on `PairFiles`."""
        from kseq.data.batching.examples import number_examples
        from kseq.data.batching.feeds import skip_counter_for

        def encoded(sides: Any, purpose: str, quiet: bool = False) -> tuple[Examples, list[str]]:
            """Returns the ids of the usable pairs, and the text of their sources."""
            skipped = skip_counter_for(purpose, self.strict, quiet)
            rows = model.codec.encode_rows(number_examples(zip(*sides, strict=True)), skipped)
            usable = [(row.x, *pair) for row, pair in skipped.count_usable(rows)]
            texts, sources, targets = map(list, zip(*usable, strict=True))
            return (sources, targets), texts

        held_out = encoded(valid, "validation")[0] if valid[0] else valid
        if data[1] is not None:
            # Encoded before the split, so that skipped pairs are named by their lines.
            pairs, texts = encoded(data, "training")
            self.fit_examples(model, pairs, held_out, as_written=texts)
            return
        files = data[0]
        if not valid[0]:
            files, sample = files.hold_out()
            held_out = encoded(sample, "validation", quiet=True)[0] if sample[0] else valid
        about = f"pairs that stay on the disk, validating on {len(held_out[0]):,}"
        self.fit(model, files, validation_data=held_out if held_out[0] else None, about=about)


@dataclass(frozen=True, kw_only=True)
class TrainSeq2Seq(TrainOnPairs, TrainsStudent):
    """Learn to map each source to its target."""

    source_file: Annotated[str, typer.Argument(help="A source on each line, or a TSV of pairs.")]
    target_file: Annotated[str | None, typer.Argument(help="A target on each line.")] = None
    architecture: Annotated[
        Literal["transformer", "deep-shallow", "lstm", "gru", "rnn", "gnmt", "convs2s"] | None,
        defaults_to("transformer; with --teacher, deep-shallow"),
    ] = None
    attention: Annotated[
        Literal["luong", "bahdanau", "none"] | None, defaults_to("luong", "For lstm, gru and rnn.")
    ] = None
    dilated: Annotated[
        bool, typer.Option("--dilated", help="For convs2s: ByteNet's convolutions.")
    ] = False
    experts: Annotated[
        int | None, typer.Option(min=1, help="For transformer: a mixture of so many.")
    ] = None
    objective: Annotated[
        Literal[
            "likelihood", "any-order", "global", "risk", "mixer", "beam", "actor-critic", "raml"
        ]
        | None,
        _objective_option("All but the first two go on --from a trained model.", "likelihood"),
    ] = None
    reward: Annotated[
        Literal["bleu", "chrf", "edit"] | None, _objective_option("Of a whole output.", "bleu")
    ] = None
    label_smoothing: Annotated[float | None, _objective_option("Of the token loss.", "0.1")] = None
    mmce_weight: Annotated[float | None, _objective_option("Of a calibration loss.", "0")] = None
    monitor: Monitor = None

    def run(self) -> None:
        design = self.new_model_options(
            "architecture", "size", "attention", "dilated", "experts", "tokenizer"
        )
        if self.objective == "any-order":
            design["tokenizer"] = (self.tokenizer or "auto", "word")
        if self.attention == "none":
            design["attention"] = None
        settings = self._objective_settings()
        names = [name for name in (self.source_file, self.target_file) if name]
        data, valid = self._training_data(names), self.read_valid(read, *names)

        from kseq import objectives
        from kseq.tasks.seq2seq.model import Seq2Seq

        limits = self.options_given("max_source_length", "max_target_length")
        model = self.start_run(Seq2Seq)
        if self.teacher:
            teacher = self.load_teacher(Seq2Seq.task)
            data, valid = self._taught(teacher, data, valid)
            model = model or _new_student(teacher, data, design, limits)
        if model:
            loading.apply_settings(model, **limits)
        else:
            model = Seq2Seq.for_data(*data, **design | limits)
        if self.objective or settings:
            objective = getattr(objectives, _OBJECTIVES[self.objective or "likelihood"])
            model.compile(objective=objective(**settings))
        if self.teacher:
            about = f"{len(data[0]):,} pairs, validating on {len(valid[0]):,}"
            self.fit(model, *data, validation_data=valid if valid[0] else None, about=about)
        else:
            self.fit_pairs(model, data, valid)

    def guards_start(self) -> bool:
        # An objective on whole outputs goes over the pairs of an earlier run, with the same split.
        return super().guards_start() or self.objective not in (None, "likelihood", "any-order")

    def read_inputs(self, path: str, options: FileOptions) -> list[Any]:
        return read_sources(path, options)

    def _taught(self, teacher: Any, data: Examples, valid: Examples) -> tuple[Examples, Examples]:
        """Returns the pairs that the teacher gives its student, and true pairs to validate on."""
        from kseq.data.batching.examples import InputSubset, number_examples
        from kseq.data.batching.feeds import skip_counter_for

        rows = list(number_examples(zip(*data, strict=True)))
        if not valid[0]:
            # These are the pairs that the teacher's own run held out of the same files, so a
            # student that starts with its weights has not seen them either.
            usable = teacher.codec.encode_rows(rows, skip_counter_for("training", quiet=True))
            sources = [row.x for row, _ in usable]
            held = set(self.hold_out(teacher, (sources, sources), valid)[1][0])
            parts = ([row for row in rows if (row.x in held) == side] for side in (False, True))
            data, valid = (
                (
                    InputSubset((row.x for row in part), [row.line for row in part]),
                    [row.y for row in part],
                )
                for part in parts
            )
        _hint_at_tasks(teacher.codec, data[0], "import the teacher with a --source-prefix of")
        unlabelled = self.announce_teaching(data[0], valid[0])
        with terminal.progress_bar("teaching") as progress:
            return teacher.teach(*data, unlabelled, strict=self.strict, progress=progress), valid

    def _training_data(self, names: list[str]) -> tuple[Any, Any]:
        """Returns `x` and `y` for `fit`. Large files stay on the disk, as `PairFiles`."""
        from kseq.data.pairs.files import PairFiles

        paths, reading = list(map(Path, names)), self.split_file_options(self.split)
        may_stay = all(map(Path.is_file, paths)) and not self.teacher
        if may_stay and sum(path.stat().st_size for path in paths) > MOST_BYTES_IN_MEMORY:
            return PairFiles(*names, **vars(reading)), None
        return read(names, reading)

    def _objective_settings(self) -> dict[str, Any]:
        """Returns the objective's arguments. Raises `ValueError` if a flag does not suit it."""
        settings = self.options_given("reward", "label_smoothing", "mmce_weight")
        if self.objective in (None, "likelihood"):
            if "reward" in settings:
                raise ValueError("--reward is for an --objective other than likelihood.")
        elif self.objective == "any-order":
            for name in settings:
                raise ValueError(f"{flag(name)} is not for --objective any-order.")
        elif "mmce_weight" in settings:
            raise ValueError("--mmce-weight is for --objective likelihood.")
        elif not self.start_from:
            raise ValueError(
                f"--objective {self.objective} refines a trained model. Give one with --from."
            )
        return settings


def _new_student(
    teacher: Any, data: Examples, design: dict[str, Any], limits: dict[str, Any]
) -> "Seq2Seq":
    """Returns a student that starts as its teacher, unless that cannot be or a design is given."""
    from kseq.search import Greedy
    from kseq.tasks.seq2seq.model import Seq2Seq, student

    if student.is_transformer(teacher) and design.keys() <= {"dropout"}:
        terminal.say("The student starts with the teacher's vocabulary and weights.")
        return Seq2Seq.from_teacher(teacher, **design)
    defaults: dict[str, Any] = {"architecture": "deep-shallow", "search": Greedy()}
    return Seq2Seq.for_data(*data, **defaults | design | limits)


@dataclass(frozen=True, kw_only=True)
class MakeEnsemble(Command):
    """Join seq2seq models into one that averages their probabilities."""

    models: Annotated[list[Path], typer.Argument(help=".keras files of one vocabulary.")]
    out: options.Out
    imports: Imports = None

    def run(self) -> None:
        from kseq.data.files import check_writable

        check_writable(self.out, ".keras")
        loading.check_not_input(self.out, *self.models)
        members = [loading.load_keras_model(path, self.imports) for path in self.models]
        from kseq.tasks.seq2seq.model import Ensemble

        Ensemble(members).save(self.out)
        terminal.say(f"Wrote {self.out}, with {len(members)} members.")


TRAIN = {"seq2seq": TrainSeq2Seq}
