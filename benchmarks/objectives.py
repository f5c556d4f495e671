"""Train on from one model with each objective for the same time, and compare with likelihood.

A globally normalised model has no length penalty. It is also compared with likelihood under the
penalty that validates best, and with itself at a wide beam.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import keras
import sacrebleu

import kseq
from benchmarks.race import ROOT
from benchmarks.significance import bleu_gain
from kseq.data.pairs.reading import read_pairs

NAMES = ["MinimumRisk", "Mixer", "BeamOptimization", "ActorCritic", "Raml", "GlobalLikelihood"]
PENALTIES = [1.0, 1.25, 1.5, 1.75]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A .keras file, trained by likelihood.")
    parser.add_argument("--train", nargs=2, type=Path, required=True)
    parser.add_argument("--valid", nargs=2, type=Path, required=True)
    parser.add_argument("--test", nargs=2, type=Path, help="Leave it out while you tune.")
    parser.add_argument("--objectives", nargs="+", default=NAMES)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--wide", type=int, default=100, help="The beam for GlobalLikelihood.")
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/objectives")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    sources, references = read_pairs(*options.test or options.valid)
    baseline = _trained(options, "Likelihood")
    penalty = _best_penalty(baseline, *read_pairs(*options.valid))
    plain, tuned = _outputs(baseline, sources), _outputs(baseline, sources, length_penalty=penalty)
    _compare(f"with a length penalty of {penalty}", tuned, plain, references)
    start = _outputs(kseq.load_model(options.model, compile=False), sources)
    _compare("against the starting point", plain, start, references)
    for name in options.objectives:
        model = _trained(options, name)
        outputs = _outputs(model, sources)
        _compare("against likelihood", outputs, plain, references)
        if model.is_global:
            _compare("against its best penalty", outputs, tuned, references)
        if name == "GlobalLikelihood":
            wide = _outputs(model, sources, width=options.wide)
            _compare(f"at beam {options.wide}, against beam 4", wide, outputs, references)


def _outputs(model: kseq.Seq2Seq, sources: list[str], **beam: float) -> list[str]:
    return model.predict(sources, search=replace(model.search, **beam), strict=False)


def _best_penalty(model: kseq.Seq2Seq, sources: list[str], references: list[str]) -> float:
    def bleu(penalty: float) -> float:
        outputs = _outputs(model, sources, length_penalty=penalty)
        return sacrebleu.corpus_bleu(outputs, [references]).score

    return max(PENALTIES, key=bleu)


def _compare(title: str, outputs: list[str], others: list[str], references: list[str]) -> None:
    print(f"  {title}: {bleu_gain(outputs, others, references)}", flush=True)


def _trained(options: argparse.Namespace, name: str) -> kseq.Seq2Seq:
    """A model that is already in the folder is not trained again.

    The run has no validation data, so it keeps its last weights even if they are worse.
    """
    path = options.folder / f"{name}-{options.seed}.keras"
    if not path.exists():
        keras.utils.set_random_seed(options.seed)
        model = kseq.load_model(options.model, compile=False)
        # One rate for all: at its own default, likelihood would spend the time recovering.
        schedule = model.default_schedule().scaled(kseq.objectives.MinimumRisk.learning_rate_scale)
        model.compile(objective=getattr(kseq.objectives, name)(), schedule=schedule)
        pairs = read_pairs(*options.train)
        model.fit(*pairs, minutes=options.minutes, shuffle_seed=options.seed + 1, verbose=0)
        model.save(path)
    model = kseq.load_model(path)
    print(f"{name}, {int(model.optimizer.iterations.numpy())} steps")
    return model


if __name__ == "__main__":
    main()
