"""The pre- and post-processing of text that the Keras model and the exported file share."""
