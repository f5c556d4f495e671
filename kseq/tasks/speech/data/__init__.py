"""Sound on its way into a recogniser, and words on their way out. Nothing here imports Keras."""
