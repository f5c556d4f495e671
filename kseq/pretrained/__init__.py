"""Importers that turn T5, Flan-T5, Marian and Whisper checkpoints into kseq's own models."""

from kseq.pretrained.importing import import_model

__all__ = ["import_model"]
