"""The base classes and shared options of the `kseq train` commands."""

import hashlib
import io
import itertools
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kseq.cli import loading, options, terminal
from kseq.cli.command import ReadsFiles, flag
from kseq.cli.file_options import Examples
from kseq.data.files import check_writable, remove_scratch, writing_to

if TYPE_CHECKING:
    from kseq.models.base import TaskModel

Sizes = Literal["tiny", "small", "base", "big"]
Tokenizers = Literal["auto", "subword", "word", "character"]

# Arguments of `fit` that a command may have as options.
_FIT_ARGS = {"minutes", "steps", "epochs", "steps_per_epoch", "monitor"}
_FIT_ARGS |= {"batch_tokens", "batch_seconds", "strict", "must_improve"}


def for_run(help: str, default: str | bool = False, **settings: Any) -> Any:
    """Returns an option that `--help` lists under "Run"."""
    return typer.Option(help=help, show_default=default, rich_help_panel="Run", **settings)


def defaults_to(default: str, help: str | None = None) -> Any:
    """Returns an option that only displays `default`, which the Python API applies itself."""
    return typer.Option(help=help, show_default=default)


_Metrics = Literal[
    "loss", "bleu", "chrf", "word_error_rate", "character_error_rate", "sequence_error_rate"
]
Monitor = Annotated[_Metrics | None, for_run("What validation ranks by.", "loss")]
VocabularySize = Annotated[int | None, typer.Option(help="The most tokens to learn.")]
MinRows = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="Store only text that so many rows hold. With 1 the model may show private text.",
        show_default="2",
    ),
]
Dropout = Annotated[float | None, typer.Option(min=0, max=0.9, help="Its rate.")]


