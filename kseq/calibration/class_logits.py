"""Calibration of a classifier's logits."""

import numpy as np

_NEWTON_STEPS, _HALVINGS = 30, 20
_MIN_SCALE = 0.01


def fit_scale_and_shift(
    logits: np.ndarray,
    labels: np.ndarray,
    class_weights: np.ndarray,
    weights: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """Fits `softmax(scale * logits + shift)` to held-out labels, by Newton's method on likelihood.

    The scale is an inverse temperature (Guo et al. 2017). Training with class weights adds at most
    their logarithms to the logits, so the shift subtracts a fitted share of those logarithms.

    Args:
        logits: The classifier's logits, shape `(examples, classes)`.
        labels: The true classes, shape `(examples,)`.
        class_weights: The weight that each class had in training, shape `(classes,)`.
        weights: The weight of each example. Only their ratios matter.

    Returns:
        The scale, and the shift of each class, shape `(classes,)`.
    """
    correction = -np.log(class_weights / class_weights.mean())
    features = np.stack(np.broadcast_arrays(logits.astype("float64"), correction), axis=-1)
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    observed = weights @ features[np.arange(len(labels)), labels]
    start = np.array([1.0, 0.0])  # A weak prior around it gives perfect answers a finite optimum.

    def loss(params: np.ndarray) -> float:
        totals = np.logaddexp.reduce(features @ params, axis=1)
        return float(weights @ totals - observed @ params + ((params - start) ** 2).sum() / 2)

    params = start
    for _ in range(_NEWTON_STEPS):
        scores = features @ params
        probs = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))[..., None]
        means = (probs * features).sum(axis=1)
        hessian = np.einsum("n,nci,ncj->ij", weights, probs * features, features)
        hessian -= (weights * means.T) @ means
        step = np.linalg.solve(hessian + np.eye(2), weights @ means - observed + params - start)
        trials = (params - step / 2**halvings for halvings in range(_HALVINGS))
        current = loss(params)
        better = next((trial for trial in trials if loss(trial) < current - 1e-9), None)
        if better is None:
            break
        params = better
    return max(_MIN_SCALE, float(params[0])), params[1] * correction
