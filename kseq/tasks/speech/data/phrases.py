"""Matches an utterance against a list of phrases, such as voice commands."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from kseq.data.batching.batcher import pad
from kseq.data.inputs import as_items
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.speech.data.transcript import Match

THRESHOLD = 0.5
PHRASES_PER_CALL, MAX_PHRASE_TOKENS = 32, 64
_MAX_PHRASES = 10_000


class PhraseMatcher:
    """A list of tokenized phrases, with the least probability at which one is accepted."""

    def __init__(self, phrases: Iterable[str], tokenizer: Tokenizer, threshold: float) -> None:
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold is a probability from 0 to 1, not {threshold}.")
        self.threshold = threshold
        self.texts = [text for item in as_items(phrases, "phrases") if (text := str(item).strip())]
        if not 1 <= len(self.texts) <= _MAX_PHRASES:
            raise ValueError(f"Give 1 to {_MAX_PHRASES:,} phrases, not {len(self.texts):,}.")
        self._ids = [_encode_phrase(text, tokenizer) for text in self.texts]

    def match(self, run: Callable[..., dict[str, np.ndarray]], **utterance: Any) -> Match:
        """Scores each phrase with the signature `match`, and returns the best as a `Match`."""
        scores = []
        for first in range(0, len(self._ids), PHRASES_PER_CALL):
            group = self._ids[first : first + PHRASES_PER_CALL]
            phrases = pad(group, 0, (PHRASES_PER_CALL, MAX_PHRASE_TOKENS))
            scores += run("match", **utterance, phrases=phrases[None])["scores"][0].tolist()
        best = int(np.argmax(scores[: len(self._ids)]))
        confidence = min(1.0, float(np.exp(scores[best])))
        return Match(self.texts[best] if confidence >= self.threshold else None, confidence)


def _encode_phrase(text: str, tokenizer: Tokenizer) -> list[int]:
    """Returns the ids of a phrase, in the letter case that the model was trained on."""
    tidy = " ".join(text.split())
    for spelling in (tidy, tidy.lower(), tidy.upper()):
        ids = tokenizer.encode(spelling)
        if not any(map(tokenizer.is_byte, ids)):
            if len(ids) > MAX_PHRASE_TOKENS:
                raise ValueError(f"The phrase {text!r:.60} is over {MAX_PHRASE_TOKENS} tokens.")
            return ids
    raise ValueError(
        f"The phrase {text!r:.60} has a {tokenizer.kind} or mark that was in no training "
        "transcript, or in too few to be stored, so the model cannot recognise it."
    )
