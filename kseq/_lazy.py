"""Imports a package's public names on first use, so that a device needs no Keras or pandas."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], Any], list[str]]:
    """Returns the `__getattr__` and `__all__` of `package`. Its submodules are attributes too.

    `homes` maps modules, relative to `kseq`, to the space-separated names that they define.
    """
    modules = {name: f"kseq.{home}" for home, names in homes.items() for name in names.split()}

    def get_attribute(name: str) -> Any:
        if name in modules:
            return getattr(importlib.import_module(modules[name]), name)
        is_package = importlib.import_module(package).__package__ == package
        if is_package and name[:1].isalpha() and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get_attribute, sorted(modules)
