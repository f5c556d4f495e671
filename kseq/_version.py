"""The version of kseq."""

__version__ = "0.1.0"
