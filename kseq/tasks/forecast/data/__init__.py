"""Converts users' tables to a forecaster's inputs, and its outputs back to tables.

A file is read as a table (`table`), its cells are parsed (`rows`), and each series is placed on a
regular grid of time steps (`grid`). Windows are cut from the resulting `Panel`. A `Schema` holds
what a model needs to repeat this on new tables.
"""
