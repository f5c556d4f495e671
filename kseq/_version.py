"""The version of kseq."""

__version__ = "0.2.0.dev0"
