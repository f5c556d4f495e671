"""The `kseq` command. Each command imports Keras only if it needs it."""

try:
    from kseq.cli.main import main
except KeyboardInterrupt:  # This import is long enough for a Ctrl-C.
    raise SystemExit(130) from None

__all__ = ["main"]
