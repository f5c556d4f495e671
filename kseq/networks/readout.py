"""Ridge and logistic regression, which fit the output layer on fixed features."""

import numpy as np
from scipy import optimize, special

_BIAS_INPUT = 3.0


def ridge_readout(
    states: np.ndarray, targets: np.ndarray, ridge: float = 1e-3, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Fits the weights of a `Dense` layer from `states` to `targets`, by ridge regression.

    The weights minimise the squared error plus `ridge` times the squared norm of the kernel. The
    bias is not penalised.

    Args:
        states: The layer's inputs, shape `(rows, units)`.
        targets: The desired outputs, shape `(rows, outputs)`.
        ridge: The strength of the penalty.
        weights: The weight of each row, shape `(rows,)`. By default 1.

    Returns:
        The kernel, shape `(units, outputs)`, and the bias, shape `(outputs,)`.

    Raises:
        ValueError: If `ridge` is not above 0.

    >>> kernel, bias = ridge_readout(np.array([[0.0], [1.0]]), np.array([[5.0], [7.0]]), 1e-9)
    >>> kernel.round(3).item(), bias.round(3).item()
    (2.0, 5.0)
    """
    if not ridge > 0:
        raise ValueError(f"ridge must be above 0, not {ridge}.")
    weights = np.ones(len(states)) if weights is None else weights.astype("float64")
    mean = np.average(states, axis=0, weights=weights)
    centred = states - mean
    weighted = centred.T * weights
    kernel = np.linalg.solve(weighted @ centred + ridge * np.eye(len(mean)), weighted @ targets)
    return kernel, np.average(targets, axis=0, weights=weights) - mean @ kernel


def logistic_readout(
    states: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    are_exclusive: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Fits the weights of a `Dense` layer from `states` to logits, by logistic regression.

    They minimise the weighted sum of cross-entropies, plus `penalty / 2` times the squared norm of
    the kernel.

    Args:
        states: The layer's inputs, shape `(rows, units)`.
        targets: The probability that each output should give, shape `(rows, outputs)`.
        weights: The weight of each row, shape `(rows,)`.
        penalty: The strength of the penalty.
        are_exclusive: Whether the outputs share one softmax. Otherwise each has a sigmoid.

    Returns:
        The kernel, shape `(units, outputs)`, and the bias, shape `(outputs,)`.
    """
    mean = np.average(states, axis=0, weights=weights)
    # The constant is large so that the penalty hardly holds the bias, but an absent class's stays
    # finite.
    rows = np.pad(states - mean, ((0, 0), (0, 1)), constant_values=_BIAS_INPUT).astype("float32")

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (rows @ flat.reshape(-1, targets.shape[1]).astype("float32")).astype("float64")
        if are_exclusive:
            totals = special.logsumexp(logits, axis=1, keepdims=True)
        else:
            totals = np.logaddexp(0, logits)
        errors = (weights[:, None] * (np.exp(logits - totals) - targets)).astype("float32")
        losses = totals.sum(axis=1) - (targets * logits).sum(axis=1)
        gradient = (rows.T @ errors).ravel() + penalty * flat
        return weights @ losses + penalty / 2 * flat @ flat, gradient

    start = np.zeros(rows.shape[1] * targets.shape[1])
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    *kernel, bias = best.reshape(-1, targets.shape[1])
    return np.array(kernel), _BIAS_INPUT * bias - mean @ kernel
