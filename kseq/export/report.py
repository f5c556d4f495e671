"""How an export went."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

from kseq.export.plan import Agreement


class ExportError(ValueError):
    """The model could not be converted, or the file did not agree with it. Nothing was written."""


def cause_of(error: Exception) -> str:
    """One line, without the arguments and the frames that Keras and TensorFlow add."""
    bold = str(error).rpartition("\x1b[1m")[2].partition("\x1b[0m")[0]
    return " ".join(bold.rpartition("}} ")[2].split())[-200:].rstrip(".") + "."


@dataclass(frozen=True)
class Report:
    """What `to_tflite` wrote and measured.

    Attributes:
        size: The file's size in bytes.
        on_inputs: The agreement with Keras on the user's check inputs, if any were given.
        on_probes: The agreement on random probes. It is None only for a plain model that has
            check inputs, and for which Keras itself answers no probe.
    """

    path: Path
    size: int
    quantize: str
    on_inputs: Agreement | None
    on_probes: Agreement | None

    @property
    def agreement(self) -> Agreement:
        """The agreement on the check inputs, or without them on the probes."""
        return cast(Agreement, self.on_inputs or self.on_probes)

    def __str__(self) -> str:
        kind = {"none": "float32"}.get(self.quantize, self.quantize)
        lines = [
            f"Wrote {self.path}: {kind}, {self.size / 1e6:.2f} MB, "
            f"{self.agreement.milliseconds:.1f} ms an input (median, one thread)."
        ]
        for inputs, found in (("check inputs", self.on_inputs), ("random probes", self.on_probes)):
            if found is not None:
                lines.append(
                    f"Same output as Keras on {found.identical} of {found.inputs} {inputs}."
                )
                lines += [
                    f"  {name}: {error:.2g} (at most {limit:g})"
                    for name, (error, limit) in found.errors.items()
                ]
        return "\n".join(lines)
