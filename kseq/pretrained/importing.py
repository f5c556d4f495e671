"""`import_model`, which chooses and runs the converter for a checkpoint."""

from collections import ChainMap
from typing import Any

from kseq import registry
from kseq.data.files import PathLike
from kseq.pretrained.bert import encoder_kind
from kseq.pretrained.checkpoint import Checkpoint


def import_model(
    name_or_folder: PathLike, *, source_prefix: str = "", revision: str | None = None
) -> Any:
    """Imports a checkpoint in Hugging Face's layout, as one of kseq's own models.

    It may be T5, Flan-T5, Marian (OPUS-MT), Whisper, Chronos-Bolt, a language model of the
    form of Llama or GPT-2, or a text encoder: BERT, DistilBERT, RoBERTa, XLM-R, or one of these
    from sentence-transformers.

    Args:
        name_or_folder: A model's name on the Hugging Face Hub, such as "google-t5/t5-small", or a
            folder with the same files.
        source_prefix: Text to put before every source, such as "translate English to German:".
        revision: The branch, tag or full commit hash to read from the hub. By default "main".

    Returns:
        A `Whisper` for Whisper, a `GeneralForecaster` for Chronos-Bolt, a `Seq2Seq` for T5 and
            Marian, and a `TransformerLanguageModel` for Llama and GPT-2. A text encoder becomes an
            `Embedder` or, if it has such a head, a classifier or a `Tagger`.

    Raises:
        ValueError: If the checkpoint is missing, damaged, or of a kind that kseq does not support.
        ConnectionError: If the hub does not deliver a file.
    """
    checkpoint = Checkpoint(name_or_folder, revision)
    kind = encoder_kind(checkpoint) or checkpoint.config.get("model_type")
    if "chronos_config" in checkpoint.config:  # It calls itself a T5.
        kind = "chronos"
    modules = registry.import_from_each_task("pretrained")
    converters = ChainMap(*(module.CONVERTERS for module in modules))
    if kind not in converters:
        raise ValueError(
            f"{name_or_folder} has the model type {kind!r}; kseq imports T5, Marian, Whisper, "
            "Chronos-Bolt, Llama, GPT-2, BERT, DistilBERT, RoBERTa and XLM-R."
        )
    if kind == "whisper" and source_prefix:
        raise ValueError("Whisper has no source prefix. Give a prompt when you transcribe.")
    if kind not in ("t5", "marian") and source_prefix:
        raise ValueError(f"{name_or_folder} has no source prefix. Leave that out.")
    model = converters[kind](checkpoint)
    checkpoint.refuse_unread_weights()
    if source_prefix:
        model.source_prefix = source_prefix
    return model
