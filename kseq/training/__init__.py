"""The features that kseq's `fit` adds to Keras's training loop, mostly as callbacks."""

from kseq.training.budget import Interrupted
from kseq.training.devices import use_all_devices
from kseq.training.last_good import DivergedError
from kseq.training.pipeline import PairEncoder
from kseq.training.replicas import WorkerLostError
from kseq.training.schedule import Schedule

__all__ = [
    "DivergedError",
    "Interrupted",
    "PairEncoder",
    "Schedule",
    "WorkerLostError",
    "use_all_devices",
]
