"""The export of a `Seq2Seq`."""

from kseq.tasks.seq2seq.export.plan import export_plan

__all__ = ["export_plan"]
