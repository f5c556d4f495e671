"""Classifying a whole sequence, and tagging each word: `Classifier` and `Tagger`."""
