"""Searches for the best output. They know no model: only a step function and its state."""

from kseq.search.base import Found, Scorer, Search
from kseq.search.beam import Beam
from kseq.search.ctc import CtcBeam, CtcGreedy, CtcSearch
from kseq.search.greedy import Greedy

__all__ = ["Beam", "CtcBeam", "CtcGreedy", "CtcSearch", "Found", "Greedy", "Scorer", "Search"]
