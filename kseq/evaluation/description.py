"""The facts that `kseq inspect` shows."""

import textwrap
from collections.abc import Mapping
from typing import Any

from kseq import runtime
from kseq.data import Codec


def describe(model: Any) -> dict[str, str]:
    """Labelled facts about a kseq model, or about what `kseq.runtime.load` returns."""
    file, task = getattr(model, "file", None), task_of(model)
    forecasts = task == "forecast"
    if isinstance(file, runtime.ModelFile):
        facts = _file_facts(file)
    else:
        facts = {"model": type(model).__name__, "parameters": f"{model.count_params():,}"}
        if task != "keras":
            facts |= _member_facts(model) if forecasts else _network_facts(model)
    if task == "keras":
        return facts
    if task == "speech":
        return facts | _speech_facts(model)
    if task in ("classify", "tag"):
        reader, names = model.reader, ", ".join(map(str, model.labels))
        facts["input"] = f"at most {reader.max_length} {reader.unit} at a time"
        return facts | {"labels": f"{len(model.labels):,}: {textwrap.shorten(names, 200)}"}
    if task == "parse":
        codec = model.codec
        facts["input"] = f"at most {codec.reader.max_length} words at a time"
        return facts | {"labels": f"{len(codec.labels):,} of phrases, {len(codec.tags):,} of words"}
    if task == "caption":
        facts["input"] = f"{model.codec.image_size} by {model.codec.image_size} pixels"
        return facts | {"text": f"{model.codec.vocabulary_size:,} tokens"}
    if task == "reply":
        facts["replies"] = f"{len(model.replies):,}"
    return facts | (model.schema.facts() if forecasts else _codec_facts(model.codec))


def task_of(model: Any) -> str:
    """As `kseq train` names it, or "keras" for a plain Keras model."""
    return str(model.task) if hasattr(model, "export_plan") or hasattr(model, "file") else "keras"


def _member_facts(model: Any) -> dict[str, str]:
    return {
        f"network {number}": _as_call(type(network).__name__, network.get_config())
        for number, network in enumerate(model.networks, 1)
    }


def _network_facts(model: Any) -> dict[str, str]:
    names = (
        "front_end",
        "encoder",
        "decoder",
        "context_encoder",
        "reply_encoder",
        "crf",
        "search",
        "calibrator",
    )
    parts = {name.replace("_", " "): getattr(model, name, None) for name in names}
    facts = {
        name: _as_call(type(part).__name__, part.get_config())
        for name, part in parts.items()
        if part
    }
    if corrections := getattr(model, "corrections", None):
        facts["corrections"] = f"{len(corrections.keys):,} slots"
    if hasattr(model, "members"):
        facts["members"] = ", ".join(type(one.decoder).__name__ for one in model.members)
    if hasattr(model, "scores_kind"):
        facts |= _scores_facts(model.scores_kind, [type(one).__name__ for one in model.constraints])
    shortlist = getattr(model, "shortlist", None)
    return facts | _shortlist_facts(shortlist and len(shortlist))


def _speech_facts(model: Any) -> dict[str, str]:
    rate, tokenizer = model.sample_rate, model.tokenizer
    facts = {
        "sound": f"{rate} Hz",
        "text": f"{tokenizer.vocabulary_size:,} {tokenizer.kind} tokens",
    }
    if framing := getattr(model, "framing", None):
        delay = framing.delay_frames * framing.frame_samples
        facts["stream"] = f"chunks of {framing.chunk_samples / rate} s, {delay / rate} s behind"
    else:
        facts["sound"] += f", {model.max_samples / rate:g} s at a time"
    if hasattr(model, "language"):
        facts["language"] = model.language or "detected"
        facts["short clips"] = "padded to 30 s" if model.full_window else "read at their length"
    return facts


def _file_facts(file: runtime.ModelFile) -> dict[str, str]:
    manifest = file.manifest
    facts = {
        "task": manifest["task"],
        "format": f"{manifest['format']}, written by kseq {manifest['kseq']}",
        "weights": {"none": "float32"}.get(manifest["quantize"], manifest["quantize"]),
        "oldest runtime": f"TensorFlow Lite {manifest['min_runtime']}",
    }
    if "search" in manifest:
        facts["search"] = _as_call(manifest["search"]["name"], manifest["search"])
        facts |= _shortlist_facts(manifest.get("shortlist_size"))
    if "scores" in manifest:
        facts |= _scores_facts(manifest["scores"], manifest["constraints"])
    for name, length in manifest.get("lengths", {}).items():
        facts[name] = f"{length['min']} to {length['max']} steps of {', '.join(length['inputs'])}"
    return facts


def _codec_facts(codec: Codec) -> dict[str, str]:
    facts = {}
    for side in ("source", "target"):
        tokenizer = getattr(codec, f"{side}_tokenizer")
        facts[side] = (
            f"{getattr(codec, f'{side}_vocabulary_size'):,} "
            f"{f'{tokenizer.kind} tokens' if tokenizer else 'ids'}, "
            f"at most {getattr(codec, f'max_{side}_length')} at a time"
        )
    if codec.source_prefix:
        facts["prefix"] = repr(codec.source_prefix)
    if codec.translation_prefixes:
        facts["translation prefixes"] = ", ".join(map(repr, codec.translation_prefixes))
    splitting = {True: "one at a time", False: "not split", None: "split only to translate"}
    facts["sentences"] = splitting[codec.split_sentences]
    return facts


def _scores_facts(kind: str, constraints: list[str]) -> dict[str, str]:
    return {"scores": kind} | ({"constraints": ", ".join(constraints)} if constraints else {})


def _shortlist_facts(size: int | None) -> dict[str, str]:
    return {} if size is None else {"shortlist": f"{size:,} tokens"}


def _as_call(name: str, config: Mapping[str, Any]) -> str:
    shown = {
        key: value["class_name"] if isinstance(value, dict) and "class_name" in value else value
        for key, value in config.items()
        if key not in ("name", "trainable", "dtype")
    }
    return f"{name}({', '.join(f'{key}={value}' for key, value in shown.items())})"
