"""Functions that check a command's paths, load its model and apply its options to the model."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from kseq.cli.command import flag, negated_name, refuse_options


def check_files_exist(*paths: str | None) -> None:
    """Raises `OSError` for a missing file. Call it before importing Keras, which takes seconds."""
    for path in paths:
        if path not in (None, "-"):
            Path(str(path)).stat()


def check_not_input(out: Path, *inputs: str | Path | None) -> None:
    """Raises `ValueError` if `out` is the same file as one of `inputs`, under any name or link."""
    for path in inputs:
        if path is not None and out.exists() and Path(path).exists() and out.samefile(path):
            raise ValueError(f"Writing {out} would destroy the input {path}. Name another output.")


def import_modules(names: list[str] | None) -> None:
    """Imports the modules, `.py` files or package folders that `--import` names."""
    for name in names or ():
        path = Path(name)
        folder, module = Path(), name
        if path.name == "__init__.py":
            path = path.parent
        if path.suffix == ".py" or (path / "__init__.py").exists():
            folder, module = path.resolve(strict=True).parent, path.stem
        if module.startswith("."):
            raise ValueError(f"Cannot import {name}. Give a module's name, or a path as in x.py.")
        sys.path.insert(0, str(folder.resolve()))
        try:
            imported = importlib.import_module(module)
        except ModuleNotFoundError as error:
            advice = " Give its path, as in x.py or a package's folder." * module.startswith(
                error.name or ""
            )
            raise ValueError(f"Cannot import {name}: {error}.{advice}") from error
        if path.suffix == ".py" and getattr(imported, "__file__", None) != str(path.resolve()):
            raise ValueError(f"Cannot import {name}: another module is called {module}. Rename it.")


def load_keras_model(
    path: Path, imports: list[str] | None, compile: bool = False, plain: bool = False
) -> Any:
    """Imports the user's modules, and loads a `.keras` file. `plain` allows any Keras model."""
    if path.suffix != ".keras":
        raise ValueError(f"{path} is not a .keras file, which `kseq train` writes.")
    path.stat()  # Refuses a wrong path before Keras is imported, which takes seconds.
    from kseq.models.loading import load_keras_file

    import_modules(imports)
    return load_keras_file(path, compile, plain)


def load_or_import(source: Path) -> Any:
    """Loads a `.keras` file with its optimizer, or imports a checkpoint's hub name or folder."""
    if source.suffix in (".keras", ".tflite") or source.is_file():
        return load_keras_model(source, None, compile=True)
    from kseq.pretrained import import_model

    return import_model(source.as_posix())


def apply_settings(model: Any, **settings: Any) -> Any:
    """Sets the attributes in `settings` that are not None, and returns `model`.

    Raises:
        ValueError: If an option was set for which the model has no attribute.
    """
    for name, value in settings.items():
        if not hasattr(model, name):
            refuse_options(model, **{name: value})
        elif value is not None:
            setattr(model, name, value)
    return model


def open_model(path: Path, imports: list[str] | None, threads: int, plain: bool = False) -> Any:
    """Loads a `.keras` or a `.tflite` file. `plain` allows a model that is not kseq's."""
    if path.suffix == ".keras":
        return load_keras_model(path, imports, plain=plain)
    if path.suffix != ".tflite":
        raise ValueError(f"{path} is not a model: expected a .keras or a .tflite file.")
    from kseq.runtime.model import load

    import_modules(imports)
    model = load(path, threads)
    if model.task == "keras" and not plain:
        raise ValueError(
            f"{path} holds a plain Keras model, which takes arrays. "
            "Run it from Python, with kseq.runtime.load(path).predict(x)."
        )
    return model


def apply_exported_settings(model: Any, path: Path, **settings: Any) -> None:
    """Applies `settings` to an exported model. Those fixed at export must match the file's."""
    manifest = model.file.manifest
    for name in ("split_sentences", "is_translator"):
        if (value := settings.pop(name, None)) is not None:
            if value and "OneOf" in manifest.get("constraints", ()):
                raise ValueError(
                    f"{path} has constraints on whole outputs, so it cannot split lines."
                )
            model.codec = replace(model.codec, **{name: value})
    if settings.pop("replies", None) is not None:
        raise ValueError("A .tflite file gets its --replies from `kseq export`.")
    if not settings:
        return
    exported = {**manifest, **manifest.get("codec", {})}
    if "max_length" in exported.get("reader", ()):
        exported["max_source_length"] = exported["reader"]["max_length"]
    refuse_options(
        model, **{name: value for name, value in settings.items() if name not in exported}
    )
    check_exported_with(path, exported, settings)


def check_exported_with(path: Path, exported: dict[str, Any], settings: dict[str, Any]) -> None:
    """Raises `ValueError` if one of `settings` differs from the value that was `exported`."""
    for name, value in settings.items():
        if value is not None and value != exported.get(name):
            raise ValueError(
                f"{path} was exported with {_format_option(name, exported.get(name))}. "
                f"Run `kseq export` with {_format_option(name, value)}, or use the .keras file."
            )


def _format_option(name: str, value: object) -> str:
    """Returns an option as the user would type it, such as `--beam 4`."""
    if value is None:
        return f"no {flag(name)}"
    if isinstance(value, bool):
        return flag(name if value else negated_name(name))
    return f"{flag(name)} {value}"
