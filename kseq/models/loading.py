"""The loading of `.keras` files."""

import warnings
from collections.abc import Iterator
from typing import Any

import keras

from kseq import registry
from kseq._keras_internals import saved_layer_name, saved_weight_paths
from kseq.data.files import PathLike
from kseq.layers.types import Config
from kseq.models.archive import damage_error, read_archive
from kseq.models.base import FORMAT, TaskModel

_KERAS_PACKAGES = ("keras", "keras_hub", "builtins")  # Keras imports these by itself.


def load_model(path: PathLike, compile: bool = True) -> Any:
    """Loads a model that `model.save(path)` wrote, with its vocabulary and optimizer state.

    No code from the file is run. So if the model has classes of yours, first import the module
    that registers them.

    Args:
        path: The `.keras` file.
        compile: Whether to restore the optimizer and the loss too.

    Returns:
        The model, of the class that it was saved from.

    Raises:
        ValueError: If the file is damaged, was changed after saving, or is not a kseq model.
    """
    return load_keras_file(path, compile, plain=False)


def load_keras_file(path: PathLike, compile: bool, plain: bool) -> Any:
    """Loads a model as `load_model` does. With `plain`, it may be any Keras model."""
    archive = read_archive(path)
    registry.import_from_each_task("model")  # This registers their classes with Keras.
    version = archive.config["config"].get("format")
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"{path} has format {version}; this kseq reads up to {FORMAT}. Upgrade kseq."
        )
    if not isinstance(version, int) and not plain:
        raise ValueError(
            f"{path} holds a Keras model that is not kseq's. Open it with Keras; "
            "kseq can only export it."
        )
    config = archive.config if compile else {**archive.config, "compile_config": None}
    model = _deserialize(path, compile, _custom_classes(path, config))
    if not isinstance(model, keras.Model if plain else TaskModel):
        raise damage_error(path, "its config.json describes no model")
    if archive.weight_paths is not None:
        # Keras ignores stored weights that no layer asks for.
        for name in sorted(archive.weight_paths - saved_weight_paths(model)):
            if not _is_training_state(name, archive.config):
                raise damage_error(path, f"its config.json has no layer for the weight {name}")
    return model


def _deserialize(path: PathLike, compile: bool, classes: dict[str, Any]) -> Any:
    """Loads the file with Keras in safe mode, and turns a failure into a short `ValueError`."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Skipping nested container")  # It would stay random.
            return keras.saving.load_model(path, classes, compile=compile, safe_mode=True)
    except MemoryError:
        raise
    except Exception as error:  # A constructor may raise anything on a damaged configuration.
        # Keras appends the whole configuration.
        cause = str(error).rpartition("Exception encountered: ")[2].partition("Full ")[0]
        if "arbitrary code" in cause:
            cause = (
                "it holds Python code, as a Lambda layer does, which kseq does not run. If you "
                "trust it, load it with Keras and give the model to kseq.export.to_tflite."
            )
        elif "objects could not be loaded" in cause or isinstance(error, UserWarning):
            cause = (
                "its weights do not fit its layers. Copy it again; or, if it has classes of "
                "yours, import them as they were when it was saved."
            )
        elif not isinstance(error, TypeError | ValueError):
            cause = f"it is damaged ({type(error).__name__}: {cause[:200]}). Copy it again."
        raise ValueError(f"Cannot load {path}: {' '.join(cause.split())[:300]}") from error


def _is_training_state(weight_path: str, config: Config) -> bool:
    """Returns whether a stored weight belongs to an optimizer or to the objective."""
    owner = weight_path.removeprefix("layers/").partition("/")[0]
    match config:
        case {"compile_config": {"objective": {"class_name": str(objective)}}}:
            if owner in ("objective", saved_layer_name(objective)):
                return True
    return "optimizer" in weight_path


def _custom_classes(path: PathLike, config: Config) -> dict[str, Any]:
    """Returns the classes that `config` names and that Keras lacks, by their names in it."""
    registered, classes = keras.saving.get_custom_objects(), {}
    for name in _custom_names(config):
        # A class that was registered only after saving is in the file without its package.
        namesakes = [value for key, value in registered.items() if key.endswith(f">{name}")]
        classes[name] = keras.saving.get_registered_object(name)
        if classes[name] is None and len(namesakes) == 1:
            classes[name] = namesakes[0]
        if classes[name] is None:
            raise ValueError(
                f"{path} needs {name}, which is not registered. Mark it with "
                "@keras.saving.register_keras_serializable and import its module first "
                "(for commands: --import MODULE)."
            )
    return classes


def _custom_names(config: object) -> Iterator[str]:
    """Yields the registered name of each class in `config` that is not one of Keras's own."""
    if isinstance(config, dict):
        name, package = config.get("registered_name"), str(config.get("module")).split(".")[0]
        if name and isinstance(name, str) and package not in _KERAS_PACKAGES:
            yield name
        config = list(config.values())
    if isinstance(config, list):
        for part in config:
            yield from _custom_names(part)
