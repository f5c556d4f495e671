"""Detection of the optional header in a table of pairs."""

import re
from collections.abc import Sequence

from kseq.data.tables import TableFile, normalize_column_name

_DEFAULT_COLUMNS = ("source", "target")
_SOURCES = {"source", "src", "input", "term", "original", "question", "prompt", "instruction"}
_SOURCES |= {"context", "article", "document", "grapheme", "begriff", "terme", "término"}
_TARGETS = {"target", "tgt", "trg", "output", "translation", "translated", "reference"}
_TARGETS |= {"answer", "response", "reply", "completion", "summary", "pronunciation", "phoneme"}
_TARGETS |= {"definition", "meaning", "übersetzung", "traduction", "traducción"}
_NEUTRAL = {"text", "sentence", "phrase", "word", "segment", "language", "lang"}
_METADATA = ("id", "key", "index", "split", "note", "notes", "comment")
_LANGUAGE_NAMES = """
    ar ara arabic, bg bul bulgarian, bn ben bengali, ca catalan, cs ces czech, da dan danish,
    de deu ger german deutsch, el ell greek, en eng english englisch, es spa spanish español,
    et estonian, fa fas persian, fi fin finnish, fr fra french français, he heb hebrew,
    hi hin hindi, hr hrv croatian, hu hun hungarian, ind indonesian, it ita italian italiano,
    ja jp jpn japanese, ko kor korean, lt lithuanian, lv latvian, mr marathi, ms malay,
    nb norwegian, nl nld dutch nederlands, pl pol polish, pt por portuguese português,
    ro ron romanian, ru rus russian, sk slk slovak, sl slv slovenian, sr serbian, sv swe swedish,
    sw swa swahili, ta tam tamil, te telugu, th tha thai, tr tur turkish, uk ukr ukrainian,
    ur urd urdu, vi vie vietnamese, zh zho cmn chinese
"""
_LANGUAGES = {name: row[0] for row in map(str.split, _LANGUAGE_NAMES.split(",")) for name in row}
"""Maps each code or name of a language to one code for that language."""
_HEADER_WORDS = _SOURCES | _TARGETS | _NEUTRAL | _LANGUAGES.keys()


def pair_columns(file: TableFile, columns: str | Sequence[str] | None) -> list[str] | None:
    """Returns the names of the sources' and the targets' column, or None if there is no header.

    A first row is a header if two of its cells are made of the usual words for such columns, or
    of the names of different languages. One that may be a header or a pair is refused.
    """
    if names := file.requested_columns(columns):
        return names
    if file.has_columns(_DEFAULT_COLUMNS):
        return list(_DEFAULT_COLUMNS)
    for row in file.header_candidates():
        candidates = [name for name in row if normalize_column_name(name) not in _METADATA]
        # In a wider table, a column such as source_lang holds a language code, not the text.
        known = [
            name
            for name in candidates
            if _words(name) and _words(name) <= _HEADER_WORDS
            if len(candidates) == 2 or not _words(name) & {"lang", "language"}
        ]
        if len(known) == 2 and (sides := _order_columns(known[0], known[1], len(candidates) == 2)):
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
                f"{file.path}: any two of the columns {', '.join(candidates)} could be the pairs. "
                f"Rename two to source and target, or choose them, "
                f"as in --columns {known[0]},{known[1]}."
            )
    return None


def _order_columns(left: str, right: str, only_two: bool) -> list[str] | None:
    """Returns two column names as `[source, target]`, or None if their words do not tell.

    Args:
        left: The name of the earlier column.
        right: The name of the later column.
        only_two: Whether no other column could be a side. One telling name is then enough.
    """
    distinct = _words(left) - _words(right), _words(right) - _words(left)
    first, second = (bool(words & _TARGETS) - bool(words & _SOURCES) for words in distinct)
    if abs(second - first) >= 2 - only_two:
        return [left, right] if first < second else [right, left]
    languages = [{_LANGUAGES[word] for word in words & _LANGUAGES.keys()} for words in distinct]
    are_languages = all(languages) and languages[0] != languages[1]
    are_numbered = left[:-1] == right[:-1] and left[-1] + right[-1] == "12"
    return [left, right] if are_languages or are_numbered else None


def _suggests_header(name: str) -> bool:
    """Returns whether `name` looks like a header. Codes such as "hi" and "it" may be words."""
    return any(len(word) > 3 or word == "en" for word in _words(name) - _NEUTRAL)


def _words(name: str) -> set[str]:
    """Returns the normalised, singular words of a column's name."""
    # Drops a trailing region, script or number, as in en-US, deu_Latn and text1.
    bare = re.sub(r"(?<=\b[a-z]{2})[-_][A-Z]{2}\b|(?<=[a-z])(-[a-z]{2}|_Latn|_?[12])$", "", name)
    words = re.sub(r"[()-]", " ", normalize_column_name(bare)).split()
    return {word if word in _LANGUAGES else word.removesuffix("s") for word in words}