@dataclass(frozen=True, kw_only=True)
class Train(ReadsFiles):
    """The options and steps that every `kseq train` command shares."""

    out: options.Out
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Validation data; by default a part is held out."),
    ] = None
    start_from: Annotated[
        Path | None,
        typer.Option("--from", help="A .keras file, or a checkpoint's hub name or folder."),
    ] = None
    minutes: Annotated[float | None, for_run("Train for at most this long.")] = None
    steps: Annotated[int | None, for_run("Train for this many batches.", min=1)] = None
    epochs: Annotated[
        int | None, for_run("Train for this many passes, or spans of --steps-per-epoch.", min=1)
    ] = None
    steps_per_epoch: Annotated[
        int | None, for_run("Batches between validations.", "a pass", min=1)
    ] = None
    learning_rate: Annotated[float | None, for_run("Its peak.", "by the model's width")] = None
    accumulate: Annotated[int | None, for_run("Batches in one update.", "1", min=1)] = None
    tensorboard: Annotated[Path | None, for_run("A folder for TensorBoard's logs.")] = None
    seed: Annotated[int, for_run("For all that is random.", True, min=0, max=2**31)] = 0
    strict: Annotated[
        bool, for_run("Refuse data that would be lost, rather than train without it.", True)
    ] = True
    must_improve: Annotated[
        bool | None,
        for_run("Keep the weights of --from unless the run validates better.", "with --valid"),
    ] = None

    def guards_start(self) -> bool:
        """Returns the default of `--must-improve`.

        Rows that the command holds out may be ones that the model has learnt, and would favour it.
        """
        return bool(self.valid)

    def new_model_options(self, *names: str) -> dict[str, Any]:
        """Checks the output paths and run options, and returns the options set for a new model.

        Call it first, so that a mistake is reported before any slow work.

        Args:
            *names: The options that describe a new model. `--from` excludes them.
        """
        check_writable(self.out, ".keras")
        if self.tensorboard:
            self.tensorboard.mkdir(parents=True, exist_ok=True)
            check_writable(self.tensorboard / "logs")
        for name, value in self.options_given("minutes", "learning_rate").items():
            if not value > 0:
                raise ValueError(f"{flag(name)} must be above 0, not {value}.")
        options_set = self.options_given(*names)
        for name in options_set if self.start_from else ():
            message = f"{flag(name)} describes a new model, but --from gives one. Drop either."
            raise ValueError(message)
        return options_set

    def start_run(self, model_class: type, *other_classes: type) -> Any:
        """Sets the seed, joins the other workers, and returns the model of `--from` or None.

        Call it before any model is built. The loaded model must be of one of the given classes.
        """
        import keras

        from kseq.training import use_all_devices

        keras.utils.set_random_seed(self.seed)
        use_all_devices()
        loading.import_modules(self.imports)
        if self.start_from is None:
            return None
        model = loading.load_or_import(self.start_from)
        if not isinstance(model, (model_class, *other_classes)):
            classes = f"{type(model).__name__}, not {model_class.__name__}"
            raise ValueError(f"{self.start_from} holds a model of the class {classes}.")
        return model

    def fit_examples(
        self,
        model: "TaskModel",
        data: Examples,
        valid: Examples,
        most_held_out: int = 2000,
        as_written: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        """Trains on `data`. If `valid` is empty, the examples of some inputs are held out.

        If the inputs are ids or paths, `as_written` has them as they are in the user's file. Those
        decide what is held out, so that another tokenizer or working folder does not change it.
        """
        training, validation = self.hold_out(model, data, valid, most_held_out, as_written)
        training = self.training_examples(model, training, validation)
        about = f"{len(training[0]):,} examples, validating on {len(validation[0]):,}"
        validation_data = validation if validation[0] else None
        self.fit(model, *training, validation_data=validation_data, about=about, **settings)

    def hold_out(
        self,
        model: "TaskModel",
        data: Examples,
        valid: Examples,
        most_held_out: int = 2000,
        as_written: Sequence[str] | None = None,
    ) -> tuple[Examples, Examples]:
        """Returns the training and the validation examples, whose inputs know their `lines`."""
        from kseq.data.batching.examples import InputSubset
        from kseq.data.batching.splits import held_out_sources

        pairs, held_out = list(zip(*data, strict=True)), list(zip(*valid, strict=True))
        lines: list[Sequence[int]] = [range(1, len(part) + 1) for part in (pairs, held_out)]
        if not held_out:
            classes = [
                model.target_classes(target, line) if model.known_classes() else ()
                for line, (_, target) in enumerate(pairs, 1)
            ]
            sources = as_written or [str(source) for source, _ in pairs]
            held = held_out_sources(sources, classes, most_held_out)
            pairs, held_out = (list(itertools.compress(pairs, mask)) for mask in (~held, held))
            lines = [list(itertools.compress(lines[0], mask)) for mask in (~held, held)]
        training, validation = (
            (InputSubset((x for x, _ in part), numbers), [y for _, y in part])
            for part, numbers in zip((pairs, held_out), lines, strict=True)
        )
        return training, validation

    def training_examples(
        self, model: "TaskModel", training: Examples, validation: Examples
    ) -> Examples:
        """Returns the examples that `model` trains on, once `validation` is held out."""
        return training

    def fit(self, model: Any, *data: Any, about: str | None = None, **settings: Any) -> None:
        """Trains, and saves the best model. Only a run that finishes replaces an older file.

        Args:
            model: The model to train.
            *data: The positional arguments of `model.fit`.
            about: A description of the data, for the message that opens the run.
            **settings: Further arguments of `model.fit`.
        """
        import keras

        from kseq.training import DivergedError, Interrupted, WorkerLostError
        from kseq.training.devices import replicas_of

        replicas, out = replicas_of(model), self.out
        checkpoint = self._checkpoint_path()
        say = terminal.say if replicas.is_chief else lambda text: None
        self._set_optimizer(model)
        if about:
            say(f"Training {model.count_params():,} parameters on {about}.")
        if replicas.count > 1:
            say(f"{replicas.count} devices in {replicas.workers} process(es) share each batch.")
        if self.tensorboard:
            settings["callbacks"] = [keras.callbacks.TensorBoard(self.tensorboard, update_freq=100)]
        settings["must_improve"] = self.guards_start()
        settings |= self.options_given(
            *(field.name for field in fields(self) if field.name in _FIT_ARGS)
        )
        try:
            with writing_to(self.tensorboard) if self.tensorboard else nullcontext():
                model.fit(*data, checkpoint=checkpoint, shuffle_seed=self.seed, **settings)
        except (Interrupted, DivergedError) as error:
            unfinished = _unused_path(out)
            model.save(unfinished)
            advice = " Run the command again to resume." * isinstance(error, Interrupted)
            note = f", and left {out} as it was" * (unfinished != out)
            say(f"Wrote the best model so far to {unfinished}{note}.{advice}")
            raise
        except WorkerLostError as error:
            terminal.say(f"kseq: {error}")
            os._exit(2)
        model.save(out)
        if replicas.is_chief:
            remove_scratch(out)
            checkpoint.unlink(missing_ok=True)  # A run of no steps writes none.
        say(f"Wrote {out}.")

    def _checkpoint_path(self) -> Path:
        """Returns the checkpoint's path. It has a hash of `--from`, so that runs never mix."""
        if self.start_from is None:
            return self.out.with_name(f"{self.out.name}.checkpoint")
        source = self.start_from
        with source.open("rb") if source.is_file() else io.BytesIO(bytes(source)) as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:8]
        return self.out.with_name(f"{self.out.name}.from-{digest}.checkpoint")

    def _set_optimizer(self, model: "TaskModel") -> None:
        """Compiles the model if needed, and applies `--accumulate` and `--learning-rate`."""
        from kseq.training.adapter import accumulation_steps

        if not model.compiled:
            model.compile(gradient_accumulation_steps=self.accumulate)
        elif self.accumulate not in (None, accumulation_steps(model)):  # Needs a new optimizer.
            unchanged: dict[str, Any] = {"objective": model.objective, "schedule": model.schedule}
            model.compile(gradient_accumulation_steps=self.accumulate, **unchanged)
        if self.learning_rate and model.schedule:
            model.schedule = replace(model.schedule, peak=self.learning_rate)
        elif self.learning_rate:
            model.optimizer.learning_rate = self.learning_rate


def _unused_path(out: Path) -> Path:
    """Returns `out` or, if that exists, a name beside it that no file has."""
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    fallbacks = (out.with_stem(f"{out.stem}.unfinished{suffix}") for suffix in suffixes)
    return next(path for path in itertools.chain([out], fallbacks) if not path.exists())


@dataclass(frozen=True, kw_only=True)
class TrainOnTokens(Train):
    """The base class of the training commands that learn a vocabulary."""

    vocabulary_size: VocabularySize = None
    min_rows: MinRows = None
    dropout: Dropout = None
    batch_tokens: Annotated[int | None, for_run("Tokens in a batch.", min=1)] = None

    def new_model_options(self, *names: str) -> dict[str, Any]:
        return super().new_model_options(*names, "vocabulary_size", "min_rows", "dropout")
