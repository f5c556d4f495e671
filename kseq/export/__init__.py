"""A model as one checked `.tflite` file."""

from kseq.export.plan import Agreement, ExportPlan, Signature
from kseq.export.report import ExportError, Report
from kseq.export.tflite import to_tflite

__all__ = ["Agreement", "ExportError", "ExportPlan", "Report", "Signature", "to_tflite"]
