"""Exports and runs a plain Keras model, which is one that is not built with kseq."""
