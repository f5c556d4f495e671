"""The patterns of what an app's strings hold beside natural language."""

import operator
from enum import IntEnum
from functools import reduce

from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.scanner import Scanner
from kseq.text.vectors import gather, next_true, next_values, previous_values


class Kind(IntEnum):
    """The kinds of span that a translation must keep. Plain text has the kind 0."""

    BREAK = 1
    """Syntax at which a sentence ends, such as `<p>` or that of an ICU plural. It is copied."""
    LOOSE = 2
    """A span with no part in the grammar, such as an emoji. The network does not see it."""
    LITERAL = 3
    """A span that takes a word's place, such as `{name}`. The network sees a stand-in."""
    OPEN = 4
    """A start tag, which the network does not see."""
    CLOSE = 5
    """An end tag, likewise."""
    TERM = 6
    """A glossary's term."""
    CAPITALS = 7
    """Words in capitals, which the network sees in lower case."""
    APOSTROPHE = 8
    """An escaped apostrophe, such as `&#39;`. The network sees the character itself."""
    QUOTE = 9
    AMPERSAND = 10
    CURRENCY = 11
    """The sign of a sentence's only amount, which the network sees."""
    AMOUNT = 12
    """That amount's number. The network may change its separators, but not its digits."""


ESCAPES = {Kind.APOSTROPHE: "'", Kind.QUOTE: '"', Kind.AMPERSAND: "&"}
"""The character for which each kind of escape stands."""


_SPACE = r"[\p{Zs}]"
_ATTRIBUTES = r"""([\p{Zs}]([^<>"]|"[^"<]*")*)?"""
_NAME = r"[A-Za-z][A-Za-z0-9:_-]*"
_BLOCKS = (
    "p|div|li|[uod]l|d[dt]|h[1-6]|[bh]r|t[dhr]|table|title|body|html|blockquote|button|option"
    "|label|section|header|footer|nav|article|caption|legend|summary"
    "|resources|string|string-array|plurals|item"  # Android's.
)
_SELECTOR = rf"{_SPACE}*(=\d+|[\p{{L}}\p{{N}}_-]+){_SPACE}*\{{"
_IN_URL = r"""[^\p{Zs}\p{Lx}\p{Sx}<>"“”„«»()，。、！？]"""
_URL_END = r"[A-Za-z0-9/=_#%&+}\p{Ll}\p{Lu}-]"
_NUMBER = "\\d+([.,'’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]\\d+)*"
_AMOUNT_SPACE = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]?"
_DOMAIN = r"[A-Za-z0-9.-]+\.(com|org|net|edu|gov|io|co\.uk)"
_LINK_END = r"""\]\(([^\p{Zs}()]|\([^\p{Zs}()]*\))*( "[^"]*")?\)"""  # Markdown's.


def _verbatim(*names: str) -> str:
    """Returns the pattern of elements whose content is code, up to their end tags."""
    content = "([^<]|<+[^/<]|</[^{}])*<*"
    return "|".join(f"<{name}{_ATTRIBUTES}>{content.format(name[0])}</{name}>" for name in names)


