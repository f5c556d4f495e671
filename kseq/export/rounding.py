"""The rounding of a matrix to four bits, so that its products with real inputs change least.

Columns are rounded one after another, and those still to come make up for the errors so far, as in
Frantar et al. (2023), "GPTQ: Accurate Post-Training Quantization for Generative Pre-trained
Transformers". Sweeps of coordinate descent then improve the result.
"""

from typing import NamedTuple

import numpy as np

from kseq.export import mixing

LIMIT = 7
"""The largest size of an integer. Without XNNPACK, LiteRT up to at least 2.1.2 misreads -8."""

_EPSILON = np.float32(1e-12)  # Replaces zero as a divisor.
_RANGES = np.linspace(1, 0.4, 9, dtype="float32")  # The shares of a row's range that are tried.
_BLOCK = 32  # The columns whose corrections come from one matrix product.
_ROWS_AT_ONCE = 2048  # Rows are independent, and this many stay in the processor's cache.
_SWEEPS = 2
_QUIETEST = 0.01  # An input that was silent in calibration counts as this share of the mean.
# What the error of the weights themselves counts, beside that of their products. A table that is
# also looked up needs its own values, which a product with a few strong directions would sacrifice.
_DAMPING, _TABLE_DAMPING = 0.02, 0.5


class Rounded(NamedTuple):
    """A matrix as `integers * scales[:, None] * columns`.

    If it `is_mixed`, the product of the first two is `mixed` before it meets `columns`.
    """

    integers: np.ndarray
    scales: np.ndarray
    columns: np.ndarray
    is_mixed: bool = False


def round_to_int4(
    matrix: np.ndarray,
    moments: np.ndarray | None = None,
    is_table: bool = False,
    mixes: bool = False,
) -> Rounded:
    """Returns `matrix` as integers from -7 to 7, with a scale for each row and each column.

    Args:
        matrix: The float32 weights, shape `(outputs, inputs)`.
        moments: The sum of the outer products of inputs of length 1, shape `(inputs, inputs)`.
            Without it, each value is rounded to the nearest.
        is_table: Whether the rows are also looked up.
        mixes: Whether to rotate blocks of columns first, if their number allows it.
    """
    columns = _column_sizes(matrix)
    if moments is None:
        return Rounded(*round_rows(matrix / columns), columns)
    if is_mixed := mixes and len(columns) % mixing.BLOCK == 0:
        # First, weights and inputs get like sizes, so that neither drowns the other.
        sizes = np.sqrt(np.diag(moments))
        columns = np.sqrt(columns / np.maximum(sizes, _QUIETEST * sizes.mean()), dtype="float32")
        moments = mixing.mixed(mixing.mixed(moments * columns * columns[:, None]).T) * (
            np.trace(moments) / (np.diag(moments) @ columns**2)
        )
    own = np.ones_like(columns) if is_mixed else columns
    hessian = _hessian(moments, own, _TABLE_DAMPING if is_table else _DAMPING)
    order = np.argsort(np.diag(hessian))  # The last is rounded first, when most can make up for it.
    hessian = hessian[np.ix_(order, order)]
    lower = np.linalg.cholesky(hessian)
    feedback, hessian = (lower / np.diag(lower)).astype(np.float32), hessian.astype(np.float32)
    integers, scales = np.empty(matrix.shape, np.int8), np.empty(len(matrix), np.float32)
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        values = matrix[rows] / columns
        values = (mixing.mixed(values) if is_mixed else values)[:, order]
        integers[rows, order], scales[rows] = _round_by_hessian(values, hessian, feedback)
    return Rounded(integers, scales, columns, is_mixed)


