"""Split a paragraph into sentences. A model that learnt from single ones drops the others."""

import re

# Words that a name or a noun often follows, in English, German, French, Spanish and Italian.
_ABBREVIATIONS = frozenset(
    """
    mr mrs ms dr prof st mt ft jr sr gen gov sen rep rev col lt sgt capt hon vs inc corp co ltd
    bzw ca hr fr nr sog evtl inkl ggf vgl mio mrd mme mlle mm ste sra srta dra sig dott
    """.split()  # noqa: SIM905 (as a list it would take a line a word)
)
_CLOSERS, _OPENERS = "\"'”“’»«)]」』", "\"'“„‘«»([¿¡「『"
_END = re.compile(rf"[.!?…।؟][{re.escape(_CLOSERS)}]*+\s+|[。！？]++[」』”]*+\s*")
_NEAR = 24  # Characters. No more are looked at around an end, so time stays linear.


def split_sentences(text: str) -> list[str]:
    """The sentences of `text`. Only the white space between them is dropped.

    >>> split_sentences('Dr. Lee runs. "Why?" she asks. Am 3. Mai!')
    ['Dr. Lee runs.', '"Why?" she asks.', 'Am 3. Mai!']
    """
    sentences, start = [], 0
    for end in _END.finditer(text):
        before = text[max(start, end.start() - _NEAR) : end.start()]
        if _ends_sentence(before, end[0][0]) and _starts_sentence(
            text[end.end() : end.end() + _NEAR]
        ):
            sentences.append(text[start : end.end()].strip())
            start = end.end()
    return [*sentences, text[start:].strip()]


def _ends_sentence(before: str, mark: str) -> bool:
    if not any(character.isalnum() for character in before):
        return False
    word = before.split()[-1].lstrip(_OPENERS)
    initials = re.fullmatch(r"(?:[^\W\d]{1,2}\.)*[^\W\d]", word)  # As in "J. Smith", "U.S. Army".
    ordinal = re.fullmatch(r"\d\d?", word)
    return mark != "." or not (initials or ordinal or word.lower() in _ABBREVIATIONS)


def _starts_sentence(after: str) -> bool:
    first = after.lstrip(_OPENERS)[:1]
    return first.isalpha() and not first.islower()
