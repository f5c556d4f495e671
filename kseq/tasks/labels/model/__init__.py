"""The classifier."""

from kseq.tasks.labels.model.classifier import Classifier

__all__ = ["Classifier"]
