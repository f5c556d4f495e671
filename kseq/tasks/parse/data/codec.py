"""The encoding of sentences as arrays, and of trees as the steps that build them."""

import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kseq.data.batching.batcher import BatchShape
from kseq.data.privacy import MIN_ROWS
from kseq.tasks.labels.data.label_set import MAX_LABELS, refuse_private_labels
from kseq.tasks.labels.data.readers import Reader, WordReader, as_words
from kseq.tasks.parse.data.trees import ESCAPES, Tree, as_tree, escaped
from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.protocol import NORMALIZATION, as_string, as_text
from kseq.text.rewriting import Rewriter
from kseq.text.strings import StringTable, without_first_space
from kseq.text.unicode import append_end, is_non_space
from kseq.text.vectors import (
    as_int,
    count_before,
    gather,
    gather_clamped,
    interleave,
    last_index,
    look_up,
    next_true,
    previous_values,
    ranges,
    where_true,
)

CLOSE = 3
"""The id that closes a phrase. It follows the pad, start and end ids."""

_ESCAPER = Rewriter.from_rules(ESCAPES)
_Step = tuple[str, str | None]


@dataclass(frozen=True)
class TreeCodec:
    """A codec that writes a tree from left to right, as steps (Vinyals et al. 2015).

    The ids after `CLOSE` open a phrase with one of `labels`. Those from `first_word_id` on put the
    next word into the open phrase, with one of `tags`.

    Args:
        reader: The reader that encodes the sentences.
        labels: The labels of phrases.
        tags: The tags of words. None stands for a word that has no tag.

    >>> codec = TreeCodec.learn(["(S (NP (NN Rain)) (VB falls))"])
    >>> steps = codec.encode_target("(S (NP (NN Rain)) (VB falls))", 1)
    >>> steps, codec.decode("Snow melts", steps)
    ([5, 4, 6, 3, 7, 3], '(S (NP (NN Snow)) (VB melts))')
    """

    reader: WordReader
    labels: tuple[str, ...]
    tags: tuple[str | None, ...]

    @classmethod
    def learn(
        cls, trees: Iterable[Any], vocabulary_size: int = 30_000, *, min_rows: int = MIN_ROWS
    ) -> "TreeCodec":
        """Builds a codec from the words, labels and tags of the training trees.

        Args:
            trees: The trees, as bracketed text.
            vocabulary_size: The most words to store.
            min_rows: A word is stored only if so many trees hold it. A rarer label or tag is
                refused, unless it is a short name.

        Returns:
            The codec.
        """
        parsed = [as_tree(tree, line) for line, tree in enumerate(trees, 1)]
        rows = [list(_tree_steps(tree)) for tree in parsed]
        steps = sorted(set().union(*rows), key=str)
        if not 0 < len(steps) <= MAX_LABELS:
            raise ValueError(f"Expected trees with 1 to {MAX_LABELS:,} labels, not {len(steps):,}.")
        refuse_private_labels([[name for _, name in row] for row in rows], min_rows)
        sentences = [tree.words() for tree in parsed]
        reader = WordReader.learn(sentences, vocabulary_size, min_rows=min_rows)
        labels = tuple(str(name) for kind, name in steps if kind == "open")
        return cls(reader, labels, tuple(name for kind, name in steps if kind == "word"))

    @property
    def first_word_id(self) -> int:
        """The first of the ids that add a word to the open phrase."""
        return CLOSE + 1 + len(self.labels)

    @property
    def vocabulary_size(self) -> int:
        """The number of ids that the decoder can write."""
        return self.first_word_id + len(self.tags)

    @property
    def max_target_length(self) -> int:
        """The most steps in the tree of the longest sentence, and one for the end token."""
        return int(self.max_steps(self.reader.max_length)) + 1

    @staticmethod
    def max_steps(words: Any) -> Any:
        """Returns the most steps in a tree over so many words, given as an int or a tensor.

        That is room for a binary tree with a phrase around each word, and for chains above it.
        """
        return 5 * words + 32

    @cached_property
    def _step_ids(self) -> dict[_Step, int]:
        opens = [("open", label) for label in self.labels]
        steps: list[_Step] = [("close", None), *opens, *(("word", tag) for tag in self.tags)]
        return {step: token for token, step in enumerate(steps, CLOSE)}

    def words(self, sentence: Any, line: int) -> list[str]:
        """Returns the words of a sentence, with their brackets escaped."""
        words = list(map(escaped, as_words(sentence, line)))
        if any(len(word.split()) != 1 for word in words):
            raise ValueError(f"Line {line}: a word of a tree cannot be empty, or hold a space.")
        return words

    def encode(self, item: Any, line: int) -> np.ndarray:
        """Returns the encoded sentence, or raises `ValueError` if it is over the limit."""
        if (steps := self.reader.encode(self.words(item, line), line)) is None:
            raise ValueError(
                f"Line {line}, {reprlib.repr(item)}, is over the model's limit of "
                f"{self.reader.max_length} words. Split it, or raise max_source_length "
                "(for a .tflite file, at export)."
            )
        return steps

    def batch(
        self, encoded: Sequence[np.ndarray], shape: BatchShape = None
    ) -> dict[str, np.ndarray]:
        """Returns the padded `words` and the `length` of each sentence."""
        return dict(zip(("words", "length"), self.reader.padded(encoded, shape), strict=True))

    def encode_target(self, target: Any, line: int) -> list[int]:
        """Returns the ids of a tree's steps. Raises `KeyError` for an unknown label or tag."""
        return [self._step_ids[step] for step in _tree_steps(as_tree(target, line))]

    def decode(self, item: Any, tokens: list[int]) -> str:
        """Returns the bracketed tree that the steps `tokens` build over the sentence `item`."""
        sentence = unicodedata.normalize(
            NORMALIZATION, item if isinstance(item, str) else " ".join(item)
        )
        return as_string(self.brackets(as_text(sentence), np.array(tokens, "int32")))

    def brackets(self, sentence: Tensor, tokens: Tensor) -> Tensor:
        """Computes `decode` on a text and a vector of ids, for Python and in a file."""
        sentence = _ESCAPER(sentence)
        is_word = is_non_space(sentence)
        starts = where_true(is_word & ~previous_values(is_word))
        sizes = gather(next_true(~is_word), starts) - starts

        # Each step writes a string, and may then write the next word and close its tag.
        heads, sources = self.step_strings.join(tokens)
        tokens = append_end(tokens, 0)
        head_sizes = ops.scatter(sources[:, None], ops.ones_like(sources), ops.shape(tokens))
        adds_word = tokens >= self.first_word_id
        words = count_before(adds_word)
        is_tagged = look_up(
            np.array([False] * self.first_word_id + [tag is not None for tag in self.tags]),
            ops.clip(tokens, 0, self.vocabulary_size - 1),
        )
        pool = ops.concatenate([ops.array([ord(")")], "int32"), heads, sentence])
        firsts = [
            1 + count_before(head_sizes),
            last_index(heads) + 2 + gather_clamped(starts, words),
            ops.zeros_like(tokens),
        ]
        counts = [head_sizes, gather_clamped(sizes, words) * as_int(adds_word), is_tagged]
        return without_first_space(gather(pool, ranges(interleave(firsts), interleave(counts))))

    @cached_property
    def step_strings(self) -> StringTable:
        """What each id writes, apart from a word and the bracket after it."""
        strings = [*[""] * CLOSE, ")", *(f" ({label}" for label in self.labels)]
        strings += [" " if tag is None else f" ({tag} " for tag in self.tags]
        return StringTable([string.encode() for string in strings])

    def facts(self) -> dict[str, str]:
        labels = f"{len(self.labels):,} of phrases, {len(self.tags):,} of words"
        return {"input": f"at most {self.reader.max_length} words at a time", "labels": labels}

    def get_config(self) -> dict[str, Any]:
        names = {"labels": list(self.labels), "tags": list(self.tags)}
        return {"reader": self.reader.get_config(), **names}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "TreeCodec":
        reader = Reader.from_config(config["reader"])
        assert isinstance(reader, WordReader)
        return cls(reader, tuple(config["labels"]), tuple(config["tags"]))


def _tree_steps(phrase: Tree) -> Iterator[_Step]:
    """Yields the steps that build a phrase, each as `(kind, label or tag)`."""
    yield "open", phrase.label
    for child in phrase.children:
        if isinstance(child, str):
            yield "word", None
        elif child.is_tag:
            yield "word", child.label
        else:
            yield from _tree_steps(child)
    yield "close", None
