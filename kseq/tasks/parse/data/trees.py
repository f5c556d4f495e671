"""Bracketed trees, as the Penn Treebank writes them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from kseq.data.files import PathLike
from kseq.data.text import read_lines

MAX_NESTING = 200
ESCAPES = {"(": "-LRB-", ")": "-RRB-"}

_PARTS = re.compile(r"[()]|[^\s()]+")
_TRACE = "-NONE-"
_TRACE_INDEX = re.compile(r"(?<=.)([-=][1-9]\d*)+$")


class Tree(NamedTuple):
    """A label over trees and words. A label over one word alone is that word's tag.

    >>> tree = as_tree("(S (NP (NN Rain)) (VP falls hard))")
    >>> tree.words(), str(tree.children[0])
    (['Rain', 'falls', 'hard'], '(NP (NN Rain))')
    """

    label: str
    children: tuple[Any, ...]  # Trees and words.

    @property
    def is_tag(self) -> bool:
        return len(self.children) == 1 and isinstance(self.children[0], str)

    def words(self) -> list[str]:
        parts = (one.words() if isinstance(one, Tree) else [one] for one in self.children)
        return [word for words in parts for word in words]

    def __str__(self) -> str:
        return f"({self.label} {' '.join(map(str, self.children))})"


def escaped(word: str) -> str:
    """A word as a tree can hold it."""
    return word.translate(str.maketrans(ESCAPES))


def read_trees(path: PathLike, *, encoding: str | None = None) -> tuple[list[str], list[str]]:
    """The sentences and the trees of a file. A tree may span lines, which are then indented.

    Traces (`-NONE-`) are dropped, with the numbers by which labels refer to them. Lines between
    trees that start with `#` or `*` are comments.
    """
    trees = list(trees_in(enumerate(read_lines(path, encoding=encoding), 1), f"{path}, line"))
    if not trees:
        raise ValueError(f"{path} has no trees, such as (S (NP Rain) (VP falls)).")
    return [" ".join(tree.words()) for tree in trees], list(map(str, trees))


def as_tree(text: Any, line: int = 1) -> Tree:
    is_text = isinstance(text, str | Tree)
    trees = list(trees_in([(line, str(text))], "Line")) if is_text else []
    if len(trees) != 1:
        raise ValueError(f"Line {line}: expected one bracketed tree, not {text!r:.60}.")
    return trees[0]


def starts_with_tree(lines: Iterable[str]) -> bool:
    """One with a bracket inside it, so that a sentence such as "(see above)" is none."""
    try:
        first = next(trees_in(enumerate(lines), ""))
    except (ValueError, StopIteration):
        return False
    return any(isinstance(child, Tree) for child in first.children)


def trees_in(lines: Iterable[tuple[int, str]], place: str) -> Iterator[Tree]:
    """Those of numbered lines. An error starts with `place` and a number."""
    open_nodes: list[list[Any]] = []  # Each has its label, then its children so far.
    first, previous = 0, ""
    for number, line in lines:
        if not open_nodes and line.startswith(("#", "*")):
            continue
        if open_nodes and line.startswith("("):
            break
        for part in _PARTS.findall(line):
            if part == "(":
                first = first if open_nodes else number
                open_nodes.append([""])
                if len(open_nodes) > MAX_NESTING:
                    raise ValueError(f"{place} {first}: over {MAX_NESTING} brackets are open.")
            elif not open_nodes:
                raise ValueError(f"{place} {number}: {part!r:.40} stands outside any bracket.")
            elif part != ")" and previous == "(":
                open_nodes[-1][0] = part
            elif part != ")":
                open_nodes[-1].append(part)
            else:
                label, *children = open_nodes.pop()
                if not children:
                    raise ValueError(f"{place} {number}: ({label}) has no word.")
                if open_nodes:
                    open_nodes[-1].append(Tree(label, tuple(children)))
                else:
                    yield _tidied(Tree(label, tuple(children)), f"{place} {first}")
            previous = part
    if open_nodes:
        raise ValueError(
            f"{place} {first}: the tree is unbalanced, with {len(open_nodes)} more ( than ). "
            "Close it; or if it goes on, indent its next line."
        )


def _tidied(tree: Tree, place: str) -> Tree:
    def pruned(node: Any) -> Any:
        if isinstance(node, str):
            return node
        children = tuple(filter(None, map(pruned, node.children)))
        is_empty = node.label == _TRACE or not children
        return None if is_empty else Tree(_TRACE_INDEX.sub("", node.label), children)

    kept: Tree | None = pruned(tree) if f"({_TRACE} " in str(tree) else tree
    if kept is None:
        raise ValueError(f"{place}: the tree has only traces, and no word.")
    return kept
