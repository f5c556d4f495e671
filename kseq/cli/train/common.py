"""What the training of every task takes and does."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import options, terminal

Out = Annotated[Path, typer.Option(help="The .keras file to write.")]
Minutes = Annotated[float | None, typer.Option(help="Train for at most this long.")]
Steps = Annotated[int | None, typer.Option(min=1, help="Train for this many batches.")]
StartFrom = Annotated[Path | None, typer.Option("--from", help="A .keras file to go on from.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="For all that is random.")]
Epochs = Annotated[int | None, typer.Option(min=1, help="Train for this many passes.")]
TokenizerKind = Annotated[
    Literal["auto", "subword", "word", "character"] | None, typer.Option(show_default="auto")
]
VocabularySize = Annotated[int | None, typer.Option(help="The most tokens to learn.")]
Dropout = Annotated[float | None, typer.Option(min=0, max=0.9, help="Its rate.")]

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


def open_to_train(path: Path, task: type, **settings: int | None) -> Any:
    model = options.open_keras(path, None, compile=True, **settings)
    if not isinstance(model, task):
        raise ValueError(
            f"{path} holds a model of the class {type(model).__name__}, not {task.__name__}."
        )
    return model


def fit_and_save(model: Any, out: Path, *data: Any, **settings: Any) -> None:
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    model.fit(*data, checkpoint=checkpoint, **settings)
    model.save(out)
    checkpoint.unlink()
    terminal.say(f"Wrote {out}.")


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def hold_out(pairs: list[Any], most: int, key: Callable[[Any], Any]) -> tuple[list[Any], list[Any]]:
    """Split by source, and alike for every seed, so that no run trains on what validates it."""
    sources = sorted({key(source) for source, _ in pairs})
    count = min(most, int(_HELD_OUT_SHARE * len(sources)))
    chosen = set(random.Random(0).sample(sources, count if count >= _FEWEST_HELD_OUT else 0))
    return (
        [pair for pair in pairs if key(pair[0]) not in chosen],
        [pair for pair in pairs if key(pair[0]) in chosen],
    )
