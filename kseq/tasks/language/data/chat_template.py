"""The tokens that a model expects around the messages of a conversation."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from kseq.data.tokenizers.tokenizer import Tokenizer

ROLES = ("system", "user", "assistant")

Ids = tuple[int, ...]


@dataclass(frozen=True)
class ChatTemplate:
    """A chat template as token ids. It is never joined to a user's text before that is tokenized.

    Args:
        heads: The ids before a message, for each of `ROLES`.
        tails: The ids after it. The assistant's start with the end token.
        default_system: The whole system message of a conversation that opens with none.
    """

    heads: tuple[Ids, ...]
    tails: tuple[Ids, ...]
    default_system: Ids = ()

    @classmethod
    def plain(cls, tokenizer: Tokenizer) -> "ChatTemplate":
        """Returns the template for a model that has none: each speaker's name on a line."""
        heads = tuple(tuple(tokenizer.encode(f"{role.title()}:\n")) for role in ROLES)
        line_break = tuple(tokenizer.encode("\n"))
        return cls(heads, (line_break, line_break, (tokenizer.special_ids.end,)))

    def head(self, role: str) -> Ids:
        return self.heads[ROLES.index(role)]

    def tail(self, role: str) -> Ids:
        return self.tails[ROLES.index(role)]

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "ChatTemplate":
        heads, tails = (tuple(map(tuple, config[name])) for name in ("heads", "tails"))
        return cls(heads, tails, tuple(config["default_system"]))
