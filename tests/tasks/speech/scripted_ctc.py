"""A CTC recogniser whose network says what a test tells it to, so that only its steps are tried."""

from functools import partial

import numpy as np

from kseq.tasks.speech.data.steps.ctc_scoring import Framing
from kseq.tasks.speech.data.stream import numpy_protocol
from kseq.tasks.speech.data.streaming import CtcTranscriber
from kseq.text.protocol import as_string, chosen_entries, run_pass

RATE, FRAME = 8000, 320
UNKNOWN = 3


class Scripted(CtcTranscriber):
    """Each of `frames` is an id, or a dictionary of probabilities by id. The blank has the rest.

    With a `file`, all steps but the network are that file's signatures, or nothing for `skips`.
    """

    def __init__(self, tokenizer, frames, *, file=None, skips=(), detector=None, chunks=1, **sizes):
        self.tokenizer, self.file, self.detector, self.chunks = tokenizer, file, detector, chunks
        self.skips = skips
        sizes = {"chunk_frames": 4, "delay_frames": 2, "max_frames": 750} | sizes
        self.framing = file.framing if file else Framing(FRAME, state_size=1, **sizes)
        self.sample_rate = file.sample_rate if file else RATE
        self.rows = np.full((len(frames) + 1, tokenizer.vocabulary_size), 1e-9)
        for row, frame in zip(self.rows, [*frames, 0], strict=True):
            for token, value in (frame if isinstance(frame, dict) else {frame: 1}).items():
                row[token] = value
            row[0] = max(1e-9, 1 - row[1:].sum())

    def sound(self):
        """A tone that lasts as long as the frames."""
        samples = (len(self.rows) - 1) * self.framing.frame_samples
        return 0.1 * np.sin(np.arange(samples, dtype="float32")), self.sample_rate

    def voice_detector(self):
        return self.detector

    def max_chunks_per_call(self):
        return self.chunks

    def protocol(self):
        if not self.file:
            return numpy_protocol(self.job(), self.sample_rate)
        steps = self.file.file.steps | {"stream": partial(self.job().run, "stream")}
        steps |= dict.fromkeys(self.skips, lambda table: {})
        return self.file.protocol()._replace(steps=list(steps.values()))

    def run(self, signature, **inputs):
        return {"stream": self._stream, "search": self._search}[signature](**inputs)

    def _stream(self, audio, state):
        first = int(state[0, 0])
        stop = first + audio.shape[1] // self.framing.frame_samples
        rows = self.rows[np.minimum(np.arange(first - 1, stop), len(self.rows) - 1)]
        path = rows.argmax(axis=1)
        tokens = np.where(path[1:] == path[:-1], 0, path[1:])
        return {"tokens": tokens, "log_probabilities": np.log(rows[1:]).ravel(), "next_state": stop}

    def _search(self, log_probabilities, length):
        path = log_probabilities[0].argmax(axis=1)
        frames = np.flatnonzero((path > 0) & (np.diff(path, prepend=0) != 0))
        return {"tokens": [path[frames]], "frames": [frames], "length": [len(frames)]}


def said(tokenizer, text):
    """Returns frames with a token of `text` in every second one. `_` is a second of blanks.

    `?` is the unknown token, which spells nothing.
    """
    frames = [0] * 3
    for utterance in text.split("_"):
        for number, part in enumerate(utterance.split("?")):
            ids = [UNKNOWN] * (number > 0) + tokenizer.encode(part.strip())
            frames += [frame for token in ids for frame in (token, 0)]
        frames += [0] * 25
    return frames[:-25]


def passes(protocol, sound, table):
    """Yields the table after each pass of a bare host."""
    while not table.get("done"):
        part = sound[: protocol.capacity]
        table |= {"input": part, "input_length": len(part), "final": len(part) == len(sound)}
        run_pass(protocol.steps, table)
        sound = sound[table["consumed"] :]
        yield table


def run_job(protocol, sound, **choices):
    """Returns the output that a bare host gets, and the fault of each pass."""
    output, faults = "", []
    for table in passes(protocol, sound, chosen_entries(protocol.choices, choices)):
        output += as_string(np.ravel(table.get("output", 0)), table["output_length"])
        faults.append(table["fault"])
    return output, faults


def in_pieces(stream, sound, size):
    """Returns each segment of a stream, with the number of samples that had been pushed by then."""
    stops = range(size, len(sound) + size, size)
    found = [(stop, one) for stop in stops for one in stream.push(sound[stop - size : stop])]
    return found + [(np.inf, one) for one in stream.finish()]
