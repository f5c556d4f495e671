"""Compare two systems' translations of the same sources."""

import sacrebleu
from sacrebleu.significance import PairedTest


def bleu_gain(outputs: list[str], others: list[str], references: list[str]) -> str:
    """Describes the gain in BLEU of `outputs` over `others`, with a paired bootstrap's p-value."""
    systems = [("others", others), ("outputs", outputs)]
    _, scores = PairedTest(systems, {"BLEU": sacrebleu.BLEU()}, [references], "bs")()
    theirs, ours = scores["BLEU"]
    gain = f"{ours.score - theirs.score:+.2f}, p = {ours.p_value:.3f}"
    return f"{ours.score:.2f} - {theirs.score:.2f} = {gain}"
