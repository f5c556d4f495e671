"""Change a setting of Keras's objects for a while."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def patched(objects: Iterable[Any], name: str, value: Any) -> Iterator[None]:
    """Returns a context in which the attribute `name` of each of `objects` is `value`.

    Raises:
        AttributeError: If an object lacks the attribute. No object is then changed.
    """
    originals = [(one, getattr(one, name)) for one in objects]
    for one, _ in originals:
        setattr(one, name, value)
    try:
        yield
    finally:
        for one, original in originals:
            setattr(one, name, original)