def round_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the nearest integers, and the scale of each row."""
    scales = _row_scales(matrix, np.ones(matrix.shape[1], np.float32))
    return _nearest(matrix / scales[:, None]).astype(np.int8), scales


def _column_sizes(matrix: np.ndarray) -> np.ndarray:
    """Returns the scales that give all columns the same size, among rows of the same size."""
    squares = np.square(matrix)
    sizes = np.sqrt(1 / (squares.mean(axis=1) + _EPSILON**2) @ squares / len(matrix))
    return np.asarray(np.maximum(sizes, _EPSILON), np.float32)


def _hessian(moments: np.ndarray, columns: np.ndarray, damping: float) -> np.ndarray:
    """Returns the matrix `H` for which `e @ H @ e` is the cost of the error `e` in a scaled row."""
    hessian = moments.astype(np.float64) * columns * columns[:, None]
    diagonal = np.diag(hessian) / np.diag(hessian).mean()
    # With few inputs for their width, most correlations are chance.
    trust = np.trace(moments) / (np.trace(moments) + len(moments))
    hessian *= trust / np.diag(hessian).mean()
    np.fill_diagonal(hessian, diagonal + damping)
    return np.asarray(hessian)


def _row_scales(matrix: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Returns each row's best scale, which may clip its largest values, for weighted columns."""
    largest = np.maximum(np.abs(matrix).max(axis=1), _EPSILON)
    candidates = _RANGES[:, None] * largest / np.float32(LIMIT)
    costs = []
    for scales in candidates:
        scaled = matrix / scales[:, None]
        costs.append(np.square(_nearest(scaled) - scaled) @ importance * np.square(scales))
    return np.asarray(candidates[np.argmin(costs, axis=0), range(len(matrix))])


def _round_by_hessian(
    matrix: np.ndarray, hessian: np.ndarray, feedback: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the integers and the scales of some rows."""
    scales = _row_scales(matrix, np.diag(hessian))
    values = np.ascontiguousarray(matrix.T)  # The steps below take one column at a time.
    integers = _round_in_turn(values / scales, feedback)
    for _ in range(_SWEEPS):
        scales = _refitted(scales, values, integers, hessian)
        _descend(values / scales, integers, hessian)
    return integers.T, _refitted(scales, values, integers, hessian)


def _round_in_turn(targets: np.ndarray, feedback: np.ndarray) -> np.ndarray:
    """Rounds `targets`, shape `(columns, rows)`, from the last column to the first.

    `feedback` is the Hessian's Cholesky factor with a diagonal of ones. The cost is a sum of
    squares with one term for each column, which depends only on that column and the later ones.
    """
    integers, errors = np.empty_like(targets), np.zeros_like(targets)
    for start, end in _blocks(len(targets)):
        corrected = targets[start:end] + feedback[end:, start:end].T @ errors[end:]
        for i in reversed(range(start, end)):
            within = feedback[i + 1 : end, i] @ errors[i + 1 : end]
            integers[i] = _nearest(corrected[i - start] + within)
            errors[i] = targets[i] - integers[i]
    return integers


def _descend(targets: np.ndarray, integers: np.ndarray, hessian: np.ndarray) -> None:
    """Sets each column of `integers` in turn to its best value, given all the others."""
    errors = targets - integers
    for start, end in _blocks(len(targets)):
        slopes = hessian[start:end] @ errors
        changes = np.zeros_like(slopes)
        for i in reversed(range(start, end)):
            slope = slopes[i - start] - hessian[i, start:end] @ changes
            changes[i - start] = _nearest(integers[i] + slope / hessian[i, i]) - integers[i]
        integers[start:end] += changes
        errors[start:end] -= changes


def _refitted(
    scales: np.ndarray, values: np.ndarray, integers: np.ndarray, hessian: np.ndarray
) -> np.ndarray:
    """Returns the scales of least cost for `integers`. A row of zeros keeps its scale."""
    weighted = hessian @ integers
    best = (weighted * values).sum(axis=0) / ((weighted * integers).sum(axis=0) + _EPSILON)
    return np.where(best > 0, best, scales)


def _blocks(size: int) -> list[tuple[int, int]]:
    """Returns the start and the end of each block of columns, from the last to the first."""
    return [(max(end - _BLOCK, 0), end) for end in range(size, 0, -_BLOCK)]


def _nearest(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(values).clip(-LIMIT, LIMIT))
