"""`kseq train speech`."""

from typing import Annotated, Literal

import typer

from kseq.cli import options, sounds
from kseq.cli.train.common import (
    Accumulate,
    Dropout,
    Epochs,
    LearningRate,
    Minutes,
    Monitor,
    Out,
    Seed,
    StartFrom,
    Steps,
    StepsPerEpoch,
    TensorBoard,
    TokenizerKind,
    VocabularySize,
    check_run,
    fit_and_save,
    found,
    given,
    hold_out,
    open_to_train,
    start_engine,
)

_MOST_HELD_OUT_CLIPS = 300


def speech(
    manifest: Annotated[str, typer.Argument(help="A CSV or TSV file with columns path and text.")],
    *,
    out: Out,
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Manifests; by default some clips are held out."),
    ] = None,
    split: options.Split = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Annotated[
        Literal["ctc", "attention"] | None, typer.Option(help="ctc streams.", show_default="ctc")
    ] = None,
    size: Annotated[
        Literal["tiny", "small", "base"] | None, typer.Option(show_default="tiny")
    ] = None,
    tokenizer: TokenizerKind = None,
    vocabulary_size: VocabularySize = None,
    sample_rate: Annotated[int | None, found("The model's, in Hz.")] = None,
    dropout: Dropout = None,
    ctc_weight: Annotated[
        float | None, typer.Option(min=0, help="Of attention's second loss.", show_default="0.5")
    ] = None,
    language: Annotated[str | None, typer.Option(help="Of the texts, for Whisper.")] = None,
    batch_seconds: Annotated[
        float | None, typer.Option(min=1, help="Of sound in a batch.", show_default="60")
    ] = None,
    steps_per_epoch: StepsPerEpoch = None,
    monitor: Monitor = None,
    learning_rate: LearningRate = None,
    accumulate: Accumulate = None,
    tensorboard: TensorBoard = None,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to write what is said. Run it again after a kill, and it resumes."""
    design = given(
        architecture=architecture,
        size=size,
        tokenizer=tokenizer,
        vocabulary_size=vocabulary_size,
        sample_rate=sample_rate,
        dropout=dropout,
        ctc_weight=ctc_weight,
    )
    check_run(out, minutes, start_from, design)
    if ctc_weight is not None and architecture != "attention":
        raise ValueError("--ctc-weight is for --architecture attention.")
    data = sounds.read_manifests([manifest], split, encoding)
    held_out = sounds.read_manifests(valid, None, encoding) if valid else None

    from kseq.models import Recognizer

    start_engine(seed, imports)
    model = (
        open_to_train(start_from, Recognizer)
        if start_from
        else Recognizer.for_data(*data, **design)
    )
    options.change(model, language=language)
    rows, validation = list(zip(*data, strict=True)), list(zip(*held_out or (), strict=True))
    if not held_out:
        rows, validation = hold_out(rows, _MOST_HELD_OUT_CLIPS, key=str)
    fit_and_save(
        model,
        out,
        *zip(*rows, strict=True),
        validation_data=tuple(zip(*validation, strict=True)) or None,
        announcement=f"Training {model.count_params():,} parameters on {len(rows):,} clips, "
        f"validating on {len(validation):,}. Its tokens are {model.tokenizer.kind}s.",
        shuffle_seed=seed,
        **given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard),
        **given(steps_per_epoch=steps_per_epoch, monitor=monitor),
        **given(minutes=minutes, steps=steps, epochs=epochs, batch_seconds=batch_seconds),
    )
