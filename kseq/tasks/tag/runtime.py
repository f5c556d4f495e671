"""An exported `Tagger`."""

from kseq.runtime.file import ModelFile
from kseq.tasks.labels.runtime import ExportedLabeller
from kseq.tasks.tag.data.confidence import Calibration
from kseq.tasks.tag.data.predictor import TagPredictor
from kseq.tasks.tag.data.scheme import TagScheme
from kseq.tasks.tag.data.subwords import by_words


class Tagger(TagPredictor, ExportedLabeller):
    """An exported `kseq.Tagger`, with its `predict`, `tag` and `find_spans`."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.reader = by_words(self.reader)
        self.tag_scheme = TagScheme(self.labels, file.manifest.get("scheme"))
        self.calibration = Calibration(**file.manifest.get("calibration", {}))
        self.by_character = file.manifest.get("by_character", False)


def load(file: ModelFile) -> Tagger:
    """Returns the tagger that `file` holds."""
    return Tagger(file)
