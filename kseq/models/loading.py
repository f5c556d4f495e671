"""Open a `.keras` file."""

import json
import zipfile
from collections.abc import Iterator
from typing import Any

import keras

from kseq.data.files import PathLike
from kseq.models.base import FORMAT

_FROM_KERAS = ("keras", "keras_hub", "builtins")  # Keras imports these by itself.


def load_model(path: PathLike, compile: bool = True) -> Any:
    """The model that `model.save(path)` wrote, with its vocabulary and its optimizer's state.

    No code from the file is run. So if the model has classes of yours, first import the module
    that registers them. With `compile=False` the optimizer and the loss are left out.
    """
    return load_keras_file(path, compile, plain=False)


def load_keras_file(path: PathLike, compile: bool, plain: bool) -> Any:
    """As `load_model`; but with `plain`, the model need not be kseq's."""
    try:
        with zipfile.ZipFile(path) as archive:
            saved = json.loads(archive.read("config.json"))
            whole = archive.testzip() is None
        version = saved["config"].get("format")
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError):
        whole = False
    if not whole:
        raise ValueError(f"{path} is not a whole .keras file: it is cut short, damaged or foreign.")
    if not isinstance(version, int):
        if not plain:
            raise ValueError(
                f"{path} holds a Keras model that is not kseq's. Open it with Keras; "
                "kseq can only export it."
            )
    elif version > FORMAT:
        raise ValueError(
            f"{path} has format {version}; this kseq reads up to {FORMAT}. Upgrade kseq."
        )
    for name in _own_classes(saved if compile else {**saved, "compile_config": None}):
        if keras.saving.get_registered_object(name) is None:
            raise ValueError(
                f"{path} needs {name}, which is not registered. Mark it with "
                "@keras.saving.register_keras_serializable and import its module first "
                "(for commands: --import MODULE)."
            )
    try:
        return keras.saving.load_model(path, compile=compile, safe_mode=True)
    except (TypeError, ValueError) as error:  # Keras appends the whole configuration.
        cause = str(error).rpartition("Exception encountered: ")[2].partition("Full object")[0]
        if "arbitrary code" in cause:
            cause = (
                "it holds Python code, as a Lambda layer does, which kseq does not run. If you "
                "trust it, load it with Keras and give the model to kseq.export.to_tflite."
            )
        raise ValueError(f"Cannot load {path}: {cause[:300]}") from error


def _own_classes(config: Any) -> Iterator[str]:
    """The names of the classes in a saved configuration that do not come with Keras."""
    if isinstance(config, dict):
        module = config.get("module") or ""
        if config.get("registered_name") and module.split(".")[0] not in _FROM_KERAS:
            yield config["registered_name"]
        config = list(config.values())
    if isinstance(config, list):
        for part in config:
            yield from _own_classes(part)