_BREAKS = (
    rf"</?({_BLOCKS}|P|BR|DIV|LI|T[DR]){_ATTRIBUTES}/?>",
    rf"</a>{_SPACE}*<a{_ATTRIBUTES}>",  # Links side by side are a menu, not a sentence.
    _verbatim("pre", "script", "style"),
    r"```([^`]|``?[^`])*```",
    r"<!--([^-]|-[^-])*-->|<[?!][A-Za-z][^<>]*>|<!\[CDATA\[|\]\]>",
    rf"\{{[^{{}},]+, *(plural|select|selectordinal) *,({_SPACE}*offset: *\d+)?{_SELECTOR}",
    rf"\}}({_SELECTOR}|{_SPACE}*\}})",
    r"\\[nrt]",  # As resource files write them.
)
_LOOSE = (
    rf"<({_NAME}{_ATTRIBUTES}|\d+)/>|<(img|input|wbr){_ATTRIBUTES}>",
    "[\\p{Sx}]([\\p{Sx}\\p{Cf}\ufe0f])*|[0-9#*]\ufe0f?\u20e3|[\\p{So}‼⁉↔↕↩↪]\ufe0f",
    r"&(nbsp|hellip|[mn]dash|[lr]dquo|reg|trade|#160|#x[aA]0|#8\d\d\d);|\\u(00[aA]0|20\w\w)|[{}]",
    r"[:;]-?[()DP]\)*",
)
_LITERALS = (
    rf"([A-Za-z]+://|www\.|mailto:|{_DOMAIN}/)"
    rf"({_IN_URL}|\({_IN_URL}*\))*({_URL_END}|\({_IN_URL}*\))|{_DOMAIN}",
    r"[\p{Ll}\p{Lu}0-9._+-]+@[\p{Ll}\p{Lu}0-9-]+(\.[\p{Ll}\p{Lu}0-9-]+)+",
    r"%(\d+\$|\(\w+\))?[-+#,]?\d*(\.\d+)?[lhz]?l?[scdiufegxX@%]|%\d|%[A-Z_]+%",  # printf, Qt.
    r"\{\{[^{}]*\}\}|[$%]?\{[^{}\n]*\}|(\\|\$t)\([^()\n]*\)|<%[^<>]*%>",  # Swift, i18next, EJS.
    r"[@#$][A-Za-z_]\w*|#",  # A lone one is the number of an ICU plural.
    rf"[A-Z]?[A-Z]?[\p{{Sc}}]({_AMOUNT_SPACE}{_NUMBER})?|{_NUMBER}{_AMOUNT_SPACE}[\p{{Sc}}]({_NUMBER})?",
    r"`[^`\n]+`|" + _verbatim("code", "kbd", "xliff:g"),
    r"[A-Za-z0-9]+(_[A-Za-z0-9]+)+|([A-Z]:(\\[\w.-]*\w)+|~?/[\w.-]+(/[\w.-]*\w)+)",  # Names, paths.
    r"&([A-Za-z][A-Za-z0-9]*|#[xX]?[0-9A-Fa-f]+);|\\u\w\w\w\w",
    r"X\d+",  # It would be taken for a stand-in.
)
_SCANNER = Scanner(
    {
        Kind.APOSTROPHE: r"\\'|&(apos|rsquo|#0?39|#x27|#8217);|\\u2019",
        Kind.QUOTE: r'\\"|&(quot|#34);',
        Kind.AMPERSAND: r"&amp;",
        Kind.BREAK: "|".join(_BREAKS),
        Kind.LOOSE: "|".join(_LOOSE),
        Kind.LITERAL: "|".join(_LITERALS),
        Kind.OPEN: rf"<({_NAME}{_ATTRIBUTES}|\d+)>",  # React's translations number their tags.
        Kind.CLOSE: rf"</({_NAME}|\d+) *>|{_LINK_END}",
    }
)


def find_markup(text: Characters) -> tuple[Tensor, Tensor]:
    """Returns the `Kind` of each byte, and whether the byte starts a span or is in none."""
    # A printf field does not start in the middle of "50%discount".
    is_letter = text.are("Ll")
    three_letters = is_letter & next_values(is_letter & next_values(is_letter))
    is_percent = text.are_among("%") & previous_values(text.are("N")) & next_values(three_letters)
    # Nor does a smiley in "note:(see".
    is_colon = text.are_among(":;") & ~previous_values(text.is_space)
    # Nor a path in "and/or/both".
    is_slash = text.are_among("/") & previous_values(text.is_wordy)
    is_inside = text.continues_word | is_percent | is_colon | is_slash
    kinds, starts = _SCANNER.scan(text, may_start=~is_inside)
    is_close = has_kind(kinds, Kind.CLOSE)

    # A start tag that stands like a word and never ends, as in "Press <Enter> now", is a word.
    stands_apart = ~gather(text.is_wordy | (kinds > 0), next_values(next_true(starts)))
    is_word = has_kind(kinds, Kind.OPEN) & stands_apart & ~gather(is_close, next_true(is_close))
    kinds = ops.where(is_word, int(Kind.LITERAL), kinds)

    # A bracket is a start tag if the next one ends a link. An image has a "!" before it.
    is_bracket = text.are_among("[]") & starts
    opens_link = text.are_among("[") & gather(is_close, next_values(next_true(is_bracket)))
    opens_link &= ops.equal(kinds, 0)
    opens_image = text.are_among("!") & next_values(opens_link) & ~previous_values(text.is_wordy)
    kinds = ops.where(opens_link | opens_image, int(Kind.OPEN), kinds)
    return kinds, starts & ~previous_values(opens_image)


def has_kind(kinds: Tensor, *wanted: Kind) -> Tensor:
    """Returns whether each of `kinds` is one of `wanted`."""
    return reduce(operator.or_, (ops.equal(kinds, int(kind)) for kind in wanted))
