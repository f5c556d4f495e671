"""Keep a user's corrections through a change of the weights that their keys came from."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def renewing_corrections(model: Any) -> Iterator[None]:
    """Sets the model's corrections aside, and remembers them again with its new weights."""
    memory, model.corrections = model.corrections, None
    cases = (memory.cases or [None]) if memory else []
    if None in cases:
        warnings.warn(
            "Some corrections were saved without their texts, so they cannot follow the new "
            "weights. Remember them again.",
            stacklevel=2,
        )
    try:
        yield
    finally:
        for case in filter(None, cases):
            model.remember(*case)
