"""Tell the header of a table of pairs, which is optional, from its first pair."""

import re
from collections.abc import Sequence

from kseq.data.tables import TableFile, normalize_column_name

_DEFAULT = ("source", "target")
_SOURCES = {"source", "src", "input", "term", "original", "question", "prompt", "instruction"}
_SOURCES |= {"context", "article", "document", "grapheme", "begriff", "terme", "término"}
_TARGETS = {"target", "tgt", "trg", "output", "translation", "translated", "reference"}
_TARGETS |= {"answer", "response", "reply", "completion", "summary", "pronunciation", "phoneme"}
_TARGETS |= {"definition", "meaning", "übersetzung", "traduction", "traducción"}
_NEUTRAL = {"text", "sentence", "phrase", "word", "segment", "language", "lang"}
_NO_SIDE = ("id", "key", "index", "split", "note", "notes", "comment")
_LANGUAGES = {
    name: names.split()[0]
    for names in [
        *("ar ara arabic", "bg bul bulgarian", "bn ben bengali", "ca catalan", "cs ces czech"),
        *("da dan danish", "de deu ger german deutsch", "el ell greek", "en eng english englisch"),
        *("es spa spanish español", "et estonian", "fa fas persian", "fi fin finnish"),
        *("fr fra french français", "he heb hebrew", "hi hin hindi", "hr hrv croatian"),
        *("hu hun hungarian", "ind indonesian", "it ita italian italiano", "ja jp jpn japanese"),
        *("ko kor korean", "lt lithuanian", "lv latvian", "mr marathi", "ms malay"),
        *(
            "nb norwegian",
            "nl nld dutch nederlands",
            "pl pol polish",
            "pt por portuguese português",
        ),
        *("ro ron romanian", "ru rus russian", "sk slk slovak", "sl slv slovenian", "sr serbian"),
        *("sv swe swedish", "sw swa swahili", "ta tam tamil", "te telugu", "th tha thai"),
        *("tr tur turkish", "uk ukr ukrainian", "ur urd urdu", "vi vie vietnamese"),
        "zh zho cmn chinese",
    ]
    for name in names.split()
}
_VOCABULARY = _SOURCES | _TARGETS | _NEUTRAL | _LANGUAGES.keys()


def pair_columns(file: TableFile, columns: str | Sequence[str] | None) -> list[str] | None:
    """Returns the names of the sources' and the targets' column, or None if there is no header.

    A first row is a header if two of its cells are made of the usual words for such columns, or
    of the names of different languages. One that may be a header or a pair is refused.
    """
    if names := file.requested_columns(columns):
        return names
    if file.has_columns(_DEFAULT):
        return list(_DEFAULT)
    for row in file.header_candidates():
        others = [name for name in row if normalize_column_name(name) not in _NO_SIDE]
        # Beside the texts, a column such as source_lang has only their language's code.
        known = [
            name
            for name in others
            if _words(name) and _words(name) <= _VOCABULARY
            if len(others) == 2 or not _words(name) & {"lang", "language"}
        ]
        if len(known) == 2 and (sides := _in_order(known[0], known[1], alone=len(others) == 2)):
            return sides
        # "German" and "Deutsch" are a pair, and so are "text" and "Text".
        meanings = {frozenset(_LANGUAGES.get(word, word) for word in _words(n)) for n in known}
        if len(row) == 2 and len(meanings) == len(known) and any(map(_suggests_header, known)):
            raise ValueError(
                f"{file.path} starts with {row[0]!r} and {row[1]!r}: a header, or a pair? "
                f"Give --columns '{row[0]},{row[1]}' or, if it is a pair, put a header that names "
                "the columns source and target above it."
            )
        if len(meanings) > 1:
            raise ValueError(
                f"{file.path}: any two of the columns {', '.join(others)} could be the pairs. "
                f"Rename two to source and target, or choose them, "
                f"as in --columns {known[0]},{known[1]}."
            )
    return None


def _in_order(left: str, right: str, alone: bool) -> list[str] | None:
    """Returns the source's name and the target's, if the words that they do not share tell.

    Args:
        alone: Whether no other column could be a side. One of the two names then suffices.
    """
    own = _words(left) - _words(right), _words(right) - _words(left)
    first, second = (bool(words & _TARGETS) - bool(words & _SOURCES) for words in own)
    if abs(second - first) >= 2 - alone:
        return [left, right] if first < second else [right, left]
    languages = [{_LANGUAGES[word] for word in words & _LANGUAGES.keys()} for words in own]
    are_languages = all(languages) and languages[0] != languages[1]
    are_numbered = left[:-1] == right[:-1] and left[-1] + right[-1] == "12"
    return [left, right] if are_languages or are_numbered else None


def _suggests_header(name: str) -> bool:
    """Most codes of languages are also words, as "hi" and "it" are."""
    return any(len(word) > 3 or word == "en" for word in _words(name) - _NEUTRAL)


def _words(name: str) -> set[str]:
    # A region or a script may follow a language, as in en-US and deu_Latn; or a number a name.
    bare = re.sub(r"(?<=\b[a-z]{2})[-_][A-Z]{2}\b|(?<=[a-z])(-[a-z]{2}|_Latn|_?[12])$", "", name)
    words = re.sub(r"[()-]", " ", normalize_column_name(bare)).split()
    return {word if word in _LANGUAGES else word.removesuffix("s") for word in words}
