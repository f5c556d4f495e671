"""`kseq train seq2seq` and `kseq train reply`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import chats, options, terminal
from kseq.cli.train import pairs
from kseq.cli.train.common import (
    Accumulate,
    BatchTokens,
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
    Valid,
    VocabularySize,
    check_run,
    given,
    open_to_train,
    start_engine,
)

Architecture = Annotated[
    Literal["transformer", "lstm", "gru", "rnn"] | None, typer.Option(show_default="transformer")
]
Size = Annotated[Literal["tiny", "small", "base", "big"] | None, typer.Option(show_default="tiny")]
MaxTargetLength = Annotated[int | None, typer.Option(help="The most in a target.")]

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


def _for_objective(help: str, default: str) -> Any:
    return typer.Option(help=help, show_default=default, rich_help_panel="Objective")


def seq2seq(
    source_file: Annotated[str, typer.Argument(help="A source on each line, or a TSV of pairs.")],
    target_file: Annotated[str | None, typer.Argument(help="A target on each line.")] = None,
    *,
    out: Out,
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Validation pairs; by default some are held out."),
    ] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Annotated[
        Literal["transformer", "lstm", "gru", "rnn", "gnmt", "convs2s"] | None,
        typer.Option(show_default="transformer"),
    ] = None,
    size: Size = None,
    attention: Annotated[
        Literal["luong", "bahdanau", "none"] | None,
        typer.Option(help="For lstm, gru and rnn.", show_default="luong"),
    ] = None,
    dilated: Annotated[
        bool | None, typer.Option("--dilated", help="For convs2s: ByteNet's convolutions.")
    ] = None,
    experts: Annotated[
        int | None, typer.Option(min=1, help="For transformer: a mixture of so many.")
    ] = None,
    tokenizer: TokenizerKind = None,
    vocabulary_size: VocabularySize = None,
    dropout: Dropout = None,
    max_source_length: options.MaxSourceLength = None,
    max_target_length: MaxTargetLength = None,
    batch_tokens: BatchTokens = None,
    objective: Annotated[
        Literal[
            "likelihood", "any-order", "global", "risk", "mixer", "beam", "actor-critic", "raml"
        ]
        | None,
        _for_objective("All but the first two go on --from a trained model.", "likelihood"),
    ] = None,
    reward: Annotated[
        Literal["bleu", "chrf", "edit"] | None, _for_objective("Of a whole output.", "bleu")
    ] = None,
    label_smoothing: Annotated[float | None, _for_objective("Of the token loss.", "0.1")] = None,
    mmce_weight: Annotated[float | None, _for_objective("Of a calibration loss.", "0")] = None,
    steps_per_epoch: StepsPerEpoch = None,
    monitor: Monitor = None,
    learning_rate: LearningRate = None,
    accumulate: Accumulate = None,
    tensorboard: TensorBoard = None,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to map each source to its target. Run it again after a kill, and it resumes."""
    from kseq.data import read_pairs

    if valid and len(valid) > 2:
        raise ValueError("--valid takes two parallel files, or one TSV of pairs.")
    design = given(
        architecture=architecture,
        size=size,
        attention=attention,
        dilated=dilated,
        experts=experts,
        tokenizer=tokenizer,
        vocabulary_size=vocabulary_size,
        dropout=dropout,
    )
    limits = given(max_source_length=max_source_length, max_target_length=max_target_length)
    check_run(out, minutes, start_from, design)
    settings = given(reward=reward, label_smoothing=label_smoothing, mmce_weight=mmce_weight)
    _check_objective(objective, settings, start_from)
    if objective == "any-order" and not start_from:
        design["tokenizer"] = (tokenizer or "auto", "word")
    if attention == "none":
        design["attention"] = None
    data = pairs.open_corpus(source_file, target_file, encoding)
    valid_texts = None
    if valid:
        valid_target = valid[1] if len(valid) == 2 else None
        valid_texts = read_pairs(valid[0], valid_target, encoding, keep_empty=True)

    from kseq import objectives
    from kseq.models import Seq2Seq

    start_engine(seed, imports)
    if start_from:
        model = open_to_train(start_from, Seq2Seq, **limits)
    else:
        model = Seq2Seq.for_data(data[0], data[1], **design, **limits)
    if objective or settings:
        model.compile(
            objective=getattr(objectives, _OBJECTIVES[objective or "likelihood"])(**settings)
        )
    budget = given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens)
    budget |= given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard)
    budget |= given(steps_per_epoch=steps_per_epoch, monitor=monitor)
    pairs.fit(model, out, data, valid_texts, shuffle_seed=seed, **budget)


def _check_objective(name: str | None, settings: dict[str, Any], start_from: Path | None) -> None:
    if name in (None, "likelihood"):
        if "reward" in settings:
            raise ValueError("--reward is for an --objective other than likelihood.")
    elif name == "any-order":
        for setting in settings:
            raise ValueError(f"{options.flag(setting)} is not for --objective any-order.")
    elif "mmce_weight" in settings:
        raise ValueError("--mmce-weight is for --objective likelihood.")
    elif not start_from:
        raise ValueError(f"--objective {name} refines a trained model. Give one with --from.")


def reply(
    table: Annotated[str, typer.Argument(help="A CSV or TSV file with context and response.")],
    *,
    out: Out,
    valid: Valid = None,
    replies: options.Replies = None,
    max_replies: Annotated[
        int | None, typer.Option(min=1, help="The most frequent to list.", show_default="10000")
    ] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Architecture = None,
    size: Size = None,
    tokenizer: TokenizerKind = None,
    vocabulary_size: VocabularySize = None,
    dropout: Dropout = None,
    max_source_length: options.MaxSourceLength = None,
    max_target_length: MaxTargetLength = None,
    batch_tokens: BatchTokens = None,
    learning_rate: LearningRate = None,
    accumulate: Accumulate = None,
    tensorboard: TensorBoard = None,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to choose replies from a list. Run it again after a kill, and it resumes."""
    design = given(
        architecture=architecture,
        size=size,
        tokenizer=tokenizer,
        vocabulary_size=vocabulary_size,
        dropout=dropout,
        max_replies=max_replies,
        max_source_length=max_source_length,
        max_target_length=max_target_length,
    )
    check_run(out, minutes, start_from, design)
    if replies and max_replies:
        raise ValueError("--max-replies limits a list that is learnt, but --replies gives one.")
    data = chats.read([table], encoding)
    valid_texts = chats.read(valid, encoding) if valid else None
    listed = chats.read_replies(replies, encoding)

    from kseq.models import Replier

    start_engine(seed, imports)
    if start_from:
        model = options.change(open_to_train(start_from, Replier), replies=listed)
    else:
        model = Replier.for_data(*data, replies=listed, **design)
    terminal.say(f"The list has {len(model.replies):,} replies.")
    budget = given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens)
    budget |= given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard)
    pairs.fit(model, out, data, valid_texts, shuffle_seed=seed, **budget)
