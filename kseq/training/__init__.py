"""What `fit` adds to Keras's own loop, almost all of it as callbacks."""

from kseq.training.schedule import Schedule

__all__ = ["Schedule"]
