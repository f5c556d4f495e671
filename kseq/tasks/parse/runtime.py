"""An exported `Parser`."""

from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedArrayToSequence
from kseq.tasks.parse.data.codec import TreeCodec


class Parser(ExportedArrayToSequence):
    """An exported `kseq.Parser`, with its `predict` and `generate`."""

    task = "parse"

    def __init__(self, file: ModelFile) -> None:
        codec = TreeCodec.from_config(file.manifest["codec"])
        super().__init__(file, codec, (1, codec.reader.max_length))


load = Parser
