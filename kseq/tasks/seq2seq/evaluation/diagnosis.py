"""Finds out whether a model favours short outputs, why it does, and what to try."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kseq.data.batching.examples import Skipped, number_examples
from kseq.data.files import PathLike
from kseq.data.incomplete import allow_incomplete, require_complete
from kseq.data.inputs import as_pairs
from kseq.data.results import Progress, format_lines
from kseq.metrics import Reliability, text_scores
from kseq.tasks.seq2seq.evaluation.attention_maps import AttentionMap, attention_maps

if TYPE_CHECKING:
    from kseq.tasks.seq2seq.model.text_generator import TextGenerator


WIDTHS = (1, 4, 16, 64)
_MIN_PAIRS = 50
_TIE_MARGIN = 1e-3  # In nats: scores that differ by less are tied.
_SHORT_RATIO, _MAX_BLEU_DROP, _MAX_ECE = 0.95, 0.5, 2.0  # ECE is in percent.


@dataclass(frozen=True)
class Diagnosis:
    """The findings of `diagnose`. Print it for a summary, or call `write_report`.

    Attributes:
        sentences: A row for each pair and beam width: `line`, `width`, `source`, `reference`,
            `output`, the scores of these two, their lengths in characters, and `error`. That is
            "none"; "search" if the reference or another width's output scores higher; or "model".
        beams: For each width `bleu`, `chrf`, `length_ratio`, and in percent `empty`,
            `search_errors` and `model_errors`.
        tokens: A row for each reference token, given those before it: `line`, `position`, its
            `probability`, the best token's `confidence`, whether that is `correct` and whether it
            `ends`, and the attention's `entropy`. None for a global model.
        reliability: The reliability curves of "all tokens", of the "end token" where it is the
            best, of all tokens "weighted", and of each third of the tokens by entropy. It is
            empty for a global model.
        maps: The attention maps of the pair of median length.
        scores_kind: "local", "calibrated" or "global".
    """

    sentences: pd.DataFrame
    beams: pd.DataFrame
    tokens: pd.DataFrame | None
    reliability: dict[str, Reliability]
    maps: list[AttentionMap]
    scores_kind: str

    @property
    def ece(self) -> pd.Series:
        """The expected calibration error of each curve in `reliability`, in percent."""
        errors = {name: 100 * curve.error for name, curve in self.reliability.items()}
        return pd.Series(errors, dtype=float)

    @property
    def advice(self) -> str:
        """A sentence that states the length bias at the widest beam, and what to try next."""
        widest, ece = self.beams.iloc[-1], self.ece.get("all tokens", 0.0)
        drop = self.beams["bleu"].max() - widest["bleu"]
        biased = widest["length_ratio"] < _SHORT_RATIO or drop > _MAX_BLEU_DROP
        finding = (
            f"At beam {widest.name} outputs have {widest['length_ratio']:.0%} of the true length, "
            f"and BLEU is {drop:.1f} below its best"
        )
        chance = 100 * self.reliability["all tokens"].chance_error if self.reliability else 0
        if self.sentences.line.nunique() < _MIN_PAIRS:
            cure = f"but under {_MIN_PAIRS} pairs are too few to tell why, so give more"
        elif ece > max(_MAX_ECE, 2 * chance) and self.scores_kind == "local":
            cure = f"tokens' confidence is off by {ece:.1f}%, so first calibrate on held-out pairs"
        elif biased and self.scores_kind == "global":
            cure = "the model is already global, so train it longer"
        elif biased and self.scores_kind == "local":
            cure = "calibrate on held-out pairs, which holds the end token back"
        elif biased:
            cure = "it is calibrated, so search with a length penalty or try GlobalLikelihood"
        elif widest["length_ratio"] > 1 / _SHORT_RATIO:
            cure = "they are too long, so look for loops and try NoRepeats"
        else:
            cure = "there is no length bias to cure, and gains must come from data or training"
        return f"{finding}; {cure}."

    def __str__(self) -> str:
        errors = ", ".join(f"{name} {error:.1f}" for name, error in self.ece.items())
        lines = [self.beams.round(2).to_string(), errors and f"ECE, %: {errors}", self.advice]
        return "\n".join(filter(None, lines))

    def write_report(self, path: PathLike) -> None:
        """Writes one HTML page with all the plots, which needs no other file.

        Args:
            path: The file to write.
        """
        from kseq.tasks.seq2seq.evaluation.diagnosis_report import write_report

        write_report(path, self.advice, self.sentences, self.beams, self.reliability, self.maps)


def diagnose(
    model: "TextGenerator",
    sources: Iterable[str],
    targets: Iterable[str],
    widths: Sequence[int] = WIDTHS,
    *,
    strict: bool = True,
    progress: Progress | None = None,
) -> Diagnosis:
    """Measures a model's length bias, search errors and calibration on held-out pairs of text.

    Sources are not split into sentences.

    Args:
        model: A Keras `Seq2Seq` or `Ensemble`, not an exported file.
        sources: Texts that the model was not trained on.
        targets: The reference output of each source.
        widths: The beam widths to compare. No length penalty is used, as it would hide the bias.
        strict: Whether to raise `IncompleteError` if a pair is over a length limit, or has one
            empty side. The diagnosis leaves out such a pair.
        progress: A function that is called after each width, with the work done and the total.

    Returns:
        The findings, as a `Diagnosis`.
    """
    if not hasattr(model, "teacher_force"):
        raise ValueError("A diagnosis reads all tokens' scores, so it needs the .keras file.")
    if not widths or min(widths) < 1 or max(widths) > 1024:
        raise ValueError(f"A diagnosis needs beam widths from 1 to 1024, not {list(widths)}.")
    all_pairs, skipped = as_pairs(sources, targets), Skipped("pair", tolerance=1.0, quiet=True)
    rows = skipped.count_usable(model.codec.encode_rows(number_examples(all_pairs), skipped))
    usable = {row.line: pair for row, pair in rows}
    lines, (source_ids, target_ids) = list(usable), zip(*usable.values(), strict=True)
    texts = [_source_text(model, ids) for ids in source_ids]
    pairs = pd.DataFrame({"line": lines, "source": texts})
    pairs["reference"] = list(map(model.codec.as_text, target_ids))
    pairs["reference_length"] = pairs.reference.str.len()
    pairs["reference_score"] = model.score(source_ids, target_ids)

    ordered, searches = sorted(set(widths)), []
    for width in ordered:
        searches.append(pairs.assign(width=width, **_best_outputs(model, source_ids, width)))
        if progress:
            progress(sum(ordered[: len(searches)]), sum(ordered))
    sentences = _classify_errors(pd.concat(searches, ignore_index=True))
    calibration = None if model.is_global else _calibration(model, lines, source_ids, target_ids)
    tokens, reliability = calibration or (None, {})
    middle = int(np.argsort(pairs["reference_length"].to_numpy())[len(pairs) // 2])
    maps = attention_maps(model, source_ids[middle], target_ids[middle])
    beams = sentences.groupby("width").apply(_beam_summary)
    diagnosis = Diagnosis(sentences, beams, tokens, reliability, maps, model.scores_kind)
    return require_complete(diagnosis, _left_out_faults(all_pairs, usable), strict)


def _left_out_faults(pairs: Sequence[tuple[Any, Any]], used: Container[int]) -> list[str]:
    """Returns a sentence on the pairs whose lines are not `used`, if any. Empty rows are fine."""
    filled = [
        line
        for line, pair in enumerate(pairs, 1)
        if any(side.strip() if isinstance(side, str) else len(side) for side in pair)
    ]
    if not (lines := [line for line in filled if line not in used]):
        return []
    return [
        f"The diagnosis leaves out {len(lines)} of {len(filled)} pairs, in which a side is empty "
        f"or over the model's length limit: {format_lines(lines)}. Split or drop those."
    ]


def _source_text(model: "TextGenerator", ids: list[int]) -> str:
    """Returns the text of a source's ids, without its end token."""
    tokenizer = model.codec.source_tokenizer
    return tokenizer.decode(ids[:-1]) if tokenizer else " ".join(map(str, ids))


