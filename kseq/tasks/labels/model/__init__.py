"""The models that answer a whole input: with a label, with several, or with a number."""

from kseq.tasks.labels.model.classifier import Classifier
from kseq.tasks.labels.model.multi_label import MultiLabelClassifier
from kseq.tasks.labels.model.regressor import Regressor

__all__ = ["Classifier", "MultiLabelClassifier", "Regressor"]
