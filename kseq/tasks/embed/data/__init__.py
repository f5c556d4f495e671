"""Texts to vectors, and the answers that a host adds to a file."""
