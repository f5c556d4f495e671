"""The converters of T5 and Marian checkpoints."""

from kseq.tasks.seq2seq.pretrained import marian, t5

CONVERTERS = {"t5": t5.convert, "marian": marian.convert}
