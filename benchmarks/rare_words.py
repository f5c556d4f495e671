"""Teach a translator words that it never saw: by one correction each, or by a glossary.

Every pair of Multi30k that has one of the words is kept out of training. The model then remembers
the shortest pair of each word, and translates the others. The last row adds corrections that were
chosen for no word: human translations, which mostly differ from the model's in style.
"""

import argparse
import re
from pathlib import Path
from typing import Any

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
OTHERS = 300
ORDINARY_CORRECTIONS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs=2, type=Path, required=True)
    parser.add_argument("--others", nargs=2, type=Path, required=True, help="Should not change.")
    parser.add_argument("--words", choices=WORDS, default="valid")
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
    plain = zip(*read_pairs(*options.others), strict=True)
    plain = [pair for pair in plain if not EITHER.search(pair[0])]
    others, their_references = zip(*plain[:OTHERS], strict=True)
    before = model.predict(others, strict=False)

    def report(name: str, corrections: list[tuple[str, str]], **steering: dict[str, str]) -> None:
        inputs = [*sources, *others, *(source for source, _ in corrections)]
        found = model.predict(inputs, strict=False, **steering)
        rare, rest = found[: len(cases)], found[len(cases) : len(cases) + len(others)]
        has_word = sum(word in output for word, output in zip(wanted, rare, strict=True))
        same = sum(old == new for old, new in zip(before, rest, strict=True))
        repeats = zip(found[-len(corrections) :], corrections, strict=True)
        exact = sum(output == target for output, (_, target) in repeats)
        print(
            f"| {name} | {exact} of {len(corrections)} | {has_word} of {len(cases)} | "
            f"{text_scores(rare, references).bleu:.1f} | {same} of {len(others)} | "
            f"{text_scores(rest, their_references).bleu:.1f} |",
            flush=True,
        )

    def remember(name: str, corrections: list[tuple[str, str]], **arguments: Any) -> dict[str, str]:
        model.corrections, terms = None, {}
        for source, target in corrections:
            terms |= model.remember(source, target, **arguments)
        report(name, corrections)
        return terms

    print("| | corrections repeated | new sentences with the word | BLEU | others same | BLEU |")
    report("as trained", corrections)
    report("glossary", corrections, glossary=words)
    remember("terms={}, similarity=0.9", corrections, terms={}, similarity=0.9)
    terms = remember("remember", corrections)
    ordinary = plain[OTHERS : OTHERS + ORDINARY_CORRECTIONS]
    more = remember(f"and {len(ordinary)} ordinary corrections", ordinary + corrections)
    print(f"Terms: {terms}\nWith the ordinary corrections, {len(more)} terms: {more}")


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
