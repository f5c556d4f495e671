"""How an export went."""

from dataclasses import dataclass
from pathlib import Path

from kseq.models.export_plan import Agreement


class ExportError(ValueError):
    """The model could not be converted, or the file did not agree with it. Nothing was written."""


def cause_of(error: Exception) -> str:
    """One line, without the arguments and the frames that Keras and TensorFlow add."""
    bold = str(error).rpartition("\x1b[1m")[2].partition("\x1b[0m")[0]
    return " ".join(bold.rpartition("}} ")[2].split())[-200:].rstrip(".") + "."


@dataclass(frozen=True)
class Report:
    """What `to_tflite` wrote and measured. `probed` says that it made up its own inputs."""

    path: Path
    size: int
    quantize: str
    agreement: Agreement
    probed: bool

    def __str__(self) -> str:
        agreement = self.agreement
        kind = {"none": "float32"}.get(self.quantize, self.quantize)
        inputs = "random probes, as no check inputs were given" if self.probed else "check inputs"
        return "\n".join(
            [
                f"Wrote {self.path}: {kind}, {self.size / 1e6:.2f} MB, "
                f"{agreement.milliseconds:.1f} ms an input (median, one thread).",
                f"Same output as Keras on {agreement.identical} of {agreement.inputs} {inputs}.",
                *(
                    f"  {name}: {error:.2g} (at most {limit:g})"
                    for name, (error, limit) in agreement.errors.items()
                ),
            ]
        )
