"""The commands that make a `.keras` file without training."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kseq.cli import labels, options, terminal, texts

Out = Annotated[Path, typer.Option(help="The .keras file to write.")]


def import_checkpoint(
    checkpoint: Annotated[str, typer.Argument(help="A name on the Hugging Face Hub, or a folder.")],
    out: Out,
    source_prefix: Annotated[
        str, typer.Option(help='Goes before every source, as "translate English to German:".')
    ] = "",
    split_sentences: options.SplitSentences = None,
    language: options.Language = None,
) -> None:
    """Turn a T5, Flan-T5, Marian (OPUS-MT) or Whisper checkpoint into a kseq model."""
    from kseq.data.files import check_writable

    check_writable(out, ".keras")
    from kseq.pretrained import import_model

    with terminal.progress_bar("importing"):
        model = import_model(checkpoint, source_prefix=source_prefix)
        options.change(model, split_sentences=split_sentences, language=language)
        model.save(out)
    note = ""
    if hasattr(model, "codec"):
        note = (
            f" Paragraphs are {'split into sentences' if model.codec.splits() else 'taken whole'}."
        )
    terminal.say(f"Wrote {out}: {model.count_params():,} parameters.{note}")


def calibrate(
    model: Annotated[
        Path, typer.Argument(help="A .keras file of a seq2seq model or a classifier.")
    ],
    files: Annotated[list[str], typer.Argument(help="Held-out data, as for training.")],
    out: Out,
    method: Annotated[
        Literal["coverage", "temperature"] | None,
        typer.Option(help="The first also reads attention.", show_default="coverage, if it can"),
    ] = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Make a model's probabilities true, and give each of its outputs a confidence."""
    from kseq.data.files import check_writable

    check_writable(out, ".keras")
    options.check_exist(*files)
    loaded = options.open_keras(model, imports)
    if not hasattr(loaded, "calibrate"):
        raise ValueError(
            f"{model} is no Seq2Seq or Classifier. Only those are calibrated this way, "
            "an ensemble's members before they are joined."
        )
    with terminal.progress_bar("calibrating"):
        if hasattr(loaded, "classify"):
            options.refuse(loaded, method=method)
            examples = labels.as_known(loaded, labels.read(files, False, encoding, columns))
            calibrator = f"a temperature of {loaded.calibrate(*examples):.3g}"
        else:
            options.refuse(loaded, columns=columns)
            calibrator = loaded.calibrate(*texts.read(files, encoding), method)
    loaded.save(out)
    terminal.say(f"Wrote {out}, with {calibrator}.")


def ensemble(
    models: Annotated[list[Path], typer.Argument(help=".keras files of one vocabulary.")],
    out: Out,
    imports: options.Imports = None,
) -> None:
    """Join seq2seq models into one that averages their probabilities."""
    from kseq.data.files import check_writable

    check_writable(out, ".keras")
    members = [options.open_keras(path, imports) for path in models]
    from kseq.models import Ensemble

    Ensemble(members).save(out)
    terminal.say(f"Wrote {out}, with {len(members)} members.")
