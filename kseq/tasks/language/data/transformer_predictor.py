"""What a `TransformerLanguageModel` shares with its exported file: all that runs their job."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_items, encode_each
from kseq.data.results import Progress, Reply, describe_input_errors
from kseq.tasks.language.data.chat_template import ChatTemplate
from kseq.tasks.language.data.conversation import Conversation, TypedText, check_count, positions_of
from kseq.tasks.language.data.lines import (
    are_lines,
    as_lines,
    as_numbered_items,
    as_stream,
    check_unit,
    encode_text,
    perplexity_of,
)
from kseq.tasks.language.data.passages import ConversationEncoder
from kseq.tasks.language.data.predictor import LanguagePredictor, Suggestion
from kseq.tasks.language.data.steps.shared import CHOICES, FAULTS, WORDS, check_seed
from kseq.text.protocol import (
    BYTES_PER_TOKEN,
    Step,
    Table,
    chosen_entries,
    output_of,
    text_bytes,
    text_passes,
)

Result = TypeVar("Result")


class TransformerPredictor(LanguagePredictor):
    """A Transformer's predictor. A subclass has the attributes, and defines `job_steps`."""

    chat_template: ChatTemplate
    prompt_start: tuple[int, ...]
    max_source_length: int
    turn: AbstractContextManager[Any]  # Held for a pass, so that no other thread takes its cache.

    if TYPE_CHECKING:

        @property
        def context_length(self) -> int: ...

    def job_steps(self) -> dict[str, Step]:
        """Returns the steps of a pass by name, in their order."""
        raise NotImplementedError

    def passes(self, text: str, memory: Any = 0, **chosen: Any) -> Iterator[Table]:
        """Runs a job as any host does, and yields its table after each pass."""
        if not isinstance(text, str):
            raise ValueError(f"Expected text, not {text!r:.60}.")
        table = {"memory": memory, **chosen_entries(CHOICES, chosen)}
        data, window = text_bytes(text), BYTES_PER_TOKEN * self.max_source_length
        if table.get("answer") == WORDS and len(data) > window:  # Only its end would be read.
            data = text_bytes(data[-window // 2 :].tobytes().decode(errors="ignore"))
        return text_passes(list(self.job_steps().values()), table, data, window, self.turn)

    def stream(self, prompt: str, *, seed: int = 0) -> Iterator[str]:
        """Yields the continuation of a prompt as it is written.

        Args:
            prompt: The start of a text.
            seed: If the model's search samples, each seed gives another continuation.

        Returns:
            An iterator that gives a few words at a time.
        """
        text = ""
        for table in self.passes(prompt, seed=check_seed(seed)):
            text += (piece := output_of(table))
            if piece:
                yield piece
        require_complete(text, [FAULTS[table["fault"]]] if table["fault"] else [], strict=True)

    def conversation(self, system: str | None = None, *, seed: int = 0) -> Conversation:
        """Starts a conversation.

        Args:
            system: The system message. By default it is that of the chat template, if any.
            seed: If the model's search samples, each seed gives other answers.

        Returns:
            An empty `Conversation`.
        """
        return Conversation(self, system, seed)

    def context(self) -> TypedText:
        """Starts a text to type into, as a recurrent `LanguageModel` does.

        Returns:
            An empty text, with the methods of a `Context`.
        """
        return TypedText(self)

    def suggest(
        self, texts: Iterable[str], num_results: int = 3, *, progress: Progress | None = None
    ) -> list[list[Suggestion]]:
        """Suggests the likeliest whole words after each text.

        Args:
            texts: The texts. Each starts a line, and may be empty.
            num_results: The most words to suggest for each text, up to 16.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each text its suggestions, best first.
        """
        check_count(num_results)
        return _for_each(
            lambda text: self.context().add(text).suggest(num_results), texts, progress
        )

    def complete(
        self, texts: Iterable[str], num_results: int = 3, *, progress: Progress | None = None
    ) -> list[list[Suggestion]]:
        """Suggests whole words for text as it is typed: to complete its last word, or to follow it.

        Args:
            texts: The texts. After a space or a punctuation mark, the next word is suggested.
            num_results: The most words to suggest for each text, up to 16.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each text its suggestions, best first.
        """
        check_count(num_results)
        return _for_each(
            lambda text: self.conversation().suggest(text, num_results), texts, progress
        )

    def reply(
        self,
        messages: Iterable[str],
        replies: Iterable[str],
        num_results: int = 3,
        *,
        progress: Progress | None = None,
    ) -> list[list[Reply]]:
        """Chooses replies to each message from a list. Each reply is scored as a whole.

        Args:
            messages: The messages. A blank one gets no replies.
            replies: At most 1,000 replies. The time grows with their number.
            num_results: The most replies for each message, up to 16.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each message its replies, best first.
        """
        listed: list[Any] = as_items(replies, "replies")
        positions_of(listed)  # A bad list is no fault of any message.

        def choose(message: str) -> list[Reply]:
            return self.conversation().add("user", message).choose(listed, num_results)

        check_count(num_results)
        return _for_each(choose, messages, progress)

    def perplexity(
        self, lines: Iterable[Any], *, per: str = "word", progress: Progress | None = None
    ) -> float:
        """Measures the perplexity of lines, read as one text, or of the answers in conversations.

        Args:
            lines: The lines in their order, or conversations.
            per: The unit: "word", whatever the tokenizer is, or "token". The end of a line or of an
                answer counts as one.
            progress: A function that is called with the number of parts read and their total.

        Returns:
            The perplexity for each unit.
        """
        check_unit(per)
        items = as_numbered_items(lines, "The lines")
        texts, parts = self._windows(items) if are_lines(items) else self._answers(items)
        total = 0.0
        for done, (tokens, first) in enumerate(parts, 1):
            total += self.scores_along(tokens, first).sum(dtype="float64")
            if progress:
                progress(done, len(parts))
        return perplexity_of(total, texts, sum(len(tokens) - first for tokens, first in parts), per)

    def scores_along(self, tokens: np.ndarray, first: int = 1) -> np.ndarray:
        """Returns the log-probability of each of `tokens[first:]`."""
        table: dict[str, Any] = {"sequence": tokens, "size": len(tokens) - 1, "scored": first}
        advance = self.job_steps()["advance"]
        with self.turn:
            while (table := table | advance(table))["goes_on"]:
                pass
        return np.asarray(table["read_scores"][first : len(tokens)])

    def _windows(self, lines: Sequence[Any]) -> tuple[list[str], list[tuple[np.ndarray, int]]]:
        """Returns the texts, and windows of their tokens, each with the first one to score.

        The windows overlap, so that a token follows at least half a context.
        """
        texts, size = as_lines(lines), self.context_length
        stream = as_stream(self.tokenizer, texts)
        stream, stride = np.concatenate([stream[-1:], stream]), (size + 1) // 2
        starts = range(stride, len(stream) - 1 - size + stride, stride)
        later = [(stream[start : start + size + 1], size + 1 - stride) for start in starts]
        return texts, [(stream[: size + 1], 1), *later]

    def _answers(self, items: Sequence[Any]) -> tuple[list[str], list[tuple[np.ndarray, int]]]:
        """Returns the answers, and the tokens up to the end of each, with its first one."""
        texts, parts = [], []
        for messages, passages in self.conversation_encoder().encode_all(items):
            texts += [message.content for message in messages if message.is_learnt]
            parts += [(x.tokens[:stop], start) for x in passages for start, stop in x.answers()]
        return texts, parts

    def conversation_encoder(self) -> ConversationEncoder:
        """Returns the function that turns a conversation's messages into passages."""
        encode = partial(encode_text, self.tokenizer)
        return ConversationEncoder(
            encode, self.chat_template, self.prompt_start, self.context_length
        )


def _for_each(
    answer: Callable[[Any], list[Result]], texts: Iterable[str], progress: Progress | None
) -> list[list[Result]]:
    """Returns the answer to each text. The error for those that have none holds all the others."""
    items = as_items(texts, "texts")

    def report(text: Any, line: int) -> list[Result]:
        if progress:
            progress(line - 1, len(items))
        return answer(text)

    answers, errors = encode_each(report, items)
    return require_complete([x or [] for x in answers], describe_input_errors(errors), strict=True)
