"""Make a model as sure as it is right."""

from kseq.calibration.conformal import conformal_quantile, widening

__all__ = ["conformal_quantile", "widening"]
