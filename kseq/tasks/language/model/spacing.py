"""The space before a word, which a byte-level vocabulary makes part of the word's first token.

kseq trims each text. Its own tokenizers then put a space before it, but an imported one does not,
and would read "I like" and "apples" as "I likeapples".
"""

from collections.abc import Iterable
from dataclasses import replace

from kseq.data.inputs import Item, as_pairs
from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.search import Ban, Constraint, OneOf
from kseq.tasks.language.data.lines import CLOSING_MARKS


def after_prompts(
    tokenizer: Tokenizer, prompts: Iterable[Item], texts: Iterable[Item]
) -> list[Item]:
    """Returns `texts`, with ids in place of each that a space separates from its prompt."""

    def spaced(prompt: Item, text: Item) -> Item:
        if not (
            isinstance(prompt, str) and prompt.strip() and isinstance(text, str) and text.strip()
        ):
            return text
        is_closing = text.startswith(CLOSING_MARKS)
        return text if is_closing else tokenizer.encode(f" {text.strip()}")

    pairs = as_pairs(prompts, texts)
    return [spaced(*pair) if isinstance(tokenizer, JsonTokenizer) else pair[1] for pair in pairs]


def with_both_spellings(tokenizer: Tokenizer, rule: Constraint) -> Constraint:
    """Returns a `Ban` or a `OneOf` that also has each of its texts as it is after a space."""
    if not (isinstance(tokenizer, JsonTokenizer) and isinstance(rule, Ban | OneOf)):
        return rule
    spaced = [tokenizer.encode(f" {text}") for text in rule.phrases if isinstance(text, str)]
    phrases = [*rule.phrases, *spaced]
    return (
        replace(rule, banned=phrases) if isinstance(rule, Ban) else replace(rule, outputs=phrases)
    )
