"""What training minimises. Give one to `compile` as `objective`."""

from kseq.objectives.base import Objective
from kseq.objectives.ctc import Ctc
from kseq.objectives.likelihood import Likelihood
from kseq.objectives.pinball import Pinball
from kseq.objectives.token_loss import TokenLoss

__all__ = ["Ctc", "Likelihood", "Objective", "Pinball", "TokenLoss"]
