"""Readers of parallel text: two files, or one table of sources and targets."""
