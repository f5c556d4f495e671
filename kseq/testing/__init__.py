"""What every kseq model promises, as pytest classes to run on models of your own."""

import pytest

pytest.register_assert_rewrite(
    "kseq.testing.contract",
    "kseq.testing.forecaster",
    "kseq.testing.labellers",
    "kseq.testing.language_model",
    "kseq.testing.replier",
    "kseq.testing.seq2seq",
    "kseq.testing.speech",
    "kseq.testing.writers",
)

from kseq.testing.contract import ModelContract  # noqa: E402
from kseq.testing.forecaster import ForecasterContract  # noqa: E402
from kseq.testing.labellers import ClassifierContract, TaggerContract  # noqa: E402
from kseq.testing.language_model import LanguageModelContract  # noqa: E402
from kseq.testing.replier import ReplierContract  # noqa: E402
from kseq.testing.seq2seq import Seq2SeqContract  # noqa: E402
from kseq.testing.speech import RecognizerContract  # noqa: E402
from kseq.testing.writers import CaptionerContract, ParserContract  # noqa: E402

__all__ = [
    "CaptionerContract",
    "ClassifierContract",
    "ForecasterContract",
    "LanguageModelContract",
    "ModelContract",
    "ParserContract",
    "RecognizerContract",
    "ReplierContract",
    "Seq2SeqContract",
    "TaggerContract",
]
