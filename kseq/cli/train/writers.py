"""`kseq train parse` and `kseq train caption`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import options, writers
from kseq.cli.train.common import (
    Accumulate,
    BatchTokens,
    Dropout,
    Epochs,
    LearningRate,
    Minutes,
    Out,
    Seed,
    StartFrom,
    Steps,
    TensorBoard,
    Valid,
    VocabularySize,
    check_run,
    fit_and_save,
    given,
    hold_out,
    open_to_train,
    start_engine,
)

_Size = Literal["tiny", "small", "base", "big"]
_MOST_HELD_OUT = 1000


def parse(
    file: Annotated[str, typer.Argument(help="Bracketed trees, as the Penn Treebank's.")],
    *,
    out: Out,
    valid: Valid = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Annotated[
        Literal["transformer", "lstm", "gru", "rnn"] | None, typer.Option(show_default="lstm")
    ] = None,
    size: Annotated[_Size | None, typer.Option(show_default="small")] = None,
    vocabulary_size: VocabularySize = None,
    dropout: Dropout = None,
    max_source_length: options.MaxSourceLength = None,
    batch_tokens: BatchTokens = None,
    learning_rate: LearningRate = None,
    accumulate: Accumulate = None,
    tensorboard: TensorBoard = None,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to write a sentence's tree. Run it again after a kill, and it resumes."""
    design = given(architecture=architecture, size=size)
    design |= given(vocabulary_size=vocabulary_size, dropout=dropout)
    check_run(out, minutes, start_from, design)
    data, held_out = (writers.read("parse", one, encoding) for one in ([file], valid or []))

    from kseq.models import Parser

    start_engine(seed, imports)
    model = open_to_train(start_from, Parser) if start_from else Parser.for_data(*data, **design)
    options.change(model, max_source_length=max_source_length)
    budget = given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens)
    budget |= given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard)
    _fit(model, out, data, held_out, shuffle_seed=seed, **budget)


def caption(
    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with path and caption.")],
    *,
    out: Out,
    valid: Valid = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    backbone: Annotated[
        str | None, typer.Option(help="A keras-nlp preset.", show_default="ResNet-18")
    ] = None,
    architecture: Annotated[
        Literal["lstm", "gru", "rnn"] | None, typer.Option(show_default="lstm")
    ] = None,
    size: Annotated[_Size | None, typer.Option(show_default="tiny")] = None,
    vocabulary_size: VocabularySize = None,
    dropout: Dropout = None,
    batch_tokens: BatchTokens = None,
    learning_rate: LearningRate = None,
    accumulate: Accumulate = None,
    tensorboard: TensorBoard = None,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to describe pictures. Run it again after a kill, and it resumes."""
    design = given(backbone=backbone, architecture=architecture, size=size)
    design |= given(vocabulary_size=vocabulary_size, dropout=dropout)
    check_run(out, minutes, start_from, design)
    data, held_out = (writers.read("caption", one, encoding) for one in ([table], valid or []))

    from kseq.models import Captioner

    start_engine(seed, imports)
    if start_from:
        model = open_to_train(start_from, Captioner)
    else:
        model = Captioner.for_data(*data, **design)
    budget = given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens)
    budget |= given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard)
    _fit(model, out, data, held_out, shuffle_seed=seed, **budget)


def _fit(
    model: Any, out: Path, data: writers.Examples, valid: writers.Examples, **settings: Any
) -> None:
    pairs, held_out = (list(zip(*one, strict=True)) for one in (data, valid))
    if not held_out:
        pairs, held_out = hold_out(pairs, _MOST_HELD_OUT, key=str)
    fit_and_save(
        model,
        out,
        *zip(*pairs, strict=True),
        announcement=f"Training on {len(pairs):,} examples, validating on {len(held_out):,}.",
        validation_data=tuple(zip(*held_out, strict=True)) or None,
        **settings,
    )
