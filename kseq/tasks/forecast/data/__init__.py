"""Users' tables on their way into and out of a forecaster.

A file becomes a table (`table`), its cells are parsed (`rows`), and each series is laid on a grid
of steps (`panel`), from which windows are cut. `Schema` is what a model knows of all this.
"""
