"""The step `instruct`, which turns the user's choices into Whisper's decoder prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kseq.tasks.speech.data.whisper_ids import DETECT, MAX_PROMPT, WhisperIds
from kseq.text import ops
from kseq.text.job import Entries, integers
from kseq.text.ops import Tensor
from kseq.text.protocol import BYTES_PER_TOKEN, Fault, first_fault, input_text
from kseq.text.unicode import END, SPACE, is_non_space, is_utf8, strip_to_mask
from kseq.text.vectors import as_int, gather, indices_of, last_index, look_up, where_true

AUTO, TRANSLATE, TIMESTAMPS = 1, 2, 2  # Values of the choices, which count from 1.
_PROMPT_BYTES = BYTES_PER_TOKEN * MAX_PROMPT


@dataclass(frozen=True)
class DecoderPrompt:
    """The choices of a Whisper, and the step that follows them.

    Attributes:
        ids: The special tokens.
        encode: Maps a text to its ids, followed by one more.
        language: The code of the default language, or None to detect it.
        translates: Whether the model was trained to translate.
        is_aligned: Whether the model times its words.
    """

    ids: WhisperIds
    encode: Callable[[Tensor], Tensor]
    language: str | None
    translates: bool
    is_aligned: bool

    @property
    def choices(self) -> dict[str, Any]:
        languages = ["auto", *(self.ids.languages or ["en"])]
        tasks = ["transcribe", "translate"][: 1 + self.translates]
        return {
            "language": {"values": languages, "default": self.language or "auto"},
            "task": {"values": tasks, "default": "transcribe"},
            "timestamps": {"values": ["no", "yes"], "default": "no"},
            "prompt": {"kind": "text"},
        }

    @property
    def buffers(self) -> dict[str, np.ndarray]:
        return {"prompt": integers(_PROMPT_BYTES), "opening": integers(MAX_PROMPT)}

    def instruct(
        self,
        language: Tensor,
        task: Tensor,
        timestamps: Tensor,
        prompt: Tensor,
        prompt_length: Tensor,
        draft: Tensor,
        settled: Tensor,
        is_running: Tensor,
        fault: Tensor,
    ) -> Entries:
        """Returns the `opening`, with the places in it of the start token and of the new text.

        While someone speaks on, the first `settled` tokens of the last partial result are forced.
        """
        ids, choice = self.ids, self.choices["language"]
        default = choice["values"].index(choice["default"]) + 1
        is_timed = ops.equal(timestamps, TIMESTAMPS)
        is_translation = ops.equal(task, TRANSLATE) & self.translates
        default = ops.where(is_translation & (self.language == "en"), AUTO, default)
        language = ops.where(language > 0, ops.minimum(language, len(choice["values"])), default)
        head = [ids.start]
        if ids.languages:
            head.append(look_up(np.array([0, DETECT, *ids.languages.values()]), language))
            head.append(ops.where(is_translation, ids.translate, ids.transcribe))
        else:
            language = AUTO + 1
        # The chance of speech is the score of what is forced after the start token. So a model
        # with no language token gets its first timestamp forced, for which it must time its words.
        opens_phrase = self.is_aligned and not ids.languages
        head.append(ops.where(is_timed, ids.first_stamp, ids.no_stamps))
        head_ids = ops.stack([as_int(token) for token in head])
        in_head = (indices_of(head_ids) < len(head) - 1) | ~is_timed | opens_phrase

        context, prompt_fault = self._context(prompt, prompt_length)
        has_context = last_index(context) > 1
        size = ops.where(has_context, last_index(context), 0) + len(head) - as_int(is_timed)
        prompt_fault = first_fault((size > MAX_PROMPT, Fault.LONG_PROMPT), (True, prompt_fault))
        # A prompt would sway the detection of the language, so it waits until that is known.
        is_postponed = has_context & (language <= AUTO)
        start_place = ops.where(has_context & ~is_postponed, last_index(context), 0)
        forced = ops.where((is_running > 0) & ~is_timed, settled, 0)
        is_used = [indices_of(context) < start_place, in_head, indices_of(draft) < forced]
        used = where_true(ops.concatenate(is_used))
        return {
            "opening": gather(ops.concatenate([context, head_ids, draft]), used),
            "opening_length": ops.minimum(last_index(used), MAX_PROMPT),
            "start_place": start_place,
            "text_place": start_place + len(head) - as_int(is_timed),
            "is_postponed": is_postponed,
            "is_translation": is_translation,
            "language": language,
            "fault": first_fault((prompt_fault > 0, prompt_fault), (True, fault)),
            "next": {"finish": prompt_fault > 0},
        }

    def _context(self, prompt: Tensor, prompt_length: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the token `previous`, the ids of the user's prompt and one more; and a fault."""

        def encode() -> tuple[Tensor, Tensor]:
            text = input_text({"input": prompt, "input_length": prompt_length})
            fault = first_fault(
                (prompt_length > _PROMPT_BYTES, Fault.LONG_PROMPT), (~is_utf8(text), Fault.BAD_TEXT)
            )
            text = strip_to_mask(text, is_non_space(text) & (fault < 1))
            spaced = ops.concatenate([np.array([SPACE], "int32"), text])[
                as_int(last_index(text) < 1) :
            ]
            return self.encode(spaced), fault

        def nothing() -> tuple[Tensor, Tensor]:
            return ops.array([END], "int32"), ops.array(0, "int32")

        tokens, fault = ops.cond(prompt_length > 0, encode, nothing)
        return ops.concatenate([np.array([self.ids.previous], "int32"), tokens]), fault
