"""`kseq train classify` and `kseq train tag`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import labels, options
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

_Architecture = Literal["transformer", "lstm", "gru", "rnn", "delay", "clockwork", "echo", "liquid"]
_Size = Literal["tiny", "small", "base", "big"]
_MOST_HELD_OUT = 2000


def classify(
    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with text and label.")],
    *,
    out: Out,
    valid: Valid = None,
    columns: options.Columns = None,
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Weigh each label by how rare it is.")
    ] = False,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Annotated[_Architecture | None, typer.Option(show_default="gru")] = None,
    size: Annotated[_Size | None, typer.Option(show_default="tiny")] = None,
    tokenizer: Annotated[
        Literal["subword", "word", "character"] | None, typer.Option(show_default="subword")
    ] = None,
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
    """Learn to label texts. Run it again after a kill, and it resumes."""
    design = given(architecture=architecture, size=size, tokenizer=tokenizer)
    design |= given(vocabulary_size=vocabulary_size, dropout=dropout)
    check_run(out, minutes, start_from, design)
    data, held_out = (labels.read(one, False, encoding, columns) for one in ([table], valid or []))
    _check_labels(data[1], table)

    from kseq.models import Classifier, Seq2Seq

    start_engine(seed, imports)
    if start_from:
        model = open_to_train(start_from, Classifier, Seq2Seq)
        model = Classifier.from_seq2seq(model, data[1]) if isinstance(model, Seq2Seq) else model
    else:
        model = Classifier.for_data(*data, **design)
    options.change(model, max_source_length=max_source_length)
    budget = given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens)
    budget |= given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard)
    weights = "balanced" if balanced else None
    _fit(model, out, data, held_out, shuffle_seed=seed, class_weight=weights, **budget)


def tag(
    file: Annotated[str, typer.Argument(help="CoNLL-U, or a word and its tag on each line.")],
    *,
    out: Out,
    valid: Valid = None,
    columns: options.Columns = None,
    crf: Annotated[
        bool | None, typer.Option("--crf", help="Score whole sequences of tags.")
    ] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Annotated[_Architecture | None, typer.Option(show_default="lstm")] = None,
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
    """Learn to tag each word. Run it again after a kill, and it resumes."""
    design = given(architecture=architecture, size=size, crf=crf)
    design |= given(vocabulary_size=vocabulary_size, dropout=dropout)
    check_run(out, minutes, start_from, design)
    data, held_out = (labels.read(one, True, encoding, columns) for one in ([file], valid or []))
    _check_labels([one for tags in data[1] for one in tags], file)

    from kseq.models import Tagger

    start_engine(seed, imports)
    model = open_to_train(start_from, Tagger) if start_from else Tagger.for_data(*data, **design)
    options.change(model, max_source_length=max_source_length)
    budget = given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens)
    budget |= given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard)
    _fit(model, out, data, held_out, shuffle_seed=seed, **budget)


def _check_labels(found: list[str], path: str) -> None:
    from kseq.data.labelling.labels import distinct_labels

    try:
        distinct_labels(found)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _fit(
    model: Any, out: Path, data: labels.Examples, valid: labels.Examples, **settings: Any
) -> None:
    pairs, held_out = (
        list(zip(*labels.as_known(model, one), strict=True)) for one in (data, valid)
    )
    if not held_out:
        pairs, held_out = hold_out(pairs, _MOST_HELD_OUT, key=tuple)
    fit_and_save(
        model,
        out,
        *zip(*pairs, strict=True),
        announcement=f"Training {model.count_params():,} parameters on {len(pairs):,} examples "
        f"with {len(model.labels):,} labels, validating on {len(held_out):,}.",
        validation_data=tuple(zip(*held_out, strict=True)) or None,
        **settings,
    )
