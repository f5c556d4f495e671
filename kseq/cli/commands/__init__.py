"""The commands. Each imports what it needs only as it runs, so that `--help` is quick."""
