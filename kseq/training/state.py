"""All the variables of a run: the weights, the random state and the optimizer's."""

from collections.abc import Iterable

import keras
import numpy as np


def run_variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]


def finite_state(model: keras.Model) -> list[np.ndarray] | None:
    """A copy of their values, or None if one is not finite."""
    values = [np.array(keras.ops.convert_to_numpy(one)) for one in run_variables(model)]
    return values if all(np.isfinite(value).all() for value in values) else None


def set_state(model: keras.Model, values: Iterable[np.ndarray]) -> None:
    for variable, value in zip(run_variables(model), values, strict=True):
        variable.assign(value)
