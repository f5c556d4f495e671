"""Formats the settings of a model's parts for `kseq inspect`."""

from collections.abc import Mapping
from typing import Any


def format_call(name: str, config: Mapping[str, Any]) -> str:
    """Formats a configuration as a constructor call, such as `Beam(width=4)`."""
    shown = {
        key: value["class_name"] if isinstance(value, dict) and "class_name" in value else value
        for key, value in config.items()
        if key not in ("name", "trainable", "dtype")
    }
    return f"{name}({', '.join(f'{key}={value}' for key, value in shown.items())})"


def describe_parts(**parts: Any) -> dict[str, str]:
    """Returns a constructor call for each of `parts` that has a config, labelled by its name."""
    return {
        name.replace("_", " "): format_call(type(part).__name__, part.get_config())
        for name, part in parts.items()
        if hasattr(part, "get_config")
    }
