"""Sequence-to-sequence tasks, such as translation: `Seq2Seq` and `Ensemble`."""
