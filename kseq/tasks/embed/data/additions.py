"""The replies, or examples of labels, that a host adds to an exported file's list."""

import base64
import itertools
import json
import unicodedata
from collections import ChainMap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kseq.data.files import PathLike, atomic_write
from kseq.runtime.file import ModelFile
from kseq.text.protocol import FAULT_MESSAGES, NORMALIZATION, Fault, Status, Table

BLOCK = 64
"""The number of vectors that one call of the signature `merge` takes."""


class Addition(NamedTuple):
    """An added `answer`, the `example` that stands for it, and that example's `vector`."""

    answer: str
    example: str
    vector: np.ndarray


class Additions:
    """What has been added to the list of an exported replier or classifier, as its `additions`.

    The file itself never changes. `export/FORMAT.md` defines what `save` writes, so every host
    reads it.

    Args:
        file: The opened file.
        listed: Its replies or its labels.

    Attributes:
        entries: What was added, in order. Each has an `answer`, an `example` and a `vector`.
        answers: The file's list, followed by the added answers that it lacks.
    """

    entries: tuple[Addition, ...]
    answers: tuple[Any, ...]

    def __init__(self, file: ModelFile, listed: Sequence[Any]) -> None:
        self._file, self._listed = file, tuple(listed)
        self._listed_index = {str(answer): index for index, answer in enumerate(listed)}
        self._keep([])

    def add(self, answer: Any, example: str | None = None) -> None:
        """Adds a reply, or an example of a label. Adding the same again changes nothing.

        Args:
            answer: The reply, or the label, which may be a new one. A new one comes back as text.
            example: For a label, a text that should get it. By default the label's own words.

        Raises:
            ValueError: If a text is blank or cannot be read, or if the file takes no additions.
        """
        self._keep([*self.entries, self._new_entry(answer, example)])

    def remove(self, answer: Any) -> None:
        """Removes an added reply, or all added examples of a label. The file's own list stays.

        Args:
            answer: The reply or the label.
        """
        self._keep(entry for entry in self.entries if entry.answer != _tidy(str(answer)))

    def save(self, path: PathLike) -> None:
        """Writes the additions as JSON, which holds their texts. If that fails, an old file stays.

        Args:
            path: The file to write.
        """
        entries = [
            {"answer": answer, "example": example, "vector": _to_base64(vector)}
            for answer, example, vector in self.entries
        ]
        saved = {"fingerprint": self._settings["fingerprint"], "entries": entries}
        with atomic_write(path) as scratch:
            scratch.write_text(json.dumps(saved), "utf-8")

    def load(self, path: PathLike) -> None:
        """Replaces the additions by saved ones. Those of another model are encoded again.

        Args:
            path: A file that `save`, or another host, wrote.

        Raises:
            ValueError: If it is no such file, or if this model cannot read one of its texts.
        """
        settings = self._settings
        try:
            saved = json.loads(Path(path).read_bytes())
            entries = [
                Addition(
                    _tidy(entry["answer"]), _tidy(entry["example"]), _from_base64(entry["vector"])
                )
                for entry in saved["entries"]
            ]
            is_current = saved["fingerprint"] == settings["fingerprint"]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged, or holds no saved additions.") from error
        self._keep(
            entry
            if is_current and entry.vector.size == settings["width"]
            else self._new_entry(entry.answer, entry.example)
            for entry in entries
        )

    def merge(self, outputs: Table) -> dict[str, np.ndarray]:
        """Returns the network's `outputs` for one text, with those of `merge` over all entries."""
        table = {name: np.ravel(values) for name, values in outputs.items()}
        for block in self._blocks:
            table |= self._file.run_step("merge", table | block)
        return table

    @property
    def _settings(self) -> dict[str, Any]:
        if "additions" not in self._file.manifest:
            raise ValueError(
                "This file takes no additions. If it is a replier, or a classifier trained with "
                "ngrams or a pretrained encoder, run `kseq export` on its .keras file again."
            )
        return dict(self._file.manifest["additions"])

    def _new_entry(self, answer: Any, example: str | None) -> Addition:
        """Checks an addition, and has the file encode its example."""
        signature, file = self._settings["signature"], self._file
        if not isinstance(answer, str | int) or not isinstance(example, str | None):
            raise ValueError(f"Add one text at a time, not {(answer, example)!r:.80}.")
        name = _tidy(str(answer))
        example = name if example is None else _tidy(example)
        if not (name and example):
            raise ValueError("A blank text cannot be added.")
        if example != name and file.manifest["task"] == "reply":
            raise ValueError("A reply takes no example: it is found by its own words.")
        text = np.frombuffer(example.encode(), "uint8")
        tokens = file.run_step("tokenize", {"bytes": text, "length": len(text)})
        if tokens["status"] or tokens["num_unknown"]:
            is_long = tokens["status"] in (Status.BAD_LENGTH, Status.TOO_LONG)
            reason = (
                FAULT_MESSAGES[Fault.TOO_LONG] if is_long else "The vocabulary cannot spell it."
            )
            raise ValueError(f"Cannot add {example!r:.60}. {reason}")
        vector = file.run_step(signature, tokens)["vector"]
        return Addition(name, example, vector)

    def _keep(self, entries: Iterable[Addition]) -> None:
        """Keeps these entries without duplicates, and lays them out as `merge` takes them."""
        kept = {(entry.answer, entry.example): entry for entry in entries}
        new = dict.fromkeys(answer for answer, _ in kept if answer not in self._listed_index)
        index_of = ChainMap(self._listed_index, dict(zip(new, itertools.count(len(self._listed)))))
        indices = [index_of[answer] for answer, _ in kept]
        self.entries = tuple(kept.values())
        self.answers = (*self._listed, *new)
        self._blocks = [
            {
                "added": np.concatenate([x.vector for x in self.entries[start : start + BLOCK]]),
                "added_index": np.array(indices[start : start + BLOCK], "int32"),
                "added_count": min(BLOCK, len(indices) - start),
            }
            for start in range(0, len(indices), BLOCK)
        ]


def _tidy(text: str) -> str:
    return unicodedata.normalize(NORMALIZATION, text).strip()


def _to_base64(vector: np.ndarray) -> str:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode()


def _from_base64(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f4")
