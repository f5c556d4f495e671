"""The facts that `kseq inspect` shows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kseq import registry
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel

if TYPE_CHECKING:
    import keras

# The attributes of a Keras model that are shown, if it has them.
_PARTS = "front_end encoder decoder context_encoder reply_encoder crf search calibrator"


def describe(model: "keras.Model | ExportedModel") -> dict[str, str]:
    """Describes a model as `kseq inspect` does.

    Args:
        model: A Keras model, or an exported one from `kseq.runtime.load`.

    Returns:
        Facts about the model, as text by label.
    """
    if isinstance(model, ExportedModel):
        return _file_facts(model.file) | model.facts()
    facts = {"model": type(model).__name__, "parameters": f"{model.count_params():,}"}
    is_plain = registry.task_name(model) == "keras"
    return facts if is_plain else facts | _network_facts(model) | model.facts()


def _network_facts(model: "keras.Model") -> dict[str, str]:
    """Describes the networks, search and decoding settings of a kseq Keras model."""
    parts = {name.replace("_", " "): getattr(model, name, None) for name in _PARTS.split()}
    for number, network in enumerate(getattr(model, "networks", ()), 1):
        parts[f"network {number}"] = network
    facts = {}
    for name, part in parts.items():
        if part:
            facts[name] = _format_call(type(part).__name__, part.get_config())
    if corrections := getattr(model, "corrections", None):
        facts["corrections"] = f"{len(corrections.keys):,} slots"
    if hasattr(model, "members"):
        facts["members"] = ", ".join(type(member.decoder).__name__ for member in model.members)
    if hasattr(model, "scores_kind"):
        facts |= _scores_facts(model.scores_kind, [type(c).__name__ for c in model.constraints])
    shortlist = getattr(model, "shortlist", None)
    return facts | _shortlist_facts(shortlist and len(shortlist))


def _file_facts(file: ModelFile) -> dict[str, str]:
    """Describes the task-independent entries of an exported file's manifest."""
    manifest = file.manifest
    facts = {
        "task": manifest["task"],
        "format": f"{manifest['format']}, written by kseq {manifest['kseq']}",
        "weights": {"none": "float32"}.get(manifest["quantize"], manifest["quantize"]),
        "oldest runtime": f"TensorFlow Lite {manifest['min_runtime']}",
    }
    if "search" in manifest:
        facts["search"] = _format_call(manifest["search"]["name"], manifest["search"])
        facts |= _shortlist_facts(manifest.get("shortlist_size"))
    if "scores" in manifest:
        facts |= _scores_facts(manifest["scores"], manifest["constraints"])
    for name, length in manifest.get("lengths", {}).items():
        facts[name] = f"{length['min']} to {length['max']} steps of {', '.join(length['inputs'])}"
    return facts


def _scores_facts(kind: str, constraints: list[str]) -> dict[str, str]:
    return {"scores": kind} | ({"constraints": ", ".join(constraints)} if constraints else {})


def _shortlist_facts(size: int | None) -> dict[str, str]:
    return {} if size is None else {"shortlist": f"{size:,} tokens"}


def _format_call(name: str, config: Mapping[str, Any]) -> str:
    """Formats a configuration as a constructor call, such as `Beam(width=4)`."""
    shown = {
        key: value["class_name"] if isinstance(value, dict) and "class_name" in value else value
        for key, value in config.items()
        if key not in ("name", "trainable", "dtype")
    }
    return f"{name}({', '.join(f'{key}={value}' for key, value in shown.items())})"
