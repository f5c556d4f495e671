"""Converts users' tables to a forecaster's inputs, and its outputs back to tables.

A file is read and its cells are parsed (`parsing`), its times give a frequency (`timing`), and each
series is placed on a regular grid of steps (`series`). A `Schema` holds what a model needs to
repeat this on new tables. A `predictor` runs a model on windows of that grid, and returns
`results`. What is in `traced` and `steps` also runs inside an exported file.
"""
