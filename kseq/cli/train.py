"""`kseq train`, with a command for each task."""

import random
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kseq.cli import options, terminal

if TYPE_CHECKING:
    from kseq.data.codec import Pair

app = typer.Typer(help="Train a model for a task.")

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 2000
_FEWEST_HELD_OUT = 10  # Fewer pairs would choose a checkpoint by chance.


@app.command()
def seq2seq(
    source_file: Annotated[str, typer.Argument(help="A source on each line, or a TSV of pairs.")],
    target_file: Annotated[str | None, typer.Argument(help="A target on each line.")] = None,
    *,
    out: Annotated[Path, typer.Option(help="The .keras file to write.")],
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Validation pairs; by default some are held out."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Train for this long.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Train for this many batches.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Train for this many passes.")] = None,
    start_from: Annotated[
        Path | None, typer.Option("--from", help="A .keras file to go on from.")
    ] = None,
    architecture: Annotated[
        Literal["transformer", "lstm", "gru"] | None, typer.Option(show_default="transformer")
    ] = None,
    size: Annotated[
        Literal["tiny", "small", "base", "big"] | None, typer.Option(show_default="tiny")
    ] = None,
    attention: Annotated[
        Literal["luong", "bahdanau", "none"] | None,
        typer.Option(help="For lstm and gru.", show_default="luong"),
    ] = None,
    tokenizer: Annotated[
        Literal["auto", "subword", "word", "character"] | None, typer.Option(show_default="auto")
    ] = None,
    vocabulary_size: Annotated[int | None, typer.Option(help="The most tokens to learn.")] = None,
    dropout: Annotated[float | None, typer.Option(min=0, max=0.9, help="Its rate.")] = None,
    max_source_length: options.MaxSourceLength = None,
    max_target_length: Annotated[int | None, typer.Option(help="The most in a target.")] = None,
    batch_tokens: Annotated[int | None, typer.Option(min=1, help="Tokens in a batch.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="For all that is random.")] = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to map each source to its target. Run it again after a kill, and it resumes."""
    from kseq.data import read_pairs
    from kseq.data.files import check_writable

    check_writable(out, ".keras")
    if minutes is not None and not minutes > 0:
        raise ValueError(f"--minutes must be above 0, not {minutes}.")
    if valid and len(valid) > 2:
        raise ValueError("--valid takes two parallel files, or one TSV of pairs.")
    design = _given(
        architecture=architecture,
        size=size,
        attention=attention,
        tokenizer=tokenizer,
        vocabulary_size=vocabulary_size,
        dropout=dropout,
    )
    limits = _given(max_source_length=max_source_length, max_target_length=max_target_length)
    if start_from and design:
        flag = next(iter(design)).replace("_", "-")
        raise ValueError(f"--{flag} describes a new model, but --from gives one. Drop either.")
    if attention == "none":
        design["attention"] = None
    sources, targets = read_pairs(source_file, target_file, encoding, keep_empty=True)
    valid_texts = None
    if valid:
        valid_target = valid[1] if len(valid) == 2 else None
        valid_texts = read_pairs(valid[0], valid_target, encoding, keep_empty=True)

    import keras

    from kseq.models import Seq2Seq

    keras.utils.set_random_seed(seed)
    options.import_modules(imports)
    if start_from:
        model = options.open_keras(start_from, None, compile=True, **limits)
    else:
        model = Seq2Seq.for_data(sources, targets, **design, **limits)
    # Encoded before the split, so that skipped pairs are reported by their lines in the file.
    pairs = list(model.codec.usable_pairs(zip(sources, targets, strict=True)))
    if valid_texts:
        held_out = list(model.codec.usable_pairs(zip(*valid_texts, strict=True), "validation"))
    else:
        pairs, held_out = _hold_out(pairs)
    terminal.say(
        f"Training {model.count_params():,} parameters on {len(pairs):,} pairs, "
        f"validating on {len(held_out):,}."
    )
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    model.fit(
        *zip(*pairs, strict=True),
        validation_data=tuple(zip(*held_out, strict=True)) or None,
        checkpoint=checkpoint,
        shuffle_seed=seed,
        **_given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens),
    )
    model.save(out)
    checkpoint.unlink()
    terminal.say(f"Wrote {out}.")


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _hold_out(pairs: list["Pair"]) -> tuple[list["Pair"], list["Pair"]]:
    """Split by source, and alike for every seed, so that no run trains on what validates it."""
    sources = sorted({tuple(source) for source, _ in pairs})
    count = min(_MOST_HELD_OUT, int(_HELD_OUT_SHARE * len(sources)))
    chosen = set(random.Random(0).sample(sources, count if count >= _FEWEST_HELD_OUT else 0))
    return (
        [pair for pair in pairs if tuple(pair[0]) not in chosen],
        [pair for pair in pairs if tuple(pair[0]) in chosen],
    )
