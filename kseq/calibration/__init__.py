"""Make a model as sure as it is right."""

from kseq.calibration.calibrators import Calibrator, CoverageEntropy, Temperature
from kseq.calibration.conformal import conformal_quantile, widening
from kseq.calibration.kernel import MmceLoss, mmce

__all__ = [
    "Calibrator",
    "CoverageEntropy",
    "MmceLoss",
    "Temperature",
    "conformal_quantile",
    "mmce",
    "widening",
]
