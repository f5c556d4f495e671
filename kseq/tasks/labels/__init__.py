"""Classifying a whole sequence with `Classifier`, and what a tagger shares with it."""
