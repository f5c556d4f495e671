"""The export of a plain Keras model."""

from kseq.tasks.plain.export.plan import export_plan

__all__ = ["export_plan"]
