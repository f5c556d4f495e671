"""The base classes of the tasks' Keras models, and the loading of `.keras` files."""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.models.base import TaskModel as TaskModel

_HOMES = {"models.base": "TaskModel"}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
