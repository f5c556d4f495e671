"""Turns reviews into token ids. The Keras model and the exported file share this code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import kseq


@dataclass(frozen=True)
class ReviewReader:
    """Checks, tokenises and pads reviews of at most `max_length` tokens."""

    tokenizer: kseq.Tokenizer
    max_length: int = 32

    def encode(self, review: str) -> list[int]:
        """Returns the ids of a review, or raises `ValueError` if the model cannot read it."""
        if not isinstance(review, str) or not review.strip():
            raise ValueError(f"A review must be text that is not blank, but got {review!r}.")
        ids = self.tokenizer.encode(review)
        if len(ids) > self.max_length:
            raise ValueError(f"A review has at most {self.max_length} tokens, but got {len(ids)}.")
        return ids

    def encode_all(self, reviews: Iterable[str]) -> np.ndarray:
        """Returns the padded ids of `reviews`, shape `(reviews, max_length)`."""
        if isinstance(reviews, str):
            raise ValueError("Give a list of reviews, not one string.")
        encoded = [self.encode(review) for review in reviews]
        return self.pad(encoded, (len(encoded), self.max_length))

    def pad(self, encoded: Sequence[Sequence[int]], shape: tuple[int, int]) -> np.ndarray:
        """Returns the ids as an array of `shape`, padded below and on the right."""
        tokens = np.full(shape, self.tokenizer.special_ids.pad, "int32")
        for row, ids in enumerate(encoded):
            tokens[row, : len(ids)] = ids
        return tokens

    def facts(self) -> dict[str, str]:
        return {"input": f"a review of at most {self.max_length} tokens", "output": "stars"}

    def get_config(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer.get_config(), "max_length": self.max_length}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(kseq.Tokenizer.from_config(config["tokenizer"]), config["max_length"])
