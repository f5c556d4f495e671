"""The facts that `kseq inspect` shows."""

from typing import TYPE_CHECKING

from kseq import registry
from kseq.data.facts import describe_parts, format_call
from kseq.runtime.model import ExportedModel

if TYPE_CHECKING:
    import keras

# The attributes of a Keras model that are shown if it has them. Its task's `facts` add the rest.
_PARTS = ("front_end", "encoder", "decoder", "search", "calibrator")


def describe(model: "keras.Model | ExportedModel") -> dict[str, str]:
    """Describes a model as `kseq inspect` does.

    Args:
        model: A Keras model, or an exported one from `kseq.runtime.load`.

    Returns:
        Facts about the model, as text by label.
    """
    if isinstance(model, ExportedModel):
        return _file_facts(model) | model.facts()
    facts = {"model": type(model).__name__, "parameters": f"{model.count_params():,}"}
    if registry.task_name(model) == "keras":
        return facts
    parts = {name: getattr(model, name, None) for name in _PARTS}
    return facts | describe_parts(**parts) | dict(model.facts())


def _file_facts(model: ExportedModel) -> dict[str, str]:
    """Describes what every exported file has, and its search if it has one."""
    manifest = model.file.manifest
    facts = {
        "task": manifest["task"],
        "format": f"{manifest['format']}, written by kseq {manifest['kseq']}",
        "weights": {"none": "float32"}.get(manifest["quantize"], manifest["quantize"]),
        "oldest runtime": f"TensorFlow Lite {manifest['min_runtime']}",
    }
    if isinstance(search := getattr(model, "search", None), dict):
        facts["search"] = format_call(search["name"], search)
    return facts
