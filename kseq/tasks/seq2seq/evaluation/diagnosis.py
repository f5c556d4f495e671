"""Whether a model favours short outputs, why, and what to try."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kseq.data.batching.examples import Skipped, numbered
from kseq.data.files import PathLike
from kseq.data.incomplete import allow_incomplete, require_complete
from kseq.data.inputs import as_pairs
from kseq.data.results import Progress, name_lines
from kseq.metrics import Reliability, text_scores
from kseq.tasks.seq2seq.evaluation.attention_maps import AttentionMap, attention_maps

if TYPE_CHECKING:
    from kseq.tasks.seq2seq.model.text_generator import TextGenerator


WIDTHS = (1, 4, 16, 64)
_FEWEST = 50  # Pairs, for advice.
_MARGIN = 1e-3  # In nats: scores that differ by less are tied.
_SHORT, _FALL, _MISCALIBRATED = 0.95, 0.5, 2.0  # A length ratio, points of BLEU, percent of ECE.


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` found. Print it for a summary, or call `write_report`.

    Attributes:
        sentences: A row for each pair and beam width: `line`, `width`, `source`, `reference`,
            `output`, the scores of these two, their lengths in characters, and `error`. That is
            "none"; "search" if the reference or another width's output scores higher; or "model".
        beams: For each width `bleu`, `chrf`, `length_ratio`, and in percent `empty`,
            `search_errors` and `model_errors`.
        tokens: A row for each reference token, given those before it: `line`, `position`, its
            `probability`, the best token's `confidence`, whether that is `correct` and whether it
            `ends`, and the attention's `entropy`. None for a global model.
        reliability: Of "all tokens", the "end token" where it is the best, all tokens "weighted",
            and each third of the tokens by entropy. Empty for a global model.
        maps: Attention on the pair of median length.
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
        """The calibration error of each of `reliability`, in percent."""
        return pd.Series(
            {name: 100 * one.error for name, one in self.reliability.items()}, dtype=float
        )

    @property
    def advice(self) -> str:
        """One sentence."""
        widest, ece = self.beams.iloc[-1], self.ece.get("all tokens", 0.0)
        fall = self.beams["bleu"].max() - widest["bleu"]
        biased = widest["length_ratio"] < _SHORT or fall > _FALL
        finding = (
            f"At beam {widest.name} outputs have {widest['length_ratio']:.0%} of the true length, "
            f"and BLEU is {fall:.1f} below its best"
        )
        chance = 100 * self.reliability["all tokens"].chance_error if self.reliability else 0
        if self.sentences.line.nunique() < _FEWEST:
            cure = f"but under {_FEWEST} pairs are too few to tell why, so give more"
        elif ece > max(_MISCALIBRATED, 2 * chance) and self.scores_kind == "local":
            cure = f"tokens' confidence is off by {ece:.1f}%, so first calibrate on held-out pairs"
        elif biased and self.scores_kind == "global":
            cure = "the model is already global, so train it longer"
        elif biased and self.scores_kind == "local":
            cure = "calibrate on held-out pairs, which holds the end token back"
        elif biased:
            cure = "it is calibrated, so search with a length penalty or try GlobalLikelihood"
        elif widest["length_ratio"] > 1 / _SHORT:
            cure = "they are too long, so look for loops and try NoRepeats"
        else:
            cure = "there is no length bias to cure, and gains must come from data or training"
        return f"{finding}; {cure}."

    def __str__(self) -> str:
        errors = ", ".join(f"{name} {error:.1f}" for name, error in self.ece.items())
        lines = [self.beams.round(2).to_string(), errors and f"ECE, %: {errors}", self.advice]
        return "\n".join(filter(None, lines))

    def write_report(self, path: PathLike) -> None:
        """One HTML page with all the plots, which needs no other file."""
        from kseq.tasks.seq2seq.evaluation.diagnosis_report import write_report

        write_report(self, path)


def diagnose(
    model: "TextGenerator",
    sources: Iterable[str],
    targets: Iterable[str],
    widths: Sequence[int] = WIDTHS,
    *,
    strict: bool = True,
    progress: Progress | None = None,
) -> Diagnosis:
    """Examine a Keras `Seq2Seq` or `Ensemble` on held-out pairs of text.

    Each of `widths` is searched with no penalty, which would hide the bias. Sources are not
    split. A pair that is over a length limit, or has one empty side, is left out; if `strict`,
    that raises `IncompleteError`.
    """
    if not hasattr(model, "follow"):
        raise ValueError("A diagnosis reads all tokens' scores, so it needs the .keras file.")
    if not widths or min(widths) < 1 or max(widths) > 1024:
        raise ValueError(f"A diagnosis needs beam widths from 1 to 1024, not {list(widths)}.")
    given, skipped = as_pairs(sources, targets), Skipped("pair", tolerance=1.0, quiet=True)
    rows = skipped.counting(model.codec.encode_rows(numbered(given), skipped))
    usable = {row.line: pair for row, pair in rows}
    lines, (source_ids, target_ids) = list(usable), zip(*usable.values(), strict=True)
    pairs = pd.DataFrame(
        {"line": lines, "source": [_source_text(model, one) for one in source_ids]}
    )
    pairs["reference"] = list(map(model.codec.as_text, target_ids))
    pairs["reference_length"] = pairs.reference.str.len()
    pairs["reference_score"] = model.score(source_ids, target_ids)

    ordered, searches = sorted(set(widths)), []
    for width in ordered:
        searches.append(pairs.assign(width=width, **_outputs(model, source_ids, width)))
        if progress:
            progress(sum(ordered[: len(searches)]), sum(ordered))
    sentences = _with_errors(pd.concat(searches, ignore_index=True))
    tokens, reliability = (
        (None, {}) if model.is_global else _calibration(model, lines, source_ids, target_ids)
    )
    middle = int(np.argsort(pairs["reference_length"].to_numpy())[len(pairs) // 2])
    maps = attention_maps(model, source_ids[middle], target_ids[middle])
    beams = sentences.groupby("width").apply(_beam_summary)
    diagnosis = Diagnosis(sentences, beams, tokens, reliability, maps, model.scores_kind)
    return require_complete(diagnosis, _left_out(given, usable), strict)


def _left_out(pairs: Sequence[tuple[Any, Any]], used: Container[int]) -> list[str]:
    """Returns a sentence on the pairs that are not `used`, if any. An empty row is no loss."""
    filled = [
        line
        for line, pair in enumerate(pairs, 1)
        if any(side.strip() if isinstance(side, str) else len(side) for side in pair)
    ]
    if not (lines := [line for line in filled if line not in used]):
        return []
    return [
        f"The diagnosis leaves out {len(lines)} of {len(filled)} pairs, in which a side is empty "
        f"or over the model's length limit: {name_lines(lines)}. Split or drop those."
    ]


def _source_text(model: "TextGenerator", ids: list[int]) -> str:
    tokenizer = model.codec.source_tokenizer
    return tokenizer.decode(ids[:-1]) if tokenizer else " ".join(map(str, ids))


def _outputs(
    model: "TextGenerator", sources: Sequence[list[int]], width: int
) -> dict[str, list[Any]]:
    from kseq.search import Beam, Greedy

    ratio = getattr(model.search, "length_ratio", None)
    search = Beam(width, 0.0, length_ratio=ratio) if width > 1 or model.is_global else Greedy()
    answers = allow_incomplete(model.generate, sources, search=search, constraints=())
    found = [hypotheses[0] for hypotheses in answers]
    return {
        "output": [model.codec.as_text(one.tokens) for one in found],
        "score": [one.raw_score for one in found],
    }


def _with_errors(sentences: pd.DataFrame) -> pd.DataFrame:
    # Not in tokens: references have more rare words, and so more tokens for their length.
    sentences = sentences.assign(length=sentences.output.str.len())
    best = sentences.groupby("line")["score"].transform("max").clip(lower=sentences.reference_score)
    causes = [sentences.output == sentences.reference, sentences.score < best - _MARGIN]
    return sentences.assign(error=np.select(causes, ["none", "search"], "model"))


def _beam_summary(rows: pd.DataFrame) -> pd.Series:
    scores = text_scores(list(rows.output), list(rows.reference))
    return pd.Series(
        {
            "bleu": scores.bleu,
            "chrf": scores.chrf,
            "length_ratio": rows.length.sum() / rows.reference_length.sum(),
            "empty": 100 * (rows.length == 0).mean(),
            "search_errors": 100 * (rows.error == "search").mean(),
            "model_errors": 100 * (rows.error == "model").mean(),
        }
    )


def _calibration(
    model: "TextGenerator", lines: list[int], sources: Sequence[Any], targets: Sequence[Any]
) -> tuple[pd.DataFrame, dict[str, Reliability]]:
    parts, weighted = {}, Reliability.of([], [])
    for index, pair in model.follow(sources, targets):
        probabilities, places = np.exp(pair.scores), np.arange(len(pair.tokens))
        best = probabilities.argmax(axis=1)
        weighted += Reliability.weighted(probabilities, pair.tokens)
        parts[index] = {
            "line": np.full_like(places, lines[index]),
            "position": places,
            "probability": probabilities[places, pair.tokens],
            "confidence": probabilities[places, best],
            "correct": best == pair.tokens,
            "ends": best == model.codec.special_ids.end,
            "entropy": pair.focus.entropy[:, 0] if pair.focus else np.full(len(places), np.nan),
        }
    rows = [parts[index] for index in sorted(parts)]
    tokens = pd.DataFrame({name: np.concatenate([one[name] for one in rows]) for name in rows[0]})

    def of(some: pd.DataFrame) -> Reliability:
        return Reliability.of(some.confidence, some.correct)

    curves = {"all tokens": of(tokens), "end token": of(tokens[tokens.ends]), "weighted": weighted}
    if tokens.entropy.notna().all():
        third = np.ceil(3 * tokens.entropy.rank(method="first", pct=True))
        for number, name in enumerate(("sharp", "middling", "diffuse"), 1):
            curves[f"{name} attention"] = of(tokens[third == number])
    return tokens, curves
