"""What `Recognizer.for_data` makes of a corpus."""

import math
import statistics
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from kseq.data import Tokenizer
from kseq.data.examples import Skipped
from kseq.data.speech.feed import usable_clips
from kseq.layers import LocationAwareAttention
from kseq.models.attention_recognizer import MAX_SECONDS, AttentionRecognizer
from kseq.models.ctc_recognizer import CtcRecognizer
from kseq.models.recognizer import Recognizer
from kseq.networks import RecurrentDecoder, SpeechFrontEnd, StreamingConvEncoder


class Size(NamedTuple):
    units: int
    filters: int
    layers: int


SIZES = {"tiny": Size(80, 24, 6), "small": Size(144, 32, 10), "base": Size(320, 64, 14)}


def recognizer_for(
    clips: Any,
    texts: Any,
    architecture: str,
    size: str,
    kind: str,
    vocabulary_size: int | None,
    min_rows: int,
    sample_rate: int | None,
    dropout: float,
    **settings: Any,
) -> Recognizer:
    if architecture not in ("ctc", "attention"):
        raise ValueError(f"architecture is one of ctc, attention; got {architecture!r}.")
    if size not in SIZES:
        raise ValueError(f"size is one of {', '.join(SIZES)}; got {size!r}.")
    skipped = Skipped("clip", tolerance=1.0, quiet=True)  # `fit` judges what is skipped.
    rows = Recognizer.read_rows(*Recognizer.as_lists(clips, texts))
    examples = [example for _, example in skipped.counting(usable_clips(rows, skipped))]
    texts = [example.text for example in examples]
    kind = _kind(texts) if kind == "auto" else kind
    tokenizer = Tokenizer.learn(texts, kind, vocabulary_size, min_rows=min_rows)
    narrow = statistics.median(example.rate for example in examples) <= 8000
    units, filters, layers = SIZES[size]
    front_end = SpeechFrontEnd(sample_rate or (8000 if narrow else 16000), units, filters)
    model: Recognizer
    if architecture == "ctc":
        encoder = StreamingConvEncoder(units, layers, dropout=dropout)
        model = CtcRecognizer(front_end, encoder, tokenizer, **settings)
    else:
        # Attention loses its way in sound much longer than it has heard.
        seconds = 1.5 * np.quantile([example.seconds for example in examples], 0.999)
        tokens = 3 * max(len(tokenizer.encode(text)) for text in texts)
        limits = {
            "max_seconds": min(math.ceil(seconds), MAX_SECONDS),
            "max_target_length": int(np.clip(tokens, 32, 2048)),
        }
        attention = LocationAwareAttention()
        model = AttentionRecognizer(
            front_end,
            StreamingConvEncoder(units, layers, lookahead=2, dropout=dropout),
            RecurrentDecoder(
                tokenizer.vocabulary_size, units, attention=attention, dropout=dropout
            ),
            tokenizer,
            **{**limits, **settings},
        )
    model.ensure_built()
    return model


def _kind(texts: list[str]) -> str:
    """Words, if they are few and each is said often: commands, digits or phonemes."""
    words = Counter(word for text in texts for word in text.split())
    return "word" if len(words) <= 500 and words.total() >= 10 * len(words) else "character"
