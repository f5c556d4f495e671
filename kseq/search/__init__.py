"""Decoding algorithms. They see a model only through a step function and its state."""

from kseq.search.base import Found, Scorer, Search
from kseq.search.beam import Beam
from kseq.search.constraints import Ban, Constraint, NoRepeats, OneOf
from kseq.search.ctc import CtcBeam, CtcGreedy, CtcSearch
from kseq.search.exact import Exact
from kseq.search.greedy import Greedy
from kseq.search.mbr import Mbr
from kseq.search.sampling import Sampling
from kseq.search.wrapping import wrapped

__all__ = [
    "Ban",
    "Beam",
    "Constraint",
    "CtcBeam",
    "CtcGreedy",
    "CtcSearch",
    "Exact",
    "Found",
    "Greedy",
    "Mbr",
    "NoRepeats",
    "OneOf",
    "Sampling",
    "Scorer",
    "Search",
    "wrapped",
]
