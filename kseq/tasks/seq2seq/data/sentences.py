"""Splits a paragraph into sentences.

A model that was trained on single sentences drops all but one of a paragraph's. So a missed
boundary can cost a whole sentence, and a false one only some fluency. The word lists cover
English, German, French, Spanish and Italian.
"""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ABBREVIATIONS = _words(  # Abbreviations that a name, a noun or a number often follows.
    """
    mr mrs ms dr prof st mt ft jr sr gen gov sen rep rev col lt sgt capt hon vs inc corp co ltd
    approx bzw ca hr fr nr sog evtl inkl ggf vgl mio mrd mme mlle mm ste sra srta dra sig dott
    """
)
_FIRST_WORDS = _words(  # Words that, capitalised, start a sentence and hardly ever a name.
    """
    The This That These Those There It He She We They You My Our His Her Their Your But And If In
    When What Why How Please However Der Die Das Ein Eine Er Sie Es Wir Ich Dann Aber Und Bitte
    Les Une Il Elle Nous Je Mais Pero Ella Una Io Noi Questo
    """
)
# German writes "the 3rd" as "der 3.".
_BEFORE_ORDINAL = re.compile(r"am|im|zum|zur|vom|beim|bis|das|die|de[mnrs]|(sein|ihr|ein)\w*")
_MONTH = re.compile(r"(Januar|Februar|März|April|Mai|Ju[nl]i|August|Oktober|\w+ember)\b")

_CLOSERS, _OPENERS = "\"'”“’»«)]」』", "\"'“„‘«»([¿¡「『-–— "
_END = re.compile(
    rf"[.!?…।؟](?: »(?=\s))?[{re.escape(_CLOSERS)}]*+\s+"
    r"|(?P<certain>[。！？]++[」』”]*+\s*|\n[ \t\r]*+\n\s*)"
)
_CONTEXT_CHARS = 32  # Only this much is read around a boundary, so time stays linear.


def split_sentences(text: str) -> list[str]:
    """Returns the sentences of `text`. Only the white space between them is dropped.

    >>> split_sentences('Dr. Lee runs. "Why?" she asks. Am 3. Mai!')
    ['Dr. Lee runs.', '"Why?" she asks.', 'Am 3. Mai!']
    """
    sentences, start, has_capitals = [], 0, text != text.lower()
    for end in _END.finditer(text):
        before = text[max(start, end.start() - _CONTEXT_CHARS) : end.start()]
        after = text[end.end() : end.end() + _CONTEXT_CHARS].lstrip(_OPENERS)
        if not (any(map(str.isalnum, before)) and after[:1].isalnum()):
            continue
        if end["certain"] or end[0].count("\n") > 1:
            ends = True
        elif has_capitals and after[0].islower():
            ends = False
        else:
            ends = end[0][0] != "." or _is_full_stop(before, after)
        if ends:
            sentences.append(text[start : end.end()].strip())
            start = end.end()
    return [*sentences, text[start:].strip()]


def _is_full_stop(before: str, after: str) -> bool:
    """Returns whether a dot between `before` and `after` ends a sentence, not just a word."""
    *_, previous, word = "", *(part.lstrip(_OPENERS).lower() for part in before.split())
    if re.fullmatch(r"\d\d?", word) and not previous:  # An item of a list.
        return False
    if re.split(r"[\s,'’]", after)[0] in _FIRST_WORDS:
        return True
    if after[0].isdigit() and len(word) <= 4:  # As in "No. 5", "Sept. 11".
        return False
    if re.fullmatch(r"\d\d?", word):
        return not (_BEFORE_ORDINAL.fullmatch(previous) or _MONTH.match(after))
    initials = re.fullmatch(r"(?:[^\W\d]{1,2}\.)*[^\W\d]", word)  # As in "J. Smith", "U.S. Army".
    return not (initials or word in _ABBREVIATIONS)
