"""The job of a CTC recogniser, which reads sound one chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.speech.data.steps.ctc_phrases import PHRASE_BYTES, PhraseList
from kseq.tasks.speech.data.steps.ctc_scoring import FrameScorer, Framing
from kseq.tasks.speech.data.steps.ctc_spotting import KeywordSpotter
from kseq.tasks.speech.data.steps.ctc_tokens import TokenFacts
from kseq.tasks.speech.data.steps.ctc_utterances import Utterances
from kseq.tasks.speech.data.steps.hearing import Detector
from kseq.tasks.speech.data.steps.writing import TimedDetokenizer
from kseq.text.job import Entries, Job
from kseq.text.ops import Tensor

CHOICES = {
    "pause": {"kind": "number"},
    "phrases": {"kind": "text"},
    "threshold": {"kind": "number"},
    "scope": {"values": ["anywhere", "utterance"], "default": "utterance"},
}


@dataclass(frozen=True)
class CtcParts:
    """What the job is made of. Export puts functions that it can trace in place of Python's.

    Attributes:
        framing: The model's sizes.
        sample_rate: The model's rate, in Hz.
        tokenizer: The model's tokenizer.
        detector: The model's voice detector, or None.
        stream: The signature `stream`, as a function of its inputs.
        search: The signature `search`, likewise.
        encode: Maps a text to its ids, followed by one more.
        chunks: The most chunks in one call of `stream`.
        phrase_bytes: The most bytes in the list of phrases.
    """

    framing: Framing
    sample_rate: int
    tokenizer: Tokenizer
    detector: Detector | None
    stream: Callable[..., Entries]
    search: Callable[..., Entries]
    encode: Callable[[Tensor], Tensor]
    chunks: int = 1
    phrase_bytes: int = PHRASE_BYTES

    def job(self) -> Job:
        """Returns the job. Most passes take only `feed`, `stream`, `keep`, `advance`, `finish`."""
        spellings = self.tokenizer.spellings()
        facts = TokenFacts.of(spellings, are_words=self.tokenizer.kind == "word")
        scoring = FrameScorer(
            self.framing, self.sample_rate, len(spellings), self.detector, self.chunks
        )
        detokenizer = TimedDetokenizer(spellings, self.framing.max_frames, has_words=True)
        utterances = Utterances(scoring, facts, self.search, detokenizer)
        phrasing = PhraseList(self.tokenizer, facts, self.encode, self.phrase_bytes, detokenizer)
        spotting = KeywordSpotter(scoring, facts, self.phrase_bytes)
        steps: dict[str, Callable[..., Entries]] = {
            "feed": scoring.feed,
            **({"hear": scoring.hear} if self.detector else {}),
            "stream": partial(_stream, self.stream, self.framing.frame_samples),
            "keep": scoring.keep,
            "advance": utterances.advance,
            "spell": phrasing.spell,
            "cut": utterances.cut,
            "mark": spotting.mark,
            "spot": spotting.spot,
            "decode": utterances.decode,
            "draft": utterances.draft,
            "write": utterances.write,
            "answer": phrasing.answer,
            "finish": scoring.finish,
        }
        buffers = scoring.buffers | utterances.buffers | phrasing.buffers | spotting.buffers
        return Job(steps, buffers, CHOICES)


def _stream(
    stream: Callable[..., Entries],
    frame_samples: int,
    audio: np.ndarray,
    state: np.ndarray,
    new_count: np.ndarray,
) -> Entries:
    return stream(audio=audio[None, : new_count * frame_samples], state=state[None])
