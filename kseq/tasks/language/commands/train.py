"""The `kseq train lm` command."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from kseq.cli import loading
from kseq.cli.commands.train import Sizes, TrainOnTokens, defaults_to
from kseq.tasks.language.commands.reading import read

_MOST_HELD_OUT_LINES, _MOST_HELD_OUT_CHATS = 3000, 100
_LORA_RANK = 16


@dataclass(frozen=True, kw_only=True)
class TrainLanguageModel(TrainOnTokens):
    """Learn to predict the next word, or to answer in a conversation."""

    file: Annotated[
        str,
        typer.Argument(
            help="Text with a sentence or a paragraph on a line, or JSON Lines of chats."
        ),
    ]
    architecture: Annotated[
        Literal["lstm", "gru", "rnn", "transformer"] | None,
        defaults_to("lstm; for chats transformer"),
    ] = None
    size: Annotated[Sizes | None, defaults_to("small")] = None
    tokenizer: Annotated[
        Literal["word", "subword", "character"] | None,
        defaults_to("word; for a transformer subword"),
    ] = None
    window: Annotated[
        int | None,
        typer.Option(
            min=1, help="Steps that a gradient spans.", show_default="32; for a transformer 256"
        ),
    ] = None
    lora: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="RANK",
            help="Of the change to a pretrained model. With 0, all weights learn.",
            show_default=f"{_LORA_RANK}",
        ),
    ] = None

    def run(self) -> None:
        from kseq.data.batching.examples import InputSubset
        from kseq.data.batching.splits import held_out_count

        design = self.new_model_options("architecture", "size", "tokenizer")
        if self.lora is not None and not self.start_from:
            raise ValueError("--lora is for a pretrained model, which --from gives.")
        data = read([self.file], self.encoding)
        has_lines = isinstance(data[0], str)
        if self.valid:
            held_out = read(self.valid, self.encoding)
        else:  # The last ones, as the order of lines matters.
            most = _MOST_HELD_OUT_LINES if has_lines else _MOST_HELD_OUT_CHATS
            cut = len(data) - held_out_count(len(data), most)
            parts = slice(cut), slice(cut, None)
            data, held_out = (InputSubset(data[part], data.lines[part]) for part in parts)

        from kseq.tasks.language.model import LanguageModel, TransformerLanguageModel

        if model := self.start_run(LanguageModel, TransformerLanguageModel):
            self._set_lora(model)
            loading.apply_settings(model, window=self.window)
        else:
            design.setdefault("architecture", "lstm" if has_lines else "transformer")
            model = LanguageModel.for_data(data, **design, **self.options_given("window"))
        noun = "lines" if has_lines else "conversations"
        about = f"{len(data):,} {noun}, validating on {len(held_out):,}"
        self.fit(model, data, validation_data=held_out or None, about=about)

    def _set_lora(self, model: Any) -> None:
        """Applies `--lora`. A model that has been trained here goes on as it began."""
        if getattr(model, "is_pretrained", False) and not (model.compiled or model.lora_rank):
            if rank := _LORA_RANK if self.lora is None else self.lora:
                model.enable_lora(rank)
        elif self.lora not in (None, rank := getattr(model, "lora_rank", None) or 0):
            raise ValueError(f"{self.start_from} was trained with --lora {rank}. Leave that out.")
