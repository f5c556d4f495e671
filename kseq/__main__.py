"""The entry point of the `kseq` command."""

try:
    from kseq.cli.main import main as main
except KeyboardInterrupt:  # This import is long enough for a Ctrl-C.
    raise SystemExit(130) from None

if __name__ == "__main__":
    main()
