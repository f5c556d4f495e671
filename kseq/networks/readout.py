"""Ridge regression, which fits the output layer of a reservoir in closed form."""

import numpy as np


def ridge_readout(
    states: np.ndarray, targets: np.ndarray, ridge: float = 1e-3
) -> tuple[np.ndarray, np.ndarray]:
    """Fits the weights of a `Dense` layer from `states` to `targets`, by ridge regression.

    The weights minimise the squared error plus `ridge` times the squared norm of the kernel. The
    bias is not penalised.

    Args:
        states: The layer's inputs, shape `(rows, units)`.
        targets: The desired outputs, shape `(rows, outputs)`.
        ridge: The strength of the penalty.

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
    mean = states.mean(axis=0, dtype="float64")
    centred = states - mean
    kernel = np.linalg.solve(centred.T @ centred + ridge * np.eye(len(mean)), centred.T @ targets)
    return kernel, targets.mean(axis=0) - mean @ kernel
