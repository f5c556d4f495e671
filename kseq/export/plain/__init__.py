"""The export of a Keras model that is none of kseq's."""

from kseq.export.plain.plan import plain_plan

__all__ = ["plain_plan"]
