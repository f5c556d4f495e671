"""Conversations and typed texts, which carry a model's memory from one job to the next."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_items
from kseq.data.results import Reply
from kseq.tasks.language.data.chat_template import ROLES
from kseq.tasks.language.data.lines import CLOSING_MARKS
from kseq.tasks.language.data.predictor import Suggestion
from kseq.tasks.language.data.steps.shared import FAULTS, MAX_REPLIES, MAX_RESULTS, check_seed
from kseq.text.protocol import Fault, Table, output_of


class RunsJobs(Protocol):
    """A Keras model or an exported one."""

    def passes(self, text: str, memory: Any = 0, **chosen: Any) -> Iterator[Table]: ...


class _History:
    """The base class of what goes on over several jobs. `copy.copy` keeps a point to go back to."""

    def __init__(self, model: RunsJobs) -> None:
        self._model = model
        self.memory = np.zeros(1, "int32")
        self.forgotten = 0

    def _remember(self, table: Table) -> None:
        self.memory, self.forgotten = table["memory"], int(table.get("forgotten", self.forgotten))

    def _run(self, text: str, **chosen: Any) -> Table:
        """Runs a job to its end, and returns its table. Raises `ValueError` for a fault."""
        *_, table = self._model.passes(text, self.memory, **chosen)
        if table["fault"]:
            raise ValueError(FAULTS[table["fault"]])
        self._remember(table)
        return table

    def _words(self, typed: str, num_results: int) -> list[Suggestion]:
        table = self._run(typed, answer="words", results=check_count(num_results))
        words = output_of(table).splitlines()
        return [Suggestion(word, float(table["confidence"][n])) for n, word in enumerate(words)]

    def choose(self, replies: Iterable[str], num_results: int = 3) -> list[Reply]:
        """Chooses what to say next from a list. Each reply is scored as a whole.

        Args:
            replies: At most 1,000 replies. The time grows with their number.
            num_results: The most replies to return, up to 16.

        Returns:
            The replies, best first. There are none if nothing has been said yet.
        """
        positions = positions_of(replies)
        texts, count = list(positions), check_count(num_results)
        table = self._run("", answer="replies", replies="\n".join(texts), results=count)
        columns = (table.get(name, ()) for name in ("index", "ranking", "confidence"))
        rows = list(zip(*columns, strict=True))[: table.get("count", 0)]
        return [Reply(texts[n], positions[texts[n]], float(a), float(b)) for n, a, b in rows]


class Conversation(_History):
    """A conversation with a Transformer, which reads each message only once.

    Get one from the model's `conversation()`. If the context is full, the oldest exchanges are
    forgotten until it is half empty. A system message at the start stays.

    Attributes:
        messages: Everything that has been said, forgotten or not, as `fit` takes it.
        forgotten: The number of exchanges that no longer fit in the context.
        memory: All that the model needs to go on. Store this array, and set it again, to resume.
    """

    def __init__(self, model: RunsJobs, system: str | None = None, seed: int = 0) -> None:
        super().__init__(model)
        self._seed = check_seed(seed)
        self.messages: list[dict[str, str]] = []
        if system is not None:
            self.add("system", system)

    def send(self, message: str, *, strict: bool = True) -> str:
        """Sends the user's message.

        Args:
            message: The message. A blank one gets no answer.
            strict: Whether to raise `IncompleteError` if the message is too long, or the answer is
                cut short or withheld. Otherwise a warning says so.

        Returns:
            The answer.
        """
        return "".join(self.stream(message, strict=strict))

    def stream(self, message: str, *, strict: bool = True) -> Iterator[str]:
        """Sends the user's message, and yields the answer as it is written.

        If you stop early, the conversation keeps the answer so far.

        Args:
            message: The message. A blank one gets no answer.
            strict: As for `send`.

        Returns:
            An iterator that gives a few words at a time.
        """
        answer, asked = "", [*self.messages, {"role": "user", "content": message}]
        for table in self._model.passes(message, self.memory, answer="chat", seed=self._seed):
            answer += (piece := output_of(table))
            if "written" in table:  # The message was taken.
                self._remember(table)
                is_withheld = table["fault"] and not answer
                self.messages = (
                    asked if is_withheld else [*asked, {"role": "assistant", "content": answer}]
                )
            if piece:
                yield piece
        require_complete(answer, [FAULTS[table["fault"]]] if table["fault"] else [], strict)

    def add(self, role: str, content: str) -> "Conversation":
        """Adds a message, and asks for no answer.

        Args:
            role: "system", "user" or "assistant".
            content: The message.

        Returns:
            This conversation.
        """
        if role not in ROLES:
            raise ValueError(f"role is one of {', '.join(ROLES)}; got {role!r}.")
        try:
            self._run(content, role=role)
        except ValueError as error:
            raise ValueError(f"The {role}'s message was not added. {error}") from None
        if content.strip() or role == "system":
            self.messages = [*self.messages, {"role": role, "content": content}]
        return self

    def suggest(self, typed: str = "", num_results: int = 3) -> list[Suggestion]:
        """Suggests whole words to someone who types the answer to the last message.

        Args:
            typed: The answer so far. If it ends inside a word, the suggestions complete that word.
            num_results: The most words to suggest, up to 16.

        Returns:
            The suggestions, best first.
        """
        return self._words(typed, num_results)


class TypedText(_History):
    """A Transformer's `Context`: the lines typed so far, of which it reads only what is new."""

    def __init__(self, model: RunsJobs) -> None:
        super().__init__(model)
        self._line = ""

    def add(self, text: str) -> "TypedText":
        """Appends whole words, or punctuation, to the text. A line break ends a line."""
        if not isinstance(text, str):
            raise ValueError(f"Expected text, not {text!r:.60}.")
        for number, line in enumerate(text.split("\n")):
            if number:
                self.end_line()
            is_closing = line.startswith(CLOSING_MARKS)
            self._line = f"{self._line}{' ' * (not is_closing)}{line.strip()}".strip()
        return self

    def end_line(self) -> "TypedText":
        """Ends the current line. Of one that is too long for the model, only the end is kept."""
        words, self._line = self._line.split(), ""
        while words:
            *_, table = self._model.passes(" ".join(words), self.memory, role="line")
            if table["fault"] != Fault.TOO_LONG:
                self.memory = table["memory"]
                break
            words = words[(len(words) + 1) // 2 :]
        return self

    def suggest(self, num_results: int = 3, starts_with: str = "") -> list[Suggestion]:
        """Suggests the likeliest next words, among those that begin as the user has typed."""
        return self._words(f"{self._line} {starts_with.strip()}", num_results)


def positions_of(replies: Iterable[str]) -> dict[str, int]:
    """Returns each distinct reply on one line, with its first position in the list."""
    positions: dict[str, int] = {}
    for index, reply in enumerate(as_items(replies, "replies")):
        if not isinstance(reply, str):
            raise ValueError(f"A reply is text, but line {index + 1} holds {reply!r:.60}.")
        if reply.strip():
            positions.setdefault(" ".join(reply.split()), index)
    if not 1 <= len(positions) <= MAX_REPLIES:
        raise ValueError(f"The list has {len(positions):,} replies, not 1 to {MAX_REPLIES:,}.")
    return positions


def check_count(num_results: int) -> int:
    """Returns `num_results`, or raises `ValueError` if a job cannot give so many."""
    if not 1 <= num_results <= MAX_RESULTS:
        raise ValueError(f"num_results must be 1 to {MAX_RESULTS}, not {num_results}.")
    return num_results
