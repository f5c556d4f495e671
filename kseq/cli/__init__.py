"""The `kseq` command. Each command imports Keras only if it needs it."""
