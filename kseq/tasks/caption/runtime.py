"""An exported `Captioner`."""

from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedArrayToSequence
from kseq.tasks.caption.data import CaptionCodec


class Captioner(ExportedArrayToSequence):
    """An exported `kseq.Captioner`, with its `predict` and `generate`."""

    task = "caption"

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file, CaptionCodec.from_config(file.manifest["codec"]))


load = Captioner
