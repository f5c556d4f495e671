"""Exporting and running a plain Keras model, which is none of kseq's own."""
