"""Type aliases for the values that Keras leaves untyped."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
"""A tensor of whichever backend Keras runs on."""

Shape: TypeAlias = tuple[Any, ...]
Config: TypeAlias = dict[str, Any]
