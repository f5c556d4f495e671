"""An exported `Tagger`."""

from kseq.runtime.file import ModelFile
from kseq.tasks.labels.runtime import ExportedLabeller
from kseq.tasks.tag.data.predictor import TagPredictor


class Tagger(TagPredictor, ExportedLabeller):
    """An exported `kseq.Tagger`, with its `predict` and `tag`."""


def load(file: ModelFile) -> Tagger:
    """Returns the tagger that `file` holds."""
    return Tagger(file)
