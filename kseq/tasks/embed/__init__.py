"""Turning a text into a vector, with a pretrained encoder: `Embedder`."""
