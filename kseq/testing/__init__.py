"""Pytest classes that test what every kseq model guarantees. Run them on models of your own."""

from typing import TYPE_CHECKING

import pytest

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.tasks.caption.contract import CaptionerContract as CaptionerContract
    from kseq.tasks.forecast.contract import ForecasterContract as ForecasterContract
    from kseq.tasks.labels.contract import ClassifierContract as ClassifierContract
    from kseq.tasks.language.contract import LanguageModelContract as LanguageModelContract
    from kseq.tasks.parse.contract import ParserContract as ParserContract
    from kseq.tasks.reply.contract import ReplierContract as ReplierContract
    from kseq.tasks.seq2seq.contract import Seq2SeqContract as Seq2SeqContract
    from kseq.tasks.speech.contract import RecognizerContract as RecognizerContract
    from kseq.tasks.tag.contract import TaggerContract as TaggerContract
    from kseq.testing.contract import ModelContract as ModelContract

_HOMES = {
    "testing.contract": "ModelContract",
    "tasks.caption.contract": "CaptionerContract",
    "tasks.forecast.contract": "ForecasterContract",
    "tasks.labels.contract": "ClassifierContract",
    "tasks.tag.contract": "TaggerContract",
    "tasks.language.contract": "LanguageModelContract",
    "tasks.parse.contract": "ParserContract",
    "tasks.reply.contract": "ReplierContract",
    "tasks.seq2seq.contract": "Seq2SeqContract",
    "tasks.speech.contract": "RecognizerContract",
}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
pytest.register_assert_rewrite(*(f"kseq.{home}" for home in [*_HOMES, "testing.generation"]))
