"""Translate lines with inline tags, and measure whether the tags survive and mark the right words.

The corpus is a pair of parallel files, such as the development set of Hashimoto et al. (2019).
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import sacrebleu

import kseq

TAG = re.compile(r"<[^<>]+>")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("translator", type=Path, help="A .tflite file, such as t5-small's.")
    parser.add_argument("sources", type=Path)
    parser.add_argument("references", type=Path)
    options = parser.parse_args()

    pairs = zip(*kseq.read_pairs(options.sources, options.references), strict=True)
    sources, references = zip(*(pair for pair in pairs if TAG.search(pair[0])), strict=True)
    outputs = kseq.runtime.load(options.translator).predict(sources, strict=False)
    for name, start, step in (("all", 0, 1), ("odd", 0, 2), ("even", 1, 2)):
        print(f"{name} lines:", score(*(x[start::step] for x in (sources, outputs, references))))


def score(sources: Sequence[str], outputs: Sequence[str], references: Sequence[str]) -> str:
    """Returns the share of lines with whole tags, and of elements that enclose a right word."""
    whole = right = exact = total = 0
    for source, output, reference in zip(sources, outputs, references, strict=True):
        total += sum(map(len, _elements(source).values()))
        try:
            ours = _elements(output)
        except ElementTree.ParseError:
            continue
        whole += Counter(TAG.findall(source)) == Counter(TAG.findall(output))
        for name, theirs in _elements(reference).items():
            for words in ours[name]:  # Each element of the reference counts once.
                if match := next((other for other in theirs if other & words), None):
                    theirs.remove(match)
                    right, exact = right + 1, exact + (match == words)
    plain = [[TAG.sub("", line) for line in side] for side in (outputs, references)]
    return (
        f"{whole} of {len(sources)} whole and nested; {right} of {total} elements "
        f"({right / total:.1%}) right, {exact / total:.1%} exactly; BLEU without tags "
        f"{sacrebleu.corpus_bleu(plain[0], plain[1:]).score:.2f}"
    )


def _elements(line: str) -> dict[str, list[set[str]]]:
    """Returns the words in each element of a line, by the element's name."""
    elements = defaultdict(list)
    for element in list(ElementTree.fromstring(f"<line>{line}</line>").iter())[1:]:
        elements[element.tag].append(set(re.findall(r"\w+", " ".join(element.itertext()).lower())))
    return elements


if __name__ == "__main__":
    main()
