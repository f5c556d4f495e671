"""The classifier and the tagger."""

from kseq.tasks.labels.model.classifier import Classifier
from kseq.tasks.labels.model.tagger import Tagger

__all__ = ["Classifier", "Tagger"]
