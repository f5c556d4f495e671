"""Tell the header of a table of pairs, which is optional, from its first pair."""

import re
from collections.abc import Sequence

from kseq.data.tables import TableFile, plain_name

_DEFAULT = ("source", "target")
_SOURCES = {"source", "src", "input", "term", "original", "question", "prompt"}
_SOURCES |= {"context", "article", "document", "grapheme"}
_TARGETS = {"target", "tgt", "trg", "output", "translation", "translated", "reference"}
_TARGETS |= {"answer", "response", "reply", "completion", "summary", "pronunciation", "phoneme"}
_NEUTRAL = {"text", "sentence", "phrase", "word", "segment", "language", "lang"}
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


def pair_columns(file: TableFile, columns: str | Sequence[str] | None) -> list[str] | None:
    """Returns the names of the sources' and the targets' column, or None if there is no header.

    A first row is a header if two of its cells are made of the usual words for such columns, or
    of the names of different languages. Where the words do not tell, the source is on the left.
    """
    if names := file.named(columns):
        return names
    if file.has_columns(_DEFAULT):
        return list(_DEFAULT)
    for row in file.opening_rows():
        known = [name for name in row if _is_column_name(name)]
        languages = [
            _LANGUAGES[word] for name in known for word in _words(name) & _LANGUAGES.keys()
        ]
        # "German" and "Deutsch" are a pair, and so are "text" and "Text".
        if len(set(map(plain_name, known))) < 2 or (len(languages) > 1 == len(set(languages))):
            continue
        sources, targets = ([n for n in known if _words(n) & role] for role in (_SOURCES, _TARGETS))
        if len(sources) == len(targets) == 1 and sources != targets:
            return sources + targets
        if len(known) == 2:
            return known[::-1] if known[0] in targets or known[1] in sources else known
        raise ValueError(
            f"{file.path}: any two of the columns {', '.join(known)} could be the pairs. "
            f"Rename two to source and target, or choose them, "
            f"as in --columns {known[0]},{known[1]}."
        )
    return None


def _is_column_name(name: str) -> bool:
    words = _words(name)
    return bool(words) and words <= _SOURCES | _TARGETS | _NEUTRAL | _LANGUAGES.keys()


def _words(name: str) -> set[str]:
    without_region = re.sub(r"(?<=\b[a-z]{2})[-_][A-Z]{2}\b", "", name)  # As in en-US.
    words = re.sub(r"[()-]", " ", plain_name(without_region)).split()
    return {word if word in _LANGUAGES else word.removesuffix("s") for word in words}
