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
    """A constituency tree. A label over one word alone is that word's tag.

    Attributes:
        label: The label of the phrase, or the tag of the word.
        children: The subtrees and words, from left to right.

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
        """Lists the leaves of the tree.

        Returns:
            The words, from left to right.
        """
        parts = (child.words() if isinstance(child, Tree) else [child] for child in self.children)
        return [word for words in parts for word in words]

    def __str__(self) -> str:
        return f"({self.label} {' '.join(map(str, self.children))})"


def escaped(word: str) -> str:
    """Returns the word with its brackets replaced, so that a tree can hold it."""
    return word.translate(str.maketrans(ESCAPES))


def read_trees(path: PathLike, *, encoding: str | None = None) -> tuple[list[str], list[str]]:
    """Reads a file of bracketed trees. A tree may span lines, which are then indented.

    Traces (`-NONE-`) are dropped, with the numbers by which labels refer to them. Lines between
    trees that start with `#` or `*` are comments.

    Args:
        path: The file.
        encoding: The file's text encoding. By default it is detected.

    Returns:
        The sentences, and the tree of each on one line.
    """
    trees = list(parse_lines(read_lines(path, encoding=encoding), f"{path}, line"))
    if not trees:
        raise ValueError(f"{path} has no trees, such as (S (NP Rain) (VP falls)).")
    return [" ".join(tree.words()) for tree in trees], list(map(str, trees))


def as_tree(text: Any, line: int = 1) -> Tree:
    """Parses one bracketed tree.

    Args:
        text: The bracketed text, or a `Tree`.
        line: The line number to name in an error.

    Returns:
        The tree, without its traces.

    Raises:
        ValueError: If `text` is not exactly one well-formed tree.
    """
    is_text = isinstance(text, str | Tree)
    trees = list(parse_lines([str(text)], "Line", line)) if is_text else []
    if len(trees) != 1:
        raise ValueError(f"Line {line}: expected one bracketed tree, not {text!r:.60}.")
    return trees[0]


def starts_with_tree(lines: Iterable[str]) -> bool:
    """Returns whether the lines start with a tree that has a subtree, unlike "(see above)"."""
    try:
        first = next(parse_lines(lines, ""))
    except (ValueError, StopIteration):
        return False
    return any(isinstance(child, Tree) for child in first.children)


def parse_lines(lines: Iterable[str], where: str, first_line: int = 1) -> Iterator[Tree]:
    """Yields the trees in `lines`. An error starts with `where` and a line number."""
    open_nodes: list[list[Any]] = []  # Each holds its label, then its children so far.
    first, previous = 0, ""
    for number, line in enumerate(lines, first_line):
        if not open_nodes and line.startswith(("#", "*")):
            continue
        if open_nodes and line.startswith("("):
            break
        for part in _PARTS.findall(line):
            if part == "(":
                first = first if open_nodes else number
                open_nodes.append([""])
                if len(open_nodes) > MAX_NESTING:
                    raise ValueError(f"{where} {first}: over {MAX_NESTING} brackets are open.")
            elif not open_nodes:
                raise ValueError(f"{where} {number}: {part!r:.40} stands outside any bracket.")
            elif part != ")" and previous == "(":
                open_nodes[-1][0] = part
            elif part != ")":
                open_nodes[-1].append(part)
            else:
                label, *children = open_nodes.pop()
                if not children:
                    raise ValueError(f"{where} {number}: ({label}) has no word.")
                if open_nodes:
                    open_nodes[-1].append(Tree(label, tuple(children)))
                else:
                    yield _without_traces(Tree(label, tuple(children)), f"{where} {first}")
            previous = part
    if open_nodes:
        raise ValueError(
            f"{where} {first}: the tree is unbalanced, with {len(open_nodes)} more ( than ). "
            "Close it; or if it goes on, indent its next line."
        )


def _without_traces(tree: Tree, where: str) -> Tree:
    """Returns the tree without its traces, and without the numbers that refer to them."""

    def pruned(node: Any) -> Any:
        if isinstance(node, str):
            return node
        children = tuple(filter(None, map(pruned, node.children)))
        is_empty = node.label == _TRACE or not children
        return None if is_empty else Tree(_TRACE_INDEX.sub("", node.label), children)

    kept: Tree | None = pruned(tree) if f"({_TRACE} " in str(tree) else tree
    if kept is None:
        raise ValueError(f"{where}: the tree has only traces, and no word.")
    return kept
