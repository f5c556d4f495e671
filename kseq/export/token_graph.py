"""The tokenizers of `kseq.data`, as graphs that turn a source text into the same ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.export.json_graph import encoder_graph
from kseq.export.sentencepiece_graph import sentencepiece_graph, starts_with_language_code
from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.prefixes import with_prefix
from kseq.text.protocol import Status
from kseq.text.rewriting import collapse_spaces
from kseq.text.unicode import is_non_space, replace_with_spaces, strip_to_mask, white_space
from kseq.text.vectors import indices_of, last_index

TokenizerGraph = Callable[[Tensor], tuple[dict[str, Tensor], Tensor]]
"""A tokenizer on tensors. It maps bytes that end in `END` to named outputs and their length."""


def tokenizer_graph(
    tokenizer: Tokenizer | None,
    prefix: str = "",
    known_prefixes: Sequence[str] = (),
    reads_prompts: bool = False,
) -> TokenizerGraph | None:
    """Returns the graph that gives the ids which `Codec` gives, or None if no graph can.

    Args:
        tokenizer: The source's tokenizer.
        prefix: The task prefix for a text that starts with none of `known_prefixes`.
        known_prefixes: The task prefixes that a text may start with, in any letter case.
        reads_prompts: Whether it is for a language model, which takes blank text too.
    """
    if tokenizer is None:
        return None
    if isinstance(tokenizer, JsonTokenizer):
        encode = encoder_graph(tokenizer)
    else:
        encode = sentencepiece_graph(tokenizer)
    if encode is None:
        return None
    return _SourceGraph(tokenizer, encode, prefix, known_prefixes, reads_prompts)


@dataclass(frozen=True)
class _SourceGraph:
    """A `TokenizerGraph` that tidies a text, puts its prefix before it, and runs `encode`."""

    tokenizer: Tokenizer
    encode: Callable[[Tensor], Tensor]
    prefix: str
    known_prefixes: Sequence[str]
    reads_prompts: bool

    def __call__(self, text: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Returns the outputs `tokens`, with the end id last, and the number of real tokens.

        If the tokenizer has language codes, the output `status` reports an unknown code.
        """
        by_word = self.reads_prompts and self.tokenizer.kind == "word"
        text = replace_with_spaces(white_space() if by_word else "\N{NO-BREAK SPACE}", text)
        text = strip_to_mask(text, is_non_space(text))
        is_blank = ops.equal(last_index(text), 0)
        if self.prefix or self.known_prefixes:
            text = with_prefix(text, self.prefix, self.known_prefixes)
        tokens = self.encode(collapse_spaces(text) if by_word else text)
        length = ops.where(is_blank, int(self.reads_prompts), last_index(tokens) + 1)
        tokens = ops.where(indices_of(tokens) < length - 1, tokens, self.tokenizer.special_ids.end)
        codes = getattr(self.tokenizer, "language_codes", [])
        if not codes:
            return {"tokens": tokens}, length
        known = np.array([*map(self.tokenizer.piece_id, codes)], "int32")
        is_known = ops.any(ops.equal(tokens[0], known))
        status = ops.where(starts_with_language_code(text) & ~is_known, Status.BAD_VALUE, 0)
        return {"tokens": tokens, "status": status}, length
