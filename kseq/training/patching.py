"""Change a setting of Keras's objects for a while."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def patched(objects: Iterable[Any], name: str, value: Any) -> Iterator[None]:
    """Give each of `objects` that has the attribute `name` this `value`, and then its own again."""
    originals = [(one, getattr(one, name)) for one in objects if hasattr(one, name)]
    for one, _ in originals:
        setattr(one, name, value)
    try:
        yield
    finally:
        for one, original in originals:
            setattr(one, name, original)
