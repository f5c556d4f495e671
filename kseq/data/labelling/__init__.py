"""What classifiers and taggers read, and what they answer."""

from kseq.data.labelling.files import read_labelled, read_tagged
from kseq.data.labelling.labels import Decision, Label
from kseq.data.labelling.readers import NumberReader, Reader, TextReader, WordReader

__all__ = [
    "Decision",
    "Label",
    "NumberReader",
    "Reader",
    "TextReader",
    "WordReader",
    "read_labelled",
    "read_tagged",
]
