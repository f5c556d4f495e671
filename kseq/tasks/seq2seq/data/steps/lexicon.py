"""The words by which sentences, shouting and the edges of phrases are recognised.

The lists cover English, German, French, Spanish and Italian, and match in any letter case.
"""

from collections import defaultdict
from enum import IntFlag, auto
from functools import cache

from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.strings import Phrases
from kseq.text.vectors import gather, previous_true


class Word(IntFlag):
    """The classes of a word."""

    NEVER_LAST = auto()
    """An abbreviation that never ends a sentence."""
    ABBREVIATION = auto()
    """One that seldom does."""
    BEFORE_NUMBER = auto()
    """One that does not, if a number follows."""
    AFTER_NAME = auto()
    """One that does, if a capital follows."""
    OPENER = auto()
    """A word that often starts a sentence, and hardly ever a name."""
    ARTICLE = auto()
    """A German word that comes before an ordinal number."""
    MONTH = auto()
    FUNCTION = auto()
    """A word with which a sentence does not end."""
    MINOR = auto()
    """Another word that grammar adds to a translation, such as a preposition."""
    COMMON = auto()
    """A word that is no acronym, even in capitals."""
    SCALE = auto()
    """A word that multiplies the number before it."""
    PARTITIVE = auto()
    """A word that joins a number to its unit."""

    def among(self, classes: Tensor) -> Tensor:
        """Returns whether each of `classes` includes this one."""
        return classes // int(self) % 2 > 0


_WORDS = {
    Word.NEVER_LAST: "mr mrs ms dr drs prof messrs vs bzw vgl sog mme mlle sra srta dra sig dott",
    Word.ABBREVIATION: """
        st mt ft jr sr gen gov sen rep rev col lt sgt capt hon inc corp co ltd bros approx ca cf
        hr fr eg ie esp incl nr evtl inkl ggf mio mrd mm ste pvt ps
        """,
    Word.BEFORE_NUMBER: """
        no nos art fig vol ch sec pp ext tel ref apt op abs jan feb mar apr jun jul aug sep sept oct
        nov dec mon tue wed thu fri sat sun min max est rs
        """,
    Word.AFTER_NAME: "etc al ave blvd rd dept univ oz lb lbs yr yrs hrs misc usw calif fla",
    Word.OPENER: """
        i the this that these those there it he she we they you my our his her their your but and if
        in when what why how please however der die das ein eine er sie es wir ich dann aber und
        bitte les une il elle nous je mais pero ella una io noi questo
        """,
    Word.ARTICLE: """
        am im zum zur vom beim bis das die dem den der des ein eine einem einen einer sein seine
        seinem seinen seiner ihr ihre ihrem ihren ihrer
        """,
    Word.MONTH: """
        januar februar märz april mai juni juli august september oktober november dezember
        """,
    Word.FUNCTION: """
        the an of to and or but by with from for at as that than is are was were der die das dem den
        des und oder von für le la les de du et el los las y il di
        """,
    Word.MINOR: """
        sie auf in im zu zum zur mit an am aus bei unter ein eine einen einem einer vous sur à au
        aux un une dans pour en con su on a
        """,
    Word.COMMON: """
        the and not never no only all always must do don does cannot can will you your this that is
        are be to of for in on any use with without very please stop warning danger caution
        important yes off new add buy nicht nie kein keine nur und der die das pas jamais nunca non
        mai
        """,
    Word.SCALE: """
        thousand million millions billion billions trillion k m bn tausend millionen mio milliarde
        milliarden mrd billionen mille milliard milliards mii milion milioane miliard miliarde mil
        millón millones mila milione milioni miliardo miliardi
        """,
    Word.PARTITIVE: "de d di",
}


def word_classes(text: Characters) -> Tensor:
    """Returns at each byte the `Word` classes of its word, or 0."""
    _, classes = _lexicon().longest_matches(text, text.lower)
    return gather(ops.maximum(classes, 0), previous_true(~text.continues_word))


@cache
def _lexicon() -> Phrases:
    classes: dict[str, int] = defaultdict(int)
    for flag, words in _WORDS.items():
        for word in words.split():
            classes[word] |= int(flag)
    return Phrases(classes)
