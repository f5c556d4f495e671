"""Let `keras.saving.load_model` find kseq's classes, although `import kseq` imports no Keras.

Keras imports no other package while it loads a file. It only looks names up in its registry, which
holds kseq's classes once the tasks' models have been imported.
"""

import functools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from kseq.registry import import_from_each_task

_REGISTRY = "keras.src.saving.object_registration"


def register_with_keras() -> None:
    """Register kseq's classes now if Keras is imported, and otherwise when Keras asks for one."""
    if sys.modules.get("keras"):
        import_from_each_task("model")
    else:
        sys.meta_path.insert(0, _RegistryFinder())


class _RegistryFinder:
    """An import hook that applies `_import_on_lookup` to Keras's registry when that is imported.

    It cannot import the models at that moment, since Keras, and often TensorFlow or a package
    of kseq, is still only partly imported.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _REGISTRY else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def exec_module(registry: ModuleType) -> None:
                execute(registry)
                _import_on_lookup(registry)

            loader.exec_module = exec_module
        return spec


def _import_on_lookup(registry: Any) -> None:
    look_up = registry.get_registered_object

    @functools.wraps(look_up)
    def get_registered_object(name: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(name, str) and name.startswith("kseq>"):
            import_from_each_task("model")
        return look_up(name, *args, **kwargs)

    registry.get_registered_object = get_registered_object
