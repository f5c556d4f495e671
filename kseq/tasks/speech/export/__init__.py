"""The signatures of the recognisers' files, and their comparison with Keras."""

from kseq.tasks.speech.export.plans import export_plan

__all__ = ["export_plan"]
