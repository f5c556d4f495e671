"""Open the model that a command names, with the settings that its options change."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from kseq.cli.command import flag, negated, refuse


def check_exist(*paths: str | None) -> None:
    """A wrong path is refused before the seconds that Keras takes to import."""
    for path in paths:
        if path not in (None, "-"):
            Path(str(path)).stat()


def check_not_input(out: Path, *inputs: str | Path | None) -> None:
    """Refuses an output that is one of the command's `inputs`, under any name or link."""
    for path in inputs:
        if path is not None and out.exists() and Path(path).exists() and out.samefile(path):
            raise ValueError(f"Writing {out} would destroy the input {path}. Name another output.")


def import_modules(names: list[str] | None) -> None:
    for name in names or ():
        path = Path(name)
        folder, module = Path(), name
        if path.suffix == ".py":
            folder, module = path.resolve(strict=True).parent, path.stem
        if module.startswith("."):
            raise ValueError(f"Cannot import {name}. Give a module's name, or a path as in x.py.")
        sys.path.insert(0, str(folder.resolve()))
        try:
            found = importlib.import_module(module)
        except ModuleNotFoundError as error:
            advice = " Give its path, as in x.py." * module.startswith(error.name or "")
            raise ValueError(f"Cannot import {name}: {error}.{advice}") from error
        if path.suffix == ".py" and getattr(found, "__file__", None) != str(path.resolve()):
            raise ValueError(f"Cannot import {name}: another module is called {module}. Rename it.")


def open_keras(
    path: Path, imports: list[str] | None, compile: bool = False, plain: bool = False
) -> Any:
    """With `plain`, the model need not be kseq's."""
    if path.suffix != ".keras":
        raise ValueError(f"{path} is not a .keras file, which `kseq train` writes.")
    path.stat()  # A wrong path is refused before the seconds that Keras takes to import.
    from kseq.models.loading import load_keras_file

    import_modules(imports)
    return load_keras_file(path, compile, plain)


def change(model: Any, **settings: Any) -> Any:
    for name, value in settings.items():
        if not hasattr(model, name):
            refuse(model, **{name: value})
        elif value is not None:
            setattr(model, name, value)
    return model


def open_model(path: Path, imports: list[str] | None, threads: int, plain: bool = False) -> Any:
    """A model from a file of either kind. With `plain`, it need not be kseq's."""
    if path.suffix == ".keras":
        return open_keras(path, imports, plain=plain)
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


def change_file(model: Any, path: Path, split_sentences: bool | None = None, **asked: Any) -> None:
    """`change`, for an exported model. What is in its graph can only be confirmed."""
    manifest = model.file.manifest
    if split_sentences is not None:
        if split_sentences and "OneOf" in manifest.get("constraints", ()):
            raise ValueError(f"{path} has constraints on whole outputs, so it cannot split lines.")
        model.codec = replace(model.codec, split_sentences=split_sentences)
    if asked.pop("replies", None) is not None:
        raise ValueError("A .tflite file gets its --replies from `kseq export`.")
    fixed = {**manifest, **manifest.get("codec", {})}
    if "reader" in fixed:
        fixed["max_source_length"] = fixed["reader"]["max_length"]
    refuse(model, **{name: value for name, value in asked.items() if name not in fixed})
    confirm(path, fixed, asked)


def confirm(path: Path, fixed: dict[str, Any], asked: dict[str, Any]) -> None:
    """Refuse what is `asked` of a file that was exported with something else."""
    for name, value in asked.items():
        if value is not None and value != fixed.get(name):
            raise ValueError(
                f"{path} was exported with {_typed(name, fixed.get(name))}. "
                f"Run `kseq export` with {_typed(name, value)}, or use the .keras file."
            )


def _typed(name: str, value: Any) -> str:
    if value is None:
        return f"no {flag(name)}"
    if isinstance(value, bool):
        return flag(name if value else negated(name))
    return f"{flag(name)} {value}"
