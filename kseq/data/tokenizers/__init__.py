"""Tokenizers: kseq's own, and those of imported checkpoints and of keras-nlp."""
