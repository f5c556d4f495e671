"""Train on from one model with each objective for the same time, and compare with likelihood."""

import argparse
from pathlib import Path

import keras
import sacrebleu
from sacrebleu.significance import PairedTest

import kseq
from benchmarks.race import ROOT
from kseq.data.pairs.reading import read_pairs

NAMES = ["MinimumRisk", "Mixer", "BeamOptimization", "ActorCritic", "Raml", "GlobalLikelihood"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A .keras file, trained by likelihood.")
    parser.add_argument("--train", nargs=2, type=Path, required=True)
    parser.add_argument("--valid", nargs=2, type=Path, required=True)
    parser.add_argument("--test", nargs=2, type=Path, help="Leave it out while you tune.")
    parser.add_argument("--objectives", nargs="+", default=NAMES)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/objectives")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    splits = {"valid": options.valid} | ({"test": options.test} if options.test else {})
    pairs, baseline = {split: read_pairs(*paths) for split, paths in splits.items()}, {}
    for name in ["Likelihood", *options.objectives]:
        model = _trained(options, name)
        print(f"{name}, {int(model.optimizer.iterations.numpy())} steps")
        for split, (sources, references) in pairs.items():
            outputs = model.predict(sources, strict=False)
            systems = [("likelihood", baseline.setdefault(split, outputs)), (name, outputs)]
            _, scores = PairedTest(systems, {"BLEU": sacrebleu.BLEU()}, [references], "bs")()
            before, after = scores["BLEU"]
            gain = f" ({after.score - before.score:+.2f}, p = {after.p_value:.3f})"
            print(f"  {split} BLEU {after.score:.2f}{gain * (name != 'Likelihood')}", flush=True)


def _trained(options: argparse.Namespace, name: str) -> kseq.Seq2Seq:
    """A model that is already in the folder is not trained again."""
    path = options.folder / f"{name}.keras"
    if not path.exists():
        keras.utils.set_random_seed(0)
        model = kseq.load_model(options.model, compile=False)
        # One rate for all: at its own default, likelihood would spend the time recovering.
        schedule = model.default_schedule().scaled(kseq.objectives.MinimumRisk.learning_rate_scale)
        model.compile(objective=getattr(kseq.objectives, name)(), schedule=schedule)
        model.fit(*read_pairs(*options.train), minutes=options.minutes, shuffle_seed=1, verbose=0)
        model.save(path)
    return kseq.load_model(path)


if __name__ == "__main__":
    main()
