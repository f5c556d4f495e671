"""The steps of a Transformer's job on text. They run in its file, or on NumPy beside Keras."""
