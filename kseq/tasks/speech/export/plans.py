"""The signatures of the recognisers' files. `checking.py` compares them with Keras."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, cast

import keras
from keras import ops

from kseq.export.generation import search_manifest, to_static_outputs
from kseq.export.plan import ExportPlan, Signature, Status
from kseq.export.text import add_detokenize
from kseq.layers.types import Tensor
from kseq.search import Search
from kseq.search.ctc import CtcSearch
from kseq.tasks.speech.data.phrases import MAX_PHRASE_TOKENS, PHRASES_A_CALL
from kseq.tasks.speech.data.whisper import DETECT, MAX_NEW_TOKENS, MAX_OPENING, MAX_SAMPLES
from kseq.tasks.speech.export import checking
from kseq.tasks.speech.model.attention import AttentionRecognizer
from kseq.tasks.speech.model.ctc import CtcRecognizer
from kseq.tasks.speech.model.recognizer import Recognizer
from kseq.tasks.speech.model.whisper import Whisper

Graph = Callable[..., dict[str, Tensor]]


def export_plan(model: Recognizer, search: Search | CtcSearch | None = None) -> ExportPlan:
    """Returns the plan of a recogniser's file, with `search` in place of the model's own."""
    if isinstance(model, CtcRecognizer):
        return ctc_plan(model, search or model.search)
    if isinstance(model, Whisper):
        return whisper_plan(model, search or model.search)
    return attention_plan(cast(AttentionRecognizer, model), search or model.search)


def ctc_plan(model: CtcRecognizer, search: Any) -> ExportPlan:
    graphs, framing, size = model.graphs(search), model.framing, model.tokenizer.vocabulary_size
    chunk = {"audio": _floats(framing.chunk_samples), "state": _floats(framing.state_size)}
    utterance = {"log_probabilities": _floats(framing.max_frames, size), "length": _integers()}
    phrases = {"phrases": _integers(PHRASES_A_CALL, MAX_PHRASE_TOKENS)}
    signatures = {
        "stream": Signature(graphs["stream"], chunk),
        "search": Signature(partial(_search, graphs["search"]), utterance),
        "match": Signature(partial(_match, graphs["match"]), utterance | phrases),
    }
    manifest = {"framing": asdict(framing)}
    plan = _plan("speech_ctc", model, search, signatures, manifest, checking.ctc_scores)
    return add_detokenize(plan, model.tokenizer, framing.max_frames, size)


def attention_plan(model: AttentionRecognizer, search: Any) -> ExportPlan:
    inputs = {"audio": _floats(model.max_samples), "length": _integers()}
    memory, _ = model.encode(ops.zeros((1, model.max_samples)), ops.zeros(1, "int32"))
    graph = partial(_transcribe, model.graphs(search)["transcribe"], memory.shape[1])
    signatures, manifest = (
        {"transcribe": Signature(graph, inputs)},
        {"max_samples": model.max_samples},
    )
    plan = _plan("speech_attention", model, search, signatures, manifest, checking.attention_scores)
    steps = search.length_limit(model.max_target_length) + 1
    return add_detokenize(plan, model.tokenizer, steps, model.decoder.vocabulary_size)


def whisper_plan(model: Whisper, search: Any) -> ExportPlan:
    inputs = {"audio": _floats(MAX_SAMPLES), "length": _integers()}
    inputs |= {"opening": _integers(MAX_OPENING), "opening_length": _integers()}
    graph = partial(_whisper, model.graphs(search)["transcribe"], model.decoder.vocabulary_size)
    manifest = {
        "max_samples": model.max_samples,
        "ids": asdict(model.ids),
        "language": model.language,
        "full_window": model.full_window,
    }
    signatures = {"transcribe": Signature(graph, inputs)}
    plan = _plan("whisper", model, search, signatures, manifest, checking.whisper_scores)
    steps = MAX_OPENING + search.length_limit(MAX_NEW_TOKENS)
    return add_detokenize(plan, model.tokenizer, steps, model.decoder.vocabulary_size)


def _plan(
    task: str,
    model: Any,
    search: Any,
    signatures: dict[str, Signature],
    manifest: dict[str, Any],
    scores: checking.Scores,
) -> ExportPlan:
    log_mel = model.front_end.log_mel
    return ExportPlan(
        task=task,
        signatures=signatures,
        manifest={
            "sample_rate": model.sample_rate,
            "tokenizer": model.tokenizer.get_config(),
            "search": search_manifest(search),
            **manifest,
        },
        prepare=checking.prepare,
        probes=partial(checking.probes, model.sample_rate),
        compare=partial(checking.compare, model, search, scores),
        exact=[one for one in (log_mel.filters, log_mel.basis) if one is not None],
    )


def _floats(*shape: int) -> keras.InputSpec:
    return keras.InputSpec("float32", (1, *shape))


def _integers(*shape: int) -> keras.InputSpec:
    return keras.InputSpec("int32", (1, *shape))


def _real_part(padded: Tensor, length: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What lies before `length`, that length made safe, and the status.

    Time then follows the input and not the limit, and a host's mistake cannot crash the file.
    """
    safe = ops.clip(length, 1, padded.shape[1])
    return (
        padded[:, : safe[0]],
        safe,
        ops.cast(ops.not_equal(safe, length), "int32") * Status.BAD_LENGTH,
    )


def _search(graph: Graph, log_probabilities: Tensor, length: Tensor) -> dict[str, Tensor]:
    *utterance, status = _real_part(log_probabilities, length)
    spelt = graph(*utterance)
    for name in ("tokens", "frames"):
        whole = ops.zeros(log_probabilities.shape[:2], "int32")
        spelt[name] = ops.slice_update(whole, ops.zeros(2, "int32"), spelt[name])
    return {**spelt, "status": status}


def _match(
    graph: Graph, log_probabilities: Tensor, length: Tensor, phrases: Tensor
) -> dict[str, Tensor]:
    *utterance, status = _real_part(log_probabilities, length)
    known = ops.clip(phrases, 0, log_probabilities.shape[2] - 1)
    status = ops.where(ops.any(ops.not_equal(known, phrases)), Status.BAD_VALUE, status)
    return {**graph(*utterance, known), "status": status}


def _transcribe(
    graph: Graph, memory_length: int, audio: Tensor, length: Tensor
) -> dict[str, Tensor]:
    *sound, status = _real_part(audio, length)
    return to_static_outputs(graph(*sound), status, memory_length)


def _whisper(
    graph: Graph, size: int, audio: Tensor, length: Tensor, opening: Tensor, opening_length: Tensor
) -> dict[str, Tensor]:
    *sound, status = _real_part(audio, length)
    _, opening_length, opening_status = _real_part(opening, opening_length)
    # Only the first token is not the model's to choose.
    known = ops.clip(opening, ops.maximum(-ops.arange(MAX_OPENING), DETECT), size - 1)
    unknown = ops.not_equal(known, opening) & (ops.arange(MAX_OPENING) < opening_length)
    status = ops.where(ops.any(unknown), Status.BAD_VALUE, ops.maximum(status, opening_status))
    return to_static_outputs(graph(*sound, known, opening_length), status, 0)
