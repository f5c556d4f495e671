"""The language models: a recurrent one, and a Transformer."""

from kseq.tasks.language.model.recurrent import LanguageModel
from kseq.tasks.language.model.transformer import TransformerLanguageModel

__all__ = ["LanguageModel", "TransformerLanguageModel"]
