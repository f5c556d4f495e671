"""Calibrate a classifier's logits."""

import numpy as np

_NEWTON_STEPS, _HALVINGS = 30, 20
_LEAST_SCALE = 0.01


def scale_and_shift(
    logits: np.ndarray,
    labels: np.ndarray,
    class_weights: np.ndarray,
    weights: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """With which `softmax(scale * logits + shift)` gives held-out `labels` most likelihood.

    The scale is a temperature's inverse (Guo et al. 2017). Training with class weights adds up
    to their logarithms to the logits, so the shift takes a fitted share of those off again.
    `weights` are the examples' own, of which only the ratios count.
    """
    tilt = -np.log(class_weights / class_weights.mean())
    features = np.stack(np.broadcast_arrays(logits.astype("float64"), tilt), axis=-1)
    weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
    right = weights @ features[np.arange(len(labels)), labels]
    start = np.array([1.0, 0.0])  # A weak prior around it, or faultless answers have no optimum.

    def loss(numbers: np.ndarray) -> float:
        totals = np.logaddexp.reduce(features @ numbers, axis=1)
        return float(weights @ totals - right @ numbers + ((numbers - start) ** 2).sum() / 2)

    numbers = start
    for _ in range(_NEWTON_STEPS):
        scores = features @ numbers
        shares = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))[..., None]
        means = (shares * features).sum(axis=1)
        curvature = np.einsum("n,nci,ncj->ij", weights, shares * features, features)
        curvature -= (weights * means.T) @ means
        step = np.linalg.solve(curvature + np.eye(2), weights @ means - right + numbers - start)
        tries = (numbers - step / 2**halvings for halvings in range(_HALVINGS))
        present = loss(numbers)
        if (better := next((one for one in tries if loss(one) < present - 1e-9), None)) is None:
            break
        numbers = better
    return max(_LEAST_SCALE, float(numbers[0])), numbers[1] * tilt
