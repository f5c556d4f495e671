"""The `kseq` command. Each command imports Keras only if it needs it."""

from kseq.cli.main import main

__all__ = ["main"]
