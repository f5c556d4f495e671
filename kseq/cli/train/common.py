"""What the training of every task takes and does."""

import os
import random
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import options, terminal

Out = Annotated[Path, typer.Option(help="The .keras file to write.")]
Minutes = Annotated[float | None, typer.Option(help="Train for at most this long.")]
Steps = Annotated[int | None, typer.Option(min=1, help="Train for this many batches.")]
StartFrom = Annotated[Path | None, typer.Option("--from", help="A .keras file to go on from.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="For all that is random.")]
Epochs = Annotated[
    int | None,
    typer.Option(
        min=1, help="Train for this many passes or, if given, spans of --steps-per-epoch."
    ),
]
TokenizerKind = Annotated[
    Literal["auto", "subword", "word", "character"] | None, typer.Option(show_default="auto")
]
VocabularySize = Annotated[int | None, typer.Option(help="The most tokens to learn.")]
Dropout = Annotated[float | None, typer.Option(min=0, max=0.9, help="Its rate.")]
BatchTokens = Annotated[int | None, typer.Option(min=1, help="Tokens in a batch.")]
Valid = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE...", help="Such files; by default a part is held out."),
]

LearningRate = Annotated[
    float | None,
    typer.Option(help="Its peak.", show_default="by the model's width", rich_help_panel="Run"),
]
Accumulate = Annotated[
    int | None,
    typer.Option(min=1, help="Batches in one update.", show_default="1", rich_help_panel="Run"),
]
StepsPerEpoch = Annotated[
    int | None,
    typer.Option(
        min=1, help="Batches between validations.", show_default="a pass", rich_help_panel="Run"
    ),
]
Monitor = Annotated[
    Literal[
        "loss", "bleu", "chrf", "word_error_rate", "character_error_rate", "sequence_error_rate"
    ]
    | None,
    typer.Option(help="What validation ranks by.", show_default="loss", rich_help_panel="Run"),
]
TensorBoard = Annotated[
    Path | None, typer.Option(help="A folder for TensorBoard's logs.", rich_help_panel="Run")
]

_HELD_OUT_SHARE = 0.05
_FEWEST_HELD_OUT = 10  # Fewer pairs would choose a checkpoint by chance.


def found(help: str) -> Any:
    return typer.Option(help=help, show_default="found")


def check_run(
    out: Path, minutes: float | None, start_from: Path | None, design: dict[str, Any]
) -> None:
    from kseq.data.files import check_writable

    check_writable(out, ".keras")
    if minutes is not None and not minutes > 0:
        raise ValueError(f"--minutes must be above 0, not {minutes}.")
    if start_from and design:
        flag = next(iter(design)).replace("_", "-")
        raise ValueError(f"--{flag} describes a new model, but --from gives one. Drop either.")


def start_engine(seed: int, imports: Any) -> None:
    """Join the other workers, if there are any. Only then may a model be made."""
    import keras

    from kseq.training import use_all_devices

    keras.utils.set_random_seed(seed)
    use_all_devices()
    options.import_modules(imports)


def open_to_train(path: Path, task: type, *others: type, **settings: int | None) -> Any:
    model = options.open_keras(path, None, compile=True, **settings)
    if not isinstance(model, (task, *others)):
        raise ValueError(
            f"{path} holds a model of the class {type(model).__name__}, not {task.__name__}."
        )
    return model


def fit_and_save(
    model: Any,
    out: Path,
    *data: Any,
    announcement: str | None = None,
    learning_rate: float | None = None,
    accumulate: int | None = None,
    tensorboard: Path | None = None,
    **settings: Any,
) -> None:
    import keras

    from kseq.data.files import remove_scratch
    from kseq.training import DivergedError, Interrupted, WorkerLostError
    from kseq.training.replicas import replicas_of

    replicas, checkpoint = replicas_of(model), out.with_name(f"{out.name}.checkpoint")
    say = terminal.say if replicas.is_chief else lambda text: None
    _set_optimizer(model, learning_rate, accumulate)
    if announcement:
        say(announcement)
    if replicas.count > 1:
        say(f"{replicas.count} devices in {replicas.workers} process(es) share each batch.")
    callbacks = [keras.callbacks.TensorBoard(tensorboard, update_freq=100)] if tensorboard else []
    try:
        model.fit(*data, checkpoint=checkpoint, callbacks=callbacks, **settings)
    except (Interrupted, DivergedError) as stop:
        model.save(out)
        advice = " Run the command again to resume." * isinstance(stop, Interrupted)
        say(f"Wrote the best model so far to {out}.{advice}")
        raise
    except WorkerLostError as error:
        terminal.say(f"kseq: {error}")
        os._exit(2)
    model.save(out)
    if replicas.is_chief:
        remove_scratch(out)
        checkpoint.unlink()
    say(f"Wrote {out}.")


def _set_optimizer(model: Any, learning_rate: float | None, accumulate: int | None) -> None:
    from kseq.training.adapter import accumulation_steps

    if not model.compiled:
        model.compile(gradient_accumulation_steps=accumulate)
    elif accumulate not in (None, accumulation_steps(model)):  # That takes a new optimizer.
        kept = {"objective": model.objective, "schedule": model.schedule}
        model.compile(gradient_accumulation_steps=accumulate, **kept)
    if learning_rate is not None and not learning_rate > 0:
        raise ValueError(f"--learning-rate must be above 0, not {learning_rate}.")
    if learning_rate and model.schedule:
        model.schedule = replace(model.schedule, peak=learning_rate)
    elif learning_rate:
        model.optimizer.learning_rate = learning_rate


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def held_out_count(total: int, most: int) -> int:
    count = min(most, int(_HELD_OUT_SHARE * total))
    return count if count >= _FEWEST_HELD_OUT else 0


def hold_out(pairs: list[Any], most: int, key: Callable[[Any], Any]) -> tuple[list[Any], list[Any]]:
    """Split by source, and alike for every seed, so that no run trains on what validates it."""
    sources = sorted({key(source) for source, _ in pairs})
    chosen = set(random.Random(0).sample(sources, held_out_count(len(sources), most)))
    return (
        [pair for pair in pairs if key(pair[0]) not in chosen],
        [pair for pair in pairs if key(pair[0]) in chosen],
    )
