"""Conversations as the tokens that a model reads, with the answers that it learns among them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kseq.data.batching.examples import lines_of
from kseq.tasks.language.data.chat_template import ChatTemplate
from kseq.tasks.language.data.messages import Message, as_messages


class Passage(NamedTuple):
    """Tokens that fit in the context, and for each whether it is learnt."""

    tokens: np.ndarray
    is_learnt: np.ndarray

    @classmethod
    def of(cls, ids: Sequence[int], is_learnt: bool = False) -> "Passage":
        return cls(np.array(ids, "int32"), np.full(len(ids), is_learnt))

    @classmethod
    def joined(cls, parts: Sequence["Passage"]) -> "Passage":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def answers(self) -> Iterator[tuple[int, int]]:
        """Yields the start and the stop of each run of learnt tokens."""
        edges = np.flatnonzero(np.diff(self.is_learnt, prepend=False, append=False)).tolist()
        return zip(edges[::2], edges[1::2], strict=True)


class UnusableError(ValueError):
    """A conversation has nothing to learn, or does not fit. The message is a plural clause."""


@dataclass(frozen=True)
class ConversationEncoder:
    """Turns a conversation into passages. A long one is cut between exchanges.

    Attributes:
        encode: Returns the ids of a text.
        template: The ids around each message.
        start: The ids before any text.
        limit: The most tokens in a passage.
    """

    encode: Callable[[str], list[int]]
    template: ChatTemplate
    start: Sequence[int]
    limit: int

    def __call__(self, messages: Sequence[Message]) -> list[Passage]:
        """Returns the passages, each of which opens with the system message."""
        if not any(message.is_learnt for message in messages):
            raise UnusableError("have no answer")
        if not all(message.content for message in messages if message.role != "system"):
            raise UnusableError("have an empty message")
        has_system = messages[0].role == "system"
        system = (
            self._message(messages[0]) if has_system else Passage.of(self.template.default_system)
        )
        opening = Passage.joined([Passage.of(self.start), system])
        passages = [opening]
        for exchange in self._exchanges(messages[has_system:]):
            if len(opening.tokens) + len(exchange.tokens) > self.limit:
                raise UnusableError(
                    f"have an exchange that exceeds the context, {self.limit} tokens"
                )
            if len(passages[-1].tokens) + len(exchange.tokens) > self.limit:
                passages.append(opening)
            passages[-1] = Passage.joined([passages[-1], exchange])
        return [_until_last_answer(passage) for passage in passages if passage.is_learnt.any()]

    def encode_all(self, items: Sequence[Any]) -> Iterator[tuple[list[Message], list[Passage]]]:
        """Yields the messages and the passages of each conversation. All must be usable."""
        for line, conversation in zip(lines_of(items, len(items)), items, strict=True):
            messages = as_messages(conversation, line)
            try:
                yield messages, self(messages)
            except UnusableError as error:
                raise ValueError(
                    f"Cannot score conversations that {error} (line {line})."
                ) from None

    def _exchanges(self, messages: Sequence[Message]) -> Iterator[Passage]:
        """Yields each answer with the messages before it. Any after the last are left out."""
        stops = [n for n, message in enumerate(messages, 1) if message.role == "assistant"]
        for start, stop in itertools.pairwise([0, *stops]):
            yield Passage.joined([self._message(message) for message in messages[start:stop]])

    def _message(self, message: Message) -> Passage:
        head, tail = self.template.head(message.role), self.template.tail(message.role)
        # An answer is learnt with its end token, and without whatever follows that.
        content = Passage.of([*self.encode(message.content), *tail[:1]], message.is_learnt)
        return Passage.joined([Passage.of(head), content, Passage.of(tail[1:])])


def _until_last_answer(passage: Passage) -> Passage:
    stop = np.flatnonzero(passage.is_learnt)[-1] + 1
    return Passage(passage.tokens[:stop], passage.is_learnt[:stop])
