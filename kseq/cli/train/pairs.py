"""Train on pairs of text, from memory or from the disk."""

from pathlib import Path
from typing import Any

from kseq.cli.train.common import fit_and_save, hold_out

Texts = tuple[list[str], list[str]]

MOST_BYTES_IN_MEMORY = 16_000_000
_MOST_HELD_OUT = 2000


def open_corpus(source_file: str, target_file: str | None, encoding: str | None) -> tuple[Any, Any]:
    """`x` and `y` for `fit`. Large files stay on the disk."""
    from kseq.data import PairFiles, read_pairs

    paths = [Path(name) for name in (source_file, target_file) if name]
    if (
        all(map(Path.is_file, paths))
        and sum(p.stat().st_size for p in paths) > MOST_BYTES_IN_MEMORY
    ):
        return PairFiles(source_file, target_file, encoding), None
    return read_pairs(source_file, target_file, encoding, keep_empty=True)


def fit(model: Any, out: Path, data: tuple[Any, Any], valid: Texts | None, **settings: Any) -> None:
    def encoded(texts: Texts, name: str = "", report: bool = True) -> list[Any]:
        return list(model.codec.usable_pairs(zip(*texts, strict=True), name, report))

    held_out = encoded(valid, "validation") if valid else []
    if data[1] is None:
        files = data[0]
        if not valid:
            files, chosen = files.hold_out(_MOST_HELD_OUT)
            held_out = encoded(chosen, "held-out", report=False) if chosen[0] else []
        training, count = [files], "pairs that stay on the disk"
    else:
        pairs = encoded(data)  # Before the split, so that skipped pairs are named by their lines.
        if not valid:
            pairs, held_out = hold_out(pairs, _MOST_HELD_OUT, key=tuple)
        training, count = list(zip(*pairs, strict=True)), f"{len(pairs):,} pairs"
    fit_and_save(
        model,
        out,
        *training,
        announcement=f"Training {model.count_params():,} parameters on {count}, "
        f"validating on {len(held_out):,}.",
        validation_data=tuple(zip(*held_out, strict=True)) or None,
        **settings,
    )
