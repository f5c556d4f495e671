"""Importers that turn T5, Marian, Whisper and Chronos-Bolt checkpoints into kseq's own models."""

from kseq.pretrained.importing import import_model

__all__ = ["import_model"]
