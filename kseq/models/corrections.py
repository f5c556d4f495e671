"""A user's corrections: their description, and their renewal when the weights change."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from kseq.layers import Memory


class Correctable(Protocol):
    """A model with `remember`, which stores a user's corrections in `corrections`."""

    corrections: Memory | None

    def remember(self, *args: Any, **kwargs: Any) -> object: ...


def describe_corrections(memory: Memory | None) -> dict[str, str]:
    """Returns the entry of a model's `facts` for its corrections, if it has any."""
    return {"corrections": f"{len(memory.keys):,} slots"} if memory else {}


@contextmanager
def renewing_corrections(model: Correctable) -> Iterator[None]:
    """Returns a context that removes the model's corrections, and remembers them again on exit."""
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
