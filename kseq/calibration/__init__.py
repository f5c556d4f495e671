"""Tools that make a model's confidence match its accuracy."""

from kseq.calibration.calibrators import Calibrator, CoverageEntropy, Temperature
from kseq.calibration.conformal import conformal_quantile, widening
from kseq.calibration.mmce_loss import MmceLoss, mmce

__all__ = [
    "Calibrator",
    "CoverageEntropy",
    "MmceLoss",
    "Temperature",
    "conformal_quantile",
    "mmce",
    "widening",
]
