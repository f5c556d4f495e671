"""A model as one checked `.tflite` file."""

from kseq.export.report import ExportError, Report
from kseq.export.tflite import to_tflite

__all__ = ["ExportError", "Report", "to_tflite"]
