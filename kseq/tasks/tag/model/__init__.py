"""The tagger."""

from kseq.tasks.tag.model.tagger import Tagger

__all__ = ["Tagger"]
