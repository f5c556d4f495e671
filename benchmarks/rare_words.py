"""Teach a translator words that it never saw: by one correction each, or by a glossary.

Every pair of Multi30k that has one of the words is kept out of training. The model then remembers
the shortest pair of each word, and translates the others.
"""

import argparse
import re
from pathlib import Path

import keras

import kseq
from benchmarks.race import ROOT
from kseq.data.pairs.reading import read_pairs
from kseq.metrics import text_scores

WORDS = {  # Choose settings on the first, and report the second.
    "valid": {
        "violin": "Geige",
        "sofa": "Sofa",
        "newspaper": "Zeitung",
        "cow": "Kuh",
        "ladder": "Leiter",
    },
    "test": {
        "piano": "Klavier",
        "cat": "Katze",
        "kitchen": "Küche",
        "tent": "Zelt",
        "cake": "Kuchen",
        "tractor": "Traktor",
        "cigarette": "Zigarette",
        "bridge": "Brücke",
        "microscope": "Mikroskop",
        "tie": "Krawatte",
    },
}
EITHER = re.compile(
    "|".join(rf"\b{ours}s?\b|{theirs}" for part in WORDS.values() for ours, theirs in part.items()),
    re.IGNORECASE,
)
CASES_A_WORD = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs=2, type=Path, required=True)
    parser.add_argument("--others", nargs=2, type=Path, required=True, help="Should not change.")
    parser.add_argument("--words", choices=WORDS, default="valid")
    parser.add_argument("--similarities", nargs="*", type=float, default=[0.9, 0.85, 0.8])
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--model", type=Path, default=ROOT / "runs/rare_words.keras")
    options = parser.parse_args()

    pairs, words = list(zip(*read_pairs(*options.train), strict=True)), WORDS[options.words]
    model = _trained(options, [pair for pair in pairs if not EITHER.search(" ".join(pair))])
    corrections, cases = [], []
    for ours, theirs in words.items():
        own = [(a, b) for a, b in pairs if re.search(rf"\b{ours}\b.*\n.*\b{theirs}\b", f"{a}\n{b}")]
        corrections.append(min(own, key=lambda pair: len(pair[1])))
        cases += [(*pair, theirs) for pair in own if pair != corrections[-1]][:CASES_A_WORD]
    sources, references, wanted = zip(*cases, strict=True)
    others = [one for one in read_pairs(*options.others)[0] if not EITHER.search(one)][:300]
    before = model.predict(others, strict=False)

    def report(name: str, **steering: dict[str, str]) -> None:
        inputs = [*sources, *others, *(one for one, _ in corrections)]
        found = model.predict(inputs, strict=False, **steering)
        rare, rest = found[: len(cases)], found[len(cases) :]
        has_word = sum(word in output for word, output in zip(wanted, rare, strict=True))
        same = sum(old == new for old, new in zip(before, rest, strict=False))
        exact = sum(
            one == pair[1] for one, pair in zip(rest[len(others) :], corrections, strict=True)
        )
        print(
            f"| {name} | {exact} of {len(corrections)} | {has_word} of {len(cases)} | "
            f"{text_scores(rare, references).bleu:.1f} | {same} of {len(others)} |",
            flush=True,
        )

    print("| | corrections repeated | new sentences with the word | their BLEU | others the same |")
    report("as trained")
    report("glossary", glossary=words)
    for similarity in [None, *options.similarities]:
        model.corrections = None
        for source, target in corrections:
            model.remember(source, target, similarity)
        report(f"similarity {similarity}")


def _trained(options: argparse.Namespace, pairs: list[tuple[str, str]]) -> kseq.Seq2Seq:
    if not options.model.exists():
        keras.utils.set_random_seed(0)
        sources, targets = zip(*pairs, strict=True)
        model = kseq.Seq2Seq.for_data(sources, targets, "convs2s")
        model.fit(sources, targets, minutes=options.minutes, verbose=0)
        options.model.parent.mkdir(parents=True, exist_ok=True)
        model.save(options.model)
    return kseq.load_model(options.model)


if __name__ == "__main__":
    main()
