"""Finding a model's labels in its data, and matching later spellings to them."""

import itertools
import math
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from kseq.data.inputs import as_items
from kseq.data.privacy import STORE_ALL_HINT, shared_by_rows

Label: TypeAlias = str | int | float | bool

MAX_LABELS = 10_000
IGNORED_TAGS = (-100, "-100")
"""The tag of a word that is not to be learnt or scored, as in PyTorch and `transformers`."""

_LABEL_SEPARATOR = re.compile("[,;|\n\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_MOST_NUMERIC_CLASSES = 20  # Half stars out of ten still fit.
# Such as "B-PER", "NP-SBJ=1", 1024 or "card not working": no sentence, address or long number.
_NAME = re.compile(r"(?=.{0,60}$)([^\s\d@]+( [^\s\d@]+){0,2}([-_= ]\d{1,3})?|(?!\d{5}).{0,6})")


def as_label(value: Any, line: int) -> Label:
    """Returns the label as one of Python's own types, which a file can store."""
    is_numpy = isinstance(value, np.generic | np.ndarray) and value.size == 1
    label = value.item() if is_numpy else value
    if not isinstance(label, Label) or label != label or not str(label).strip():
        raise ValueError(f"Line {line} has no label: expected text or a number, not {value!r:.60}.")
    return label


def as_tags(row: Any, line: int) -> list[Label | None]:
    """Returns a sentence's tags, with None for each that is to be ignored."""
    tags = row.split() if isinstance(row, str) else as_items(row, f"The tags of line {line}")
    return [None if (tag := as_label(item, line)) in IGNORED_TAGS else tag for item in tags]


def as_label_set(value: Any, line: int) -> list[Label]:
    """Returns an input's distinct labels, from a collection or from a text that lists them.

    >>> as_label_set("joy, love", 1), as_label_set("['joy']", 1), as_label_set("", 1)
    (['joy', 'love'], ['joy'], [])
    """
    if isinstance(value, str):
        text = value.strip()
        if text[:1] + text[-1:] in ("[]", "{}"):  # As Python, NumPy, JSON and SQL write a list.
            value = ["".join(match) for match in _QUOTED.findall(text)] or text[1:-1].split(",")
        else:
            value = _LABEL_SEPARATOR.split(text)
        value = filter(None, map(str.strip, value))
    elif value is None or (
        isinstance(value, float) and math.isnan(value)
    ):  # pandas reads an empty cell as NaN.
        value = []
    elif not np.iterable(value):
        value = [value]
    return list(dict.fromkeys(as_label(item, line) for item in value))


def label_as_text(label: Label) -> str:
    """Returns a label's name as words, or "" if it is only a code.

    >>> [label_as_text(label) for label in ("card_arrival", "PlayMusic", "B", "LABEL_1", 7)]
    ['card arrival', 'play music', '', '', '']
    """
    text = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", str(label)).strip().lower()
    is_code = text.isascii() and len(text) < 3
    return "" if is_code or re.search(r"\d", text) else text


def distinct_labels(values: Iterable[Any]) -> list[Label]:
    """Returns the labels in the order in which they first occur."""
    items = enumerate(as_items(values, "labels"), 1)
    labels = list(dict.fromkeys(as_label(value, line) for line, value in items))
    if len(labels) < 2:
        fault = f"every label is {labels[0]!r}" if labels else "there are none"
        raise ValueError(f"A model needs at least two labels to tell apart, but {fault}.")
    if len(labels) > MAX_LABELS:
        raise ValueError(
            f"There are {len(labels):,} different labels; the limit is {MAX_LABELS:,}. "
            "Are inputs and labels the right way round?"
        )
    return labels


def learn_labels(
    values: Iterable[Any], keep_case: bool | None = None, are_tags: bool = False
) -> list[Label]:
    """Returns the sorted labels. Of several spellings of one, it keeps the most frequent.

    Args:
        keep_case: Whether labels that differ only in letter case are different. If None, words
            such as "Spam" and "spam" are the same, and single letters or tags are refused.

    >>> learn_labels(["spam", "ham", "spam"])
    ['ham', 'spam']
    """
    counts = Counter(as_label(x, line) for line, x in enumerate(as_items(values, "labels"), 1))
    _refuse_measurements(counts)
    spellings = defaultdict(list)
    for label, _ in counts.most_common():
        spellings[_tidied(label) if keep_case else _case_folded(label)].append(label)
    for key, (first, *others) in spellings.items():
        recased = [label for label in others if _tidied(label) != _tidied(first)]
        if recased and keep_case is None and (are_tags or len(key) == 1):
            raise ValueError(
                f"{first!r} and {recased[0]!r} may be one label or two. Give --no-keep-case for "
                "one, or --keep-case for two (in Python, keep_case to for_data)."
            )
        if others:
            advice = " --keep-case (keep_case=True) would keep them apart." * bool(recased)
            warnings.warn(f"Reading {others!r:.100} as the label {first!r}.{advice}", stacklevel=3)
    labels = distinct_labels(first for first, *_ in spellings.values())
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def refuse_private_labels(rows: Sequence[Iterable[Any]], min_rows: int) -> None:
    """Refuses a label that too few rows hold, unless it is a short name, as classes have.

    A model must store its labels to answer with them. Rare classes are usual, but a sentence or a
    long number among the labels is most often a cell that slipped from another column.
    """
    tidied = [[_tidied(label) for label in row if label is not None] for row in rows]
    kept = shared_by_rows(([label.casefold() for label in row] for row in tidied), min_rows)
    for label in itertools.chain.from_iterable(tidied):
        if label.casefold() not in kept and not _NAME.fullmatch(label):
            raise ValueError(
                f"The label {label!r:.60} is in fewer than {min_rows} rows and may be private "
                "text, but the model's files would show it. Correct it, add an example of it, "
                f"or give {STORE_ALL_HINT}."
            )


def look_like_lists(labels: Iterable[Label]) -> bool:
    """Returns whether some of the labels seem to be lists of the others.

    >>> look_like_lists(["joy", "love", "joy,love"]), look_like_lists(["Paris, Texas", "Paris"])
    (True, False)
    """
    texts = {label for label in labels if isinstance(label, str)}
    lists = [{*map(_case_folded, as_label_set(text, 1))} for text in texts]
    counts = Counter(name for names in lists for name in names)
    # Each name of such a list also occurs elsewhere.
    return any(len(names) > 1 and min(map(counts.__getitem__, names)) > 1 for names in lists)


def _refuse_measurements(counts: Counter[Label]) -> None:
    """Raises `ValueError` if the labels look like amounts rather than classes.

    Numbers are amounts if two of these hold: they are many, have fractions, or hardly repeat.
    """
    texts = map(_tidied, counts)
    numbers = [text for text in texts if re.fullmatch(r"[-+]?[\d.,]+(e-?\d+)?", text)]
    are_many = len(numbers) > _MOST_NUMERIC_CLASSES
    # Among a few numbers, halves are taken for star ratings.
    fraction = r"[^.,]*[.,][^.,]*" if are_many else r"[^.,]*[.,](?!5$)[^.,]*"
    have_fractions = any(re.fullmatch(fraction, number) for number in numbers)
    hardly_repeat = 2 * sum(count == 1 for count in counts.values()) > len(counts)
    if 2 * len(numbers) > len(counts) and are_many + have_fractions + hardly_repeat >= 2:
        raise ValueError(
            f"The labels are {len(numbers):,} different numbers, such as {numbers[0]}, which look "
            "like amounts and not classes. To predict an amount, give --regression (in Python, a "
            "Regressor). If they are codes, put a letter before each."
        )


def _tidied(label: Label) -> str:
    """Drops what typing or a spreadsheet adds to a label: spaces, a full stop, or a ".0"."""
    text = " ".join(unicodedata.normalize("NFC", str(label)).split())
    return re.sub(r"(?<=\w)\.$|(?<=\d)\.0$", "", text)


def _case_folded(label: Label) -> str:
    """Returns the tidied label in a form that ignores letter case and Unicode variants."""
    return unicodedata.normalize("NFKC", _tidied(label)).casefold()


class LabelIndex:
    """An index that finds a model's label in any spelling, as long as only one can be meant.

    >>> index = LabelIndex(["a", "A", "Spam", 1])
    >>> [index.find(label) for label in ("A", "spam ", "1.0", "ham")]
    [1, 2, 3, None]
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        self._labels = labels
        self._exact = {label: label_id for label_id, label in enumerate(labels)}
        self._ids_by_key: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for label_id, label in enumerate(labels):
            for key in self._keys(label):
                self._ids_by_key[key].append(label_id)

    @staticmethod
    def _keys(label: Label) -> list[tuple[str, bool]]:
        """Returns the keys under which a label is looked up, the stricter one first."""
        return [(_tidied(label), False), (_case_folded(label), True)]

    def find(self, label: Label) -> int | None:
        """Returns the label's id, or None if the model lacks it."""
        if label in self._exact:
            return self._exact[label]
        matches = (self._ids_by_key.get(key, ()) for key in self._keys(label))
        return next((ids[0] for ids in matches if len(ids) == 1), None)

    def canonical(self, label: Label) -> Label:
        """Returns the label as the model spells it, or as it is if the model lacks it."""
        return label if (label_id := self.find(label)) is None else self._labels[label_id]
