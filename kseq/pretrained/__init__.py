"""Importers that turn other people's checkpoints into kseq's own models."""

from kseq.pretrained.importing import import_model

__all__ = ["import_model"]
