"""The features that kseq's `fit` adds to Keras's training loop, mostly as callbacks."""

from kseq.training.budget import Interrupted
from kseq.training.devices import use_all_devices
from kseq.training.divergence import DivergedError
from kseq.training.pair_encoder import PairEncoder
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
