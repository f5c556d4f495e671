"""Arithmetic on windows and quantiles, which runs on NumPy and is also traced into a file."""
