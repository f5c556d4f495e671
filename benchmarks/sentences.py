"""Measure where sentences end, against the documents of a Universal Dependencies treebank.

A document's sentences are joined by spaces and its paragraphs by blank lines. An end is right if
the treebank has one after the same character. The end of a document does not count.
"""

import argparse
import gzip
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.passes import passes_of
from kseq.text.protocol import as_string

_TOKENIZER = Tokenizer.learn(["Any vocabulary will do."])
_PASSES = passes_of(replace(Codec.with_one_tokenizer(_TOKENIZER, 256, 256), split_sentences=True))

Document = list[list[str]]
Splitter = Callable[[str], Iterable[str]]


def main() -> None:
    import sentencex

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path, help="A .conllu.gz file.")
    documents = read_documents(parser.parse_args().treebank)
    report(documents, {"kseq": split, "sentencex": lambda text: sentencex.segment("en", text)})


def split(text: str) -> list[str]:
    """Returns the sentences of `text`, with the gap before each, as a translator reads them."""
    tables = (sentence.table for sentence in _PASSES.read(text, 1))
    return [as_string(table["input"][table["gap_start"] :], table["stop"]) for table in tables]


def read_documents(path: Path) -> list[Document]:
    """Returns the sentences of each paragraph of each document."""
    documents: list[Document] = []
    for line in gzip.decompress(path.read_bytes()).decode().splitlines():
        if line.startswith("# newdoc"):
            documents.append([[]])
        elif line.startswith("# newpar") and documents[-1][-1]:
            documents[-1].append([])
        elif line.startswith("# text = "):
            documents[-1][-1].append(line.removeprefix("# text = "))
    return documents


def report(documents: list[Document], splitters: dict[str, Splitter]) -> None:
    """Prints each splitter's F1, with and without blank lines, as written and in lower case."""
    for name, splitter in splitters.items():
        for between, case in itertools.product(("\n\n", " "), (str, str.lower)):
            right = found = wanted = 0
            for document in documents:
                text = case(between.join(map(" ".join, document)))
                ours, theirs = _ends(splitter(text)), _ends(itertools.chain(*document))
                right, found, wanted = (
                    right + len(ours & theirs),
                    found + len(ours),
                    wanted + len(theirs),
                )
            f1 = 200 * right / (found + wanted)
            print(f"{name}, paragraphs joined by {between!r}, {case.__name__}: {f1:.2f}")


def _ends(sentences: Iterable[str]) -> set[int]:
    """Returns the number of visible characters before each end but the last."""
    ends = list(itertools.accumulate(len("".join(sentence.split())) for sentence in sentences))
    return set(ends) - {0, ends[-1]}


if __name__ == "__main__":
    main()