def _best_outputs(
    model: "TextGenerator", sources: Sequence[list[int]], width: int
) -> dict[str, list[Any]]:
    """Returns the columns `output` and `score`: each source's best hypothesis at this width."""
    from kseq.search import Beam, Greedy

    ratio = getattr(model.search, "length_ratio", None)
    search = Beam(width, 0.0, length_ratio=ratio) if width > 1 or model.is_global else Greedy()
    answers = allow_incomplete(model.generate, sources, search=search, constraints=())
    texts = [model.codec.as_text(ranked[0].tokens) for ranked in answers]
    return {"output": texts, "score": [ranked[0].raw_score for ranked in answers]}


def _classify_errors(sentences: pd.DataFrame) -> pd.DataFrame:
    """Returns `sentences` with the columns `length` and `error`, which `Diagnosis` describes."""
    # Lengths are in characters, since references have more rare words, and so more tokens.
    sentences = sentences.assign(length=sentences.output.str.len())
    best = sentences.groupby("line")["score"].transform("max").clip(lower=sentences.reference_score)
    causes = [sentences.output == sentences.reference, sentences.score < best - _TIE_MARGIN]
    return sentences.assign(error=np.select(causes, ["none", "search"], "model"))


def _beam_summary(rows: pd.DataFrame) -> pd.Series:
    """Returns the row of `Diagnosis.beams` for the outputs of one beam width."""
    scores = text_scores(list(rows.output), list(rows.reference))
    summary = {"bleu": scores.bleu, "chrf": scores.chrf}
    summary["length_ratio"] = rows.length.sum() / rows.reference_length.sum()
    summary["empty"] = 100 * (rows.length == 0).mean()
    for cause in ("search", "model"):
        summary[f"{cause}_errors"] = 100 * (rows.error == cause).mean()
    return pd.Series(summary)


