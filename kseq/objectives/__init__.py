"""Training objectives. Pass one to `compile` as `objective`."""

from kseq.objectives.actor_critic import ActorCritic
from kseq.objectives.any_order import AnyOrder
from kseq.objectives.base import Objective
from kseq.objectives.beam_optimization import BeamOptimization
from kseq.objectives.crf import CrfLikelihood
from kseq.objectives.ctc import Ctc
from kseq.objectives.global_likelihood import (
    GlobalLikelihood,
    GlobalLoss,
    SampledPartition,
    global_loss,
)
from kseq.objectives.likelihood import Likelihood
from kseq.objectives.minimum_risk import MinimumRisk
from kseq.objectives.mixer import Mixer
from kseq.objectives.pinball import Pinball
from kseq.objectives.raml import Raml
from kseq.objectives.token_loss import TokenLoss

__all__ = [
    "ActorCritic",
    "AnyOrder",
    "BeamOptimization",
    "CrfLikelihood",
    "Ctc",
    "GlobalLikelihood",
    "GlobalLoss",
    "Likelihood",
    "MinimumRisk",
    "Mixer",
    "Objective",
    "Pinball",
    "Raml",
    "SampledPartition",
    "TokenLoss",
    "global_loss",
]
