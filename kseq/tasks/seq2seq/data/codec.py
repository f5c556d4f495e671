"""The encoding and decoding of text around a sequence-to-sequence network.

The Keras model and the exported file share this code, so they treat users' text alike.
"""

import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, TypeAlias

import numpy as np

from kseq.data.batching.examples import Row, Skipped, number_examples
from kseq.data.inputs import MAX_LENGTH, Item, as_items, as_pairs, normalize_spaces, tidy_text
from kseq.data.prefixes import add_prefix, split_prefix
from kseq.data.privacy import shared_by_rows
from kseq.data.tokenizers.factory import tokenizer_from_config
from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer
from kseq.data.tokenizers.unknown_text import UnknownTextCollector

Pair: TypeAlias = tuple[list[int], list[int]]


class DeferredTokenizer:
    """Stands for the tokenizer that `load` returns, and calls that only when it is first used."""

    def __init__(self, load: Callable[[], Tokenizer | None]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # As `copy` asks, before `_load` exists.
            raise AttributeError(name)
        return getattr(self._load(), name)


@dataclass(frozen=True, kw_only=True)
class Codec:
    """Turns sources and targets into checked ids, and ids into text.

    Attributes:
        source_vocabulary_size: Source ids must be below this.
        target_vocabulary_size: Target ids must be below this.
        source_tokenizer: The sources' tokenizer, or None if they are given as ids.
        target_tokenizer: The targets' tokenizer, or None if they are given as ids.
        special_ids: The pad id of both sides, and the target's start and end ids.
        max_source_length: The most ids in a source. Text counts the end id that it gets.
        max_target_length: The most ids in a target, without its end id.
        copy_wordless: Whether text with no letter or digit, such as "-", is its own output.
        source_prefix: Text that is put, with a space, before each text source that lacks it.
        translation_prefixes: The prefixes that choose a language. A source that starts with one
            keeps it in place of `source_prefix`.
        split_sentences: Whether to answer a text one sentence at a time, each with the prefix.
            None splits only under one of `translation_prefixes`.
        is_translator: Whether the model translates natural language, so that a source's markup and
            capitals are kept. None holds only under one of `translation_prefixes`.
        corrected_terms: What `with_corrected_terms` made of a model's corrections, or None.
    """

    source_vocabulary_size: int
    target_vocabulary_size: int
    source_tokenizer: Tokenizer | None = None
    target_tokenizer: Tokenizer | None = None
    special_ids: SpecialIds = field(default_factory=SpecialIds)
    max_source_length: int
    max_target_length: int
    copy_wordless: bool = False
    source_prefix: str = ""
    translation_prefixes: Sequence[str] = ()
    split_sentences: bool | None = False
    is_translator: bool | None = None
    corrected_terms: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.source_prefix, str):
            raise ValueError(f'source_prefix is text, or "" for none; not {self.source_prefix!r}.')
        for name in ("split_sentences", "is_translator"):
            if getattr(self, name) not in (True, False, None):
                raise ValueError(f"{name} is True, False or None, not {getattr(self, name)!r}.")
        prefixes = tuple(as_items(self.translation_prefixes, "translation_prefixes"))
        object.__setattr__(self, "translation_prefixes", prefixes)  # JSON gives a list.
        for name in ("max_source_length", "max_target_length"):
            if not 1 <= getattr(self, name) <= MAX_LENGTH:
                raise ValueError(f"{name} must be 1 to {MAX_LENGTH}, not {getattr(self, name)}.")
        for side in ("source", "target"):
            tokenizer, size = self._side(side)
            if isinstance(tokenizer, DeferredTokenizer):  # The codec that loads it checks it.
                continue
            if tokenizer and tokenizer.vocabulary_size > size:
                raise ValueError(
                    f"The {side} tokenizer has {tokenizer.vocabulary_size} tokens, but the "
                    f"network has room for {size}. Give it the tokenizer's vocabulary_size."
                )
            if tokenizer and self.special_ids != tokenizer.special_ids:
                raise ValueError(
                    f"The {side} tokenizer has {tokenizer.special_ids}, but the model has "
                    f"{self.special_ids}. Both sides need the same; leave special_ids out."
                )
        for name in ("copy_wordless", "is_translator"):
            if getattr(self, name) and not self.target_tokenizer:
                raise ValueError(f"{name} copies text, so it needs a target tokenizer.")
        if max(asdict(self.special_ids).values()) >= self.target_vocabulary_size:
            raise ValueError(
                f"{self.special_ids} do not fit a vocabulary of {self.target_vocabulary_size}."
            )

    @classmethod
    def with_one_tokenizer(
        cls, tokenizer: Tokenizer, max_source_length: int, max_target_length: int
    ) -> "Codec":
        """Returns a codec whose sources and targets share `tokenizer`."""
        return cls(
            source_vocabulary_size=tokenizer.vocabulary_size,
            target_vocabulary_size=tokenizer.vocabulary_size,
            source_tokenizer=tokenizer,
            target_tokenizer=tokenizer,
            special_ids=tokenizer.special_ids,
            max_source_length=max_source_length,
            max_target_length=max_target_length,
        )

    def source_ids(self, source: Item, line: int) -> list[int]:
        """Returns the ids of a whole source, or none if it is blank. Errors name it by `line`."""
        return self._encode_or_raise("source", source, line)

    @property
    def splits(self) -> bool:
        """Whether a source without a prefix of its own is split into sentences."""
        if self.split_sentences is None:
            return self.task_prefix in self.translation_prefixes
        return self.split_sentences

    def translates(self, prefix: str) -> bool:
        """Returns whether the model is a translator under this task prefix."""
        if self.is_translator is None:
            return prefix in self.translation_prefixes
        return self.is_translator

    def task_number(self, task: str | None) -> int:
        """Returns the position of `task` in `translation_prefixes`, counted from 1; or 0 for None.

        Words of a prefix name it, such as "German", unless another has those words too.
        """
        if task is None:
            return 0
        names = [prefix.lower() for prefix in self.translation_prefixes]
        wanted = str(task).strip().lower()
        numbers = [n for n, name in enumerate(names, 1) if name == wanted]
        words = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)")
        numbers = numbers or [n for n, name in enumerate(names, 1) if wanted and words.search(name)]
        if len(numbers) != 1:
            choices = ", ".join(map(repr, self.translation_prefixes)) or "none"
            raise ValueError(
                f"{task!r} does not name one of the model's tasks, which are: {choices}."
            )
        return numbers[0]

    @property
    def task_prefix(self) -> str:
        """The prefix that is put before a source which has none of its own."""
        return self.take_prefix("")[0]

    def encode_source(self, source: str, is_prompt: bool = False) -> list[int] | None:
        """Returns the ids of `source`, not split, or None if they are over the limit.

        A language model's blank prompt is the end id, which starts a line.
        """
        if is_prompt and self.source_tokenizer:
            source = normalize_spaces(source, self.source_tokenizer.kind)
        ids = self._encode("source", source, 1)
        return [self.special_ids.end] if is_prompt and ids == [] else ids

    def take_prefix(self, source: str) -> tuple[str, str]:
        """Returns the prefix that applies to `source`, and its tidied text without that prefix."""
        return split_prefix(
            tidy_text(source, "source"), self.source_prefix, self.translation_prefixes
        )

    def encode_pairs(self, sources: Iterable[Item], targets: Iterable[Item]) -> list[Pair]:
        """Returns the ids of every pair, with no start or end id on the targets.

        Raises `ValueError` if a side is too long, or a source is empty.
        """
        pairs = []
        for line, (source, target) in enumerate(as_pairs(sources, targets), 1):
            source_ids = self._encode_or_raise("source", source, line)
            if not source_ids:
                raise ValueError(f"Line {line} has no source to go by.")
            pairs.append((source_ids, self._encode_or_raise("target", target, line)))
        return pairs

    def usable_pairs(self, pairs: Iterable[tuple[Item, Item]], skipped: Skipped) -> Iterator[Pair]:
        """Yields the ids of the pairs that can be trained on, and adds the others to `skipped`."""
        return (
            pair
            for _, pair in skipped.count_usable(self.encode_rows(number_examples(pairs), skipped))
        )

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Pair]]:
        """Yields each row that can be trained on with its ids, and adds the others to `skipped`."""
        in_sources, in_targets = (
            UnknownTextCollector(self.source_tokenizer),
            UnknownTextCollector(self.target_tokenizer),
        )
        for row in rows:
            source = self._encode("source", row.x, row.line)
            target = self._encode("target", row.y, row.line)
            if source and target:
                in_sources.note(row.line, row.x, source)
                in_targets.note(row.line, row.y, target)
                yield row, (source, target)
            elif source is None or target is None:
                side = "source" if source is None else "target"
                reason = f"exceed max_{side}_length, {self._limit(side)} tokens"
                skipped.add(f"line {row.line}", reason)
            elif source or target:  # A wholly empty row is not reported.
                skipped.add(f"line {row.line}", "have an empty side")
        if not skipped.quiet:
            in_sources.warn("source")
            in_targets.warn("target")

    def commonest_target_ids(
        self, targets: Iterable[Item], count: int | None, min_rows: int
    ) -> list[int]:
        """Returns the ids that spell `targets`, of any length; at most `count`, the commonest."""
        if count is not None and count < 1:
            raise ValueError(f"A shortlist's size must be at least 1, not {count}.")
        unlimited = replace(self, max_target_length=MAX_LENGTH)
        items = enumerate(as_items(targets, "outputs"), 1)
        rows = [unlimited._encode_or_raise("target", target, line) for line, target in items]
        seen, kept = Counter(token for row in rows for token in row), shared_by_rows(rows, min_rows)
        # A vocabulary that kseq learnt is public anyway, and has no piece from only one row.
        if isinstance(self.target_tokenizer, PretrainedTokenizer | JsonTokenizer):
            for token, characters in self.target_tokenizer.split_into_characters(
                seen.keys() - kept
            ).items():
                seen.update(characters * seen.pop(token))
        if not seen:
            raise ValueError("There is no text to learn a shortlist from: every line is empty.")
        return sorted(token for token, _ in seen.most_common(count))

    def decode(self, tokens: list[int]) -> str | None:
        """Returns the text of target ids, or None if there is no target tokenizer."""
        return self.target_tokenizer.decode(tokens) if self.target_tokenizer else None

    def as_text(self, tokens: list[int]) -> str:
        """Returns target ids as text for a reward or a metric. With no tokenizer, ids are words."""
        return self.decode(tokens) or "" if self.target_tokenizer else " ".join(map(str, tokens))

    def encode_phrase(self, phrase: Item) -> list[int]:
        """Returns the target ids of a prefix, or of a phrase to allow or ban."""
        shown = reprlib.repr(phrase)
        try:
            ids = self._encode("target", phrase, 1)
        except ValueError as error:
            raise ValueError(str(error).replace("Line 1", shown)) from None
        if ids is None:
            raise ValueError(f"{shown} is over the limit of {self.max_target_length} tokens.")
        tokenizer = self.target_tokenizer
        unknown = sum(token == tokenizer.unknown_id for token in ids) if tokenizer else 0
        if tokenizer and unknown > tokenizer.max_unknown_share * len(ids):
            raise ValueError(f"The model's vocabulary cannot spell {shown}.")
        return ids

    def facts(self) -> dict[str, str]:
        """Returns what `kseq inspect` shows about the vocabularies and the limits."""
        facts = {}
        for side in ("source", "target"):
            tokenizer, size = self._side(side)
            unit = f"{tokenizer.kind} tokens" if tokenizer else "ids"
            facts[side] = f"{size:,} {unit}, at most {self._limit(side)} at a time"
        if self.source_prefix:
            facts["prefix"] = repr(self.source_prefix)
        if self.translation_prefixes:
            facts["translation prefixes"] = ", ".join(map(repr, self.translation_prefixes))
        splitting = {True: "one at a time", False: "not split", None: "split only to translate"}
        facts["sentences"] = splitting[self.split_sentences]
        if self.is_translator or (self.is_translator is None and self.translation_prefixes):
            facts["markup"] = "kept" if self.is_translator else "kept only to translate"
        return facts

    def _side(self, side: str) -> tuple[Tokenizer | None, int]:
        """Returns the tokenizer and the vocabulary size of the "source" or the "target" side."""
        if side == "source":
            return self.source_tokenizer, self.source_vocabulary_size
        return self.target_tokenizer, self.target_vocabulary_size

    def _limit(self, side: str) -> int:
        """Returns the length limit of the "source" or the "target" side."""
        return self.max_source_length if side == "source" else self.max_target_length

    def over_limit_message(self, side: str, line: int) -> str:
        """Returns the message for a "source" or a "target" that is too long."""
        return (
            f"Line {line} is over the model's limit of {self._limit(side)} {side} tokens. "
            f"Split it, or raise max_{side}_length (for a .tflite file, at export)."
        )

    def _encode_or_raise(self, side: str, item: Item, line: int) -> list[int]:
        """Returns the ids of `item`. Raises `ValueError` if they are over the limit."""
        ids = self._encode(side, item, line)
        if ids is None:
            raise ValueError(self.over_limit_message(side, line))
        return ids

    def _encode(self, side: str, item: Item, line: int) -> list[int] | None:
        """Returns the ids of `item`, or None if they are over the limit."""
        (tokenizer, size), limit = self._side(side), self._limit(side)
        if not isinstance(item, str):
            ids = self._checked_ids(side, item, line, size)
        elif tokenizer is None:
            raise ValueError(
                f"Line {line} is text, but the model has no {side} tokenizer: give ids."
            )
        elif not item.strip():
            ids = []
        elif len(item) > limit * tokenizer.longest_piece:  # Refused without the work of encoding.
            return None
        elif side == "source":
            ids = [*tokenizer.encode(add_prefix(*self.take_prefix(item))), self.special_ids.end]
        else:
            ids = tokenizer.encode(tidy_text(item, side))
        return ids if len(ids) <= limit else None

    def _checked_ids(self, side: str, item: Item, line: int, size: int) -> list[int]:
        """Validates ids, and returns them without padding or a target's start and end ids."""
        array = np.asarray(item)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise ValueError(
                f"Line {line}: a {side} is a str or a sequence of integer ids, not {item!r:.60}."
            )
        ids: list[int] = array.tolist()
        special = self.special_ids
        while ids and ids[-1] == special.pad:
            ids.pop()
        if side == "target":  # Targets come with or without these two; the model adds its own.
            ids = ids[ids[:1] == [special.start] :]
            ids = ids[: len(ids) - (ids[-1:] == [special.end])]
        for token in ids:
            if not 0 <= token < size:
                raise ValueError(
                    f"Line {line} has the {side} id {token}, but the vocabulary ends at {size - 1}."
                )
            if token == special.pad or (side == "target" and token in (special.start, special.end)):
                raise ValueError(
                    f"Line {line} has the special id {token} inside its {side}. Pad on the right, "
                    f"and check that the model's {special} are those of your data."
                )
        return ids

    def get_config(self) -> dict[str, Any]:
        source, target = self.source_tokenizer, self.target_tokenizer
        config = {**vars(self), "special_ids": asdict(self.special_ids)}
        config["translation_prefixes"] = list(self.translation_prefixes)
        if not self.corrected_terms:
            del config["corrected_terms"]
        config["source_tokenizer"] = source and source.get_config()
        is_shared = target is not None and target == source
        config["target_tokenizer"] = "source" if is_shared else target and target.get_config()
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Codec":
        source, target = config["source_tokenizer"], config["target_tokenizer"]
        source = source and tokenizer_from_config(source)
        target = source if target == "source" else target and tokenizer_from_config(target)
        return cls.with_tokenizers(config, source, target)

    @classmethod
    def with_tokenizers(cls, config: Mapping[str, Any], source: Any, target: Any) -> "Codec":
        """Returns the codec of `config`, with these tokenizers in place of its own."""
        special_ids = SpecialIds(**_known_fields(SpecialIds, config["special_ids"]))
        parts = {"source_tokenizer": source, "target_tokenizer": target, "special_ids": special_ids}
        return cls(**_known_fields(cls, {**config, **parts}))


def _known_fields(record: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the entries of `config` that are fields of the dataclass `record`.

    Others are ignored, since a later release may add keys without a new format version.
    """
    return {entry.name: config[entry.name] for entry in fields(record) if entry.name in config}