def _calibration(
    model: "TextGenerator", lines: list[int], sources: Sequence[Any], targets: Sequence[Any]
) -> tuple[pd.DataFrame, dict[str, Reliability]]:
    """Returns `Diagnosis.tokens` and `Diagnosis.reliability`, from teacher forcing."""
    parts, weighted = {}, Reliability.of([], [])
    for index, pair in model.teacher_force(sources, targets):
        probabilities, steps = np.exp(pair.scores), np.arange(len(pair.tokens))
        best = probabilities.argmax(axis=1)
        weighted += Reliability.weighted(probabilities, pair.tokens)
        parts[index] = {
            "line": np.full_like(steps, lines[index]),
            "position": steps,
            "probability": probabilities[steps, pair.tokens],
            "confidence": probabilities[steps, best],
            "correct": best == pair.tokens,
            "ends": best == model.codec.special_ids.end,
            "entropy": pair.focus.entropy[:, 0] if pair.focus else np.full(len(steps), np.nan),
        }
    rows = [parts[index] for index in sorted(parts)]
    tokens = pd.DataFrame({name: np.concatenate([row[name] for row in rows]) for name in rows[0]})

    def curve(subset: pd.DataFrame) -> Reliability:
        return Reliability.of(subset.confidence, subset.correct)

    curves = {"all tokens": curve(tokens), "end token": curve(tokens[tokens.ends])}
    curves["weighted"] = weighted
    if tokens.entropy.notna().all():
        third = np.ceil(3 * tokens.entropy.rank(method="first", pct=True))
        for number, name in enumerate(("sharp", "middling", "diffuse"), 1):
            curves[f"{name} attention"] = curve(tokens[third == number])
    return tokens, curves
