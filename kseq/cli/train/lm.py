"""`kseq train lm`."""

from typing import Annotated, Literal

import typer

from kseq.cli import options
from kseq.cli.lm import read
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
    StepsPerEpoch,
    TensorBoard,
    Valid,
    VocabularySize,
    check_run,
    fit_and_save,
    given,
    held_out_count,
    open_to_train,
    start_engine,
)

_MOST_HELD_OUT = 3000


def lm(
    file: Annotated[str, typer.Argument(help="Text, with a sentence or a paragraph on a line.")],
    *,
    out: Out,
    valid: Valid = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Annotated[
        Literal["lstm", "gru", "rnn"] | None, typer.Option(show_default="lstm")
    ] = None,
    size: Annotated[
        Literal["tiny", "small", "base", "big"] | None, typer.Option(show_default="small")
    ] = None,
    tokenizer: Annotated[
        Literal["word", "subword", "character"] | None, typer.Option(show_default="word")
    ] = None,
    vocabulary_size: VocabularySize = None,
    dropout: Dropout = None,
    window: Annotated[
        int | None, typer.Option(min=1, help="Steps that a gradient spans.", show_default="32")
    ] = None,
    batch_tokens: BatchTokens = None,
    steps_per_epoch: StepsPerEpoch = None,
    learning_rate: LearningRate = None,
    accumulate: Accumulate = None,
    tensorboard: TensorBoard = None,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to predict the next word. Run it again after a kill, and it resumes."""
    design = given(architecture=architecture, size=size, tokenizer=tokenizer)
    design |= given(vocabulary_size=vocabulary_size, dropout=dropout)
    check_run(out, minutes, start_from, design)
    lines = [line for line in read([file], encoding) if line.strip()]
    if valid:
        held_out = read(valid, encoding)
    else:  # The last lines, as the order matters.
        cut = len(lines) - held_out_count(len(lines), _MOST_HELD_OUT)
        lines, held_out = lines[:cut], lines[cut:]

    from kseq.models import LanguageModel

    start_engine(seed, imports)
    if start_from:
        model = open_to_train(start_from, LanguageModel)
    else:
        model = LanguageModel.for_data(lines, **design)
    budget = given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens)
    budget |= given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard)
    fit_and_save(
        options.change(model, window=window),
        out,
        lines,
        announcement=f"Training on {len(lines):,} lines, validating on {len(held_out):,}.",
        validation_data=held_out or None,
        steps_per_epoch=steps_per_epoch,
        shuffle_seed=seed,
        **budget,
    )
