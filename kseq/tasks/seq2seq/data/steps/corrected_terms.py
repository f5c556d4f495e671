"""The terms that a translator's corrections have taught it, and where they apply.

A term applies as a glossary's does, but only under the task prefix of its correction. It never
applies in a corrected sentence, which must keep its target whatever was taught after it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kseq.data.inputs import Item
from kseq.data.prefixes import add_prefix
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary, tidy_term
from kseq.tasks.seq2seq.data.steps.banned import first_banned_phrase
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.protocol import as_text
from kseq.text.unicode import END
from kseq.text.vectors import as_int, count_before, look_up

# Fixed, since files hold checksums. A byte times a factor fits in int32.
_FACTORS = np.array([pow(48_271, power, 4_194_301) for power in range(2, 258)])
_MODULUS = 1_000_003


@dataclass(frozen=True)
class CorrectedTerms:
    """The terms of a codec's `corrected_terms`, in the form that the step `read` needs."""

    codec: Codec

    @cached_property
    def by_task(self) -> dict[int, Mapping[str, str]]:
        """The terms of each task that has any. Tasks are numbered as in `Codec.task_number`."""
        return {task: entry["terms"] for task, entry in self._entries.items()}

    def task_for(self, sentence: Characters, task: Tensor) -> Tensor:
        """Returns the task whose terms apply in `sentence`, or -1. It is None with no terms."""
        if not self._entries:
            return None
        known = [n + one for n, entry in self._entries.items() for one in entry["checksums"]]
        is_corrected = ops.any(ops.equal(task + _checksum(sentence), np.array(known, "int32")))
        return ops.where(is_corrected, -1, task)

    @cached_property
    def _entries(self) -> dict[int, Mapping[str, Any]]:
        entries = self.codec.corrected_terms or {}
        prefixes = enumerate((self.codec.task_prefix, *self.codec.translation_prefixes))
        return {task: entries[prefix] for task, prefix in prefixes if prefix in entries}


def checked_terms(
    codec: Codec, source: Item, terms: Mapping[str, str] | None
) -> dict[str, str] | None:
    """Returns a user's terms with tidy spaces. Raises `ValueError` if they cannot be applied."""
    if terms is None:
        return None
    is_text = isinstance(source, str) and codec.source_tokenizer and codec.target_tokenizer
    if Glossary(terms).has_terms and not is_text:
        raise ValueError("Terms need a source of text, and a model that reads and writes text.")
    return {tidy_term(term): tidy_term(translation) for term, translation in terms.items()}


def with_own_prefix(codec: Codec, source: Item) -> Item:
    """Returns `source` with the language that it has now, as the default one may be changed."""
    if not isinstance(source, str):
        return source
    prefix, sentence = codec.take_prefix(source)
    return add_prefix(prefix, sentence) if prefix in codec.translation_prefixes else source


def with_corrected_terms(codec: Codec, cases: Iterable[Any], banned: Sequence[str]) -> Codec:
    """Returns `codec` with the terms of `cases`, which are the arguments of calls of `remember`.

    A later correction of a sentence takes back the terms of an earlier one, and a later
    translation of a term replaces an earlier one. A translation with a `banned` phrase is left out.
    """
    # Older files have cases with no terms, or `None` for cases that they did not record.
    lessons = [(case[0], case[3] if len(case) > 3 else None) for case in cases if case]
    if not any(terms for _, terms in lessons):
        return codec
    by_prefix: dict[str, dict[int, Mapping[str, str]]] = defaultdict(dict)
    for source, terms in lessons:
        if isinstance(source, str):
            prefix, sentence = codec.take_prefix(source)
            checksum = int(_checksum(Characters(as_text(sentence))))
            by_prefix[prefix].pop(checksum, None)  # So that the order is that of the latest calls.
            by_prefix[prefix][checksum] = terms or {}
    entries = {}
    for prefix, sentences in by_prefix.items():
        latest = {term: new for terms in sentences.values() for term, new in terms.items()}
        allowed = {
            term: new
            for term, new in latest.items()
            if not (banned and first_banned_phrase(new, banned))
        }
        if allowed:
            entries[prefix] = {"terms": allowed, "checksums": list(sentences)}
    return replace(codec, corrected_terms=entries or None)


def _checksum(sentence: Characters) -> Tensor:
    """Returns a number that stands for a sentence, white space aside, but does not show it."""
    is_counted = ~sentence.is_space & ops.not_equal(sentence.text, END)
    factors = look_up(_FACTORS, count_before(is_counted) % len(_FACTORS))
    return ops.sum(sentence.text * as_int(is_counted) * factors % _MODULUS)
