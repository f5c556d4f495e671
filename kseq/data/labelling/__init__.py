"""What classifiers and taggers read, and what they answer."""

from kseq.data.labelling.label_set import Label
from kseq.data.labelling.labels import Decision
from kseq.data.labelling.readers import NumberReader, Reader, TextReader, WordReader
from kseq.data.labelling.tables import read_labelled
from kseq.data.labelling.tagged import read_tagged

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
