"""The steps that run the network on what it has not yet read, and write an answer."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kseq.tasks.language.data.steps.framing import with_answer
from kseq.tasks.language.data.steps.shared import CHAT, REPLIES, WORDS, Settings, joined, places
from kseq.tasks.seq2seq.data.steps.banned import find_banned
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.job import Entries
from kseq.text.ops import Tensor
from kseq.text.protocol import Fault, first_fault
from kseq.text.unicode import character_sizes
from kseq.text.vectors import as_int, first_true, gather_clamped, indices_of, last_index

NUM_CACHES = 2
"""Replies that are scored alone have their own cache, so that the conversation stays in its."""

SCORED_TOKENS = 32
"""The most positions at which one pass scores the whole vocabulary."""

_TOKENS_IN_A_PASS = 4  # Spelling and the host's work are shared among so many.
_RULED_OUT = -1e8
_SEED_STRIDE = 101  # The product with any seed fits in int32.


class Network(Protocol):
    """A network with its search, and with caches that each hold the last text read into them.

    Attributes:
        chunk_size: One `read` never goes past a multiple of this many tokens.
        state_size: The numbers that the search carries from one token to the next.
        is_stepwise: Whether the search chooses one token at a time, from the scores of `read`.
    """

    chunk_size: int
    state_size: int
    is_stepwise: bool

    def cached(self, cache: Tensor) -> Tensor:
        """Returns the ids of the text in a cache, followed by at least one -1."""

    def read(
        self, cache: Tensor, sequence: Tensor, start: Tensor, stop: Tensor, first: Tensor
    ) -> Tensor:
        """Reads the tokens from `start` to `stop`, after those in the cache, and keeps them too.

        Returns:
            The log-probabilities of the token after each one from `first` on.
        """

    def search(
        self,
        sequence: Tensor,
        size: Tensor,
        position: Tensor,
        scores: Tensor,
        state: Tensor,
        key: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Chooses the tokens after `sequence[:size]`, of which `position` are the answer so far.

        Returns:
            A buffer of tokens, the score of each, their count, and the new `state`.
        """


