"""Temporary changes to the attributes of objects."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def patched(objects: Iterable[object], name: str, value: object) -> Iterator[None]:
    """Returns a context in which the attribute `name` of each of `objects` is `value`.

    Raises:
        AttributeError: If an object lacks the attribute. No object is then changed.
    """
    originals = [(owner, getattr(owner, name)) for owner in objects]
    for owner, _ in originals:
        setattr(owner, name, value)
    try:
        yield
    finally:
        for owner, original in originals:
            setattr(owner, name, original)