@dataclass(frozen=True)
class Writer:
    """Runs a network, and spells what its search chooses."""

    settings: Settings
    network: Network

    def advance(
        self,
        sequence: Tensor,
        size: Tensor,
        scored: Tensor,
        is_alone: Tensor,
        read_scores: Tensor,
        answer: Tensor,
    ) -> Entries:
        """Reads the next chunk of `sequence[:size]`, and repeats itself until all is read.

        It leaves the `scores` of the token after them, and in `read_scores` that of each token from
        `sequence[scored]` to `sequence[size]`.
        """
        sequence = ops.clip(sequence, 0, self.settings.vocabulary_size - 1)
        size = ops.clip(size, 1, self.settings.max_prompt + self.settings.max_answer)
        wanted = ops.clip(scored, 1, size) - 1
        cache = ops.clip(is_alone, 0, NUM_CACHES - 1)
        start = ops.minimum(first_true(ops.not_equal(self.network.cached(cache), sequence)), wanted)
        chunk = self.network.chunk_size
        stop = ops.minimum((start // chunk + 1) * chunk, wanted + SCORED_TOKENS)
        stop = ops.minimum(stop, size)
        first = ops.minimum(wanted, stop - 1)
        scores = self.network.read(cache, sequence, start, stop, first)

        targets = sequence[first + 1 : stop + 1]
        flat = indices_of(targets) * self.settings.vocabulary_size + targets
        new_scores, at = (
            ops.gather(ops.reshape(scores, (-1,)), flat),
            places(self.settings.capacity),
        )
        is_new, goes_on = (at > wanted) & (at <= stop), stop < size
        return {
            "scores": ops.gather(scores, stop - 1 - first),
            "read_scores": ops.where(
                is_new, gather_clamped(new_scores, at - first - 1), read_scores
            ),
            "scored": ops.maximum(wanted, stop) + 1,
            "goes_on": goes_on,
            "next": {
                "advance": goes_on,
                "branch": ops.equal(answer, WORDS),
                "propose": ops.equal(answer, REPLIES),
            },
        }

    def choose(
        self,
        scores: Tensor,
        sequence: Tensor,
        size: Tensor,
        prompt_size: Tensor,
        token_scores: Tensor,
        search_state: Tensor,
        seed: Tensor,
    ) -> Entries:
        """Appends what the search chooses. Its end token is scored, but not appended."""
        capacity, position = self.settings.capacity, size - prompt_size
        key = self._key(sequence, prompt_size) + as_int(seed) * _SEED_STRIDE
        tokens, new_scores, count, state = self.network.search(
            sequence, size, position, scores, search_state, key
        )
        offsets = places(self.settings.max_answer + 1) - position
        is_new = (offsets >= 0) & (offsets < count)
        token_scores = ops.where(is_new, gather_clamped(new_scores, offsets), token_scores)
        is_end = ops.equal(gather_clamped(tokens, count - 1), self.settings.end_id)
        has_ended = is_end | (ops.min(token_scores) < _RULED_OUT)
        sequence, size = joined(capacity, (sequence, size), (tokens, count - as_int(has_ended)))
        is_due = has_ended | ops.equal((size - prompt_size) % _TOKENS_IN_A_PASS, 1)
        return {
            "sequence": sequence,
            "size": size,
            "scored": size,
            "token_scores": token_scores,
            "search_state": state,
            "is_writing": ~has_ended,
            "next": {"advance": ~is_due},
        }

    def _key(self, sequence: Tensor, prompt_size: Tensor) -> Tensor:
        """Returns the number by which a prompt draws its own samples, as in `search_ids`."""
        at, is_blank = (
            places(self.settings.max_prompt + 1),
            ops.equal(sequence[0], self.settings.end_id),
        )
        skipped = ops.maximum(as_int(is_blank), len(self.settings.prompt_start))
        ids = gather_clamped(sequence, at + skipped)
        ids = ops.where(at < prompt_size - skipped, ids, self.settings.end_id)
        return ops.sum(ops.where(at <= prompt_size - skipped, (ids + 1) * (97 * at + 31), 0))

    def spell(
        self,
        sequence: Tensor,
        size: Tensor,
        prompt_size: Tensor,
        token_scores: Tensor,
        is_writing: Tensor,
        written: Tensor,
        memory: Tensor,
        answer: Tensor,
    ) -> Entries:
        """Writes the bytes of the answer that are new and can no longer change."""
        settings, count, has_ended = self.settings, size - prompt_size, ops.equal(is_writing, 0)
        at = places(settings.max_answer)
        ids = ops.where(at < count, gather_clamped(sequence, at + prompt_size), settings.pad_id)
        text = Characters(settings.pieces.join(ids)[0])
        at, length = indices_of(text.text), last_index(text.text)

        # A character may lack its last bytes, and a banned phrase its last letters.
        is_cut = at + character_sizes(text.text) > length
        held = max((len(phrase.encode()) for phrase in settings.banned), default=0)
        sure = ops.max(ops.where(text.is_first & (at <= length - held), at, 0))
        sure = ops.where(has_ended, length, ops.minimum(sure, first_true(is_cut)))
        is_shown = ~text.is_space & (at < sure)
        stop = ops.maximum(ops.max(ops.where(is_shown, at + 1, 0)), written)
        start = ops.minimum(ops.maximum(first_true(is_shown), written), stop)
        # A phrase at the very end may yet be the start of a longer word.
        going_on = ops.where((at < length) | has_ended, text.text, ord("x"))
        is_banned = find_banned(settings.banned, Characters(going_on)) >= 0

        is_chat = ops.equal(answer, CHAT)
        is_truncated = has_ended & (count >= settings.limit.max_length(settings.max_answer))
        is_cut_short = settings.limit.is_cut_short(count, gather_clamped(token_scores, count))
        is_refused = is_banned | (ops.min(token_scores) < _RULED_OUT)
        fault = first_fault(
            (is_banned, Fault.BANNED),
            (is_refused, Fault.NO_OUTPUT),
            (is_chat & is_truncated & is_cut_short, Fault.CUT_SHORT),
        )
        remembered = with_answer(memory, sequence, size, settings)
        score = ops.where(has_ended, ops.sum(token_scores), np.float32(0))
        return {
            "output": text.text[start:],
            "output_length": (stop - start) * as_int(~is_refused),
            "written": stop,
            "memory": ops.where(is_chat & ~is_refused, remembered, memory),
            "score": score,
            "raw_score": score,
            "truncated": is_truncated,
            "fault": fault,
            "next": {"finish": True},
        }
