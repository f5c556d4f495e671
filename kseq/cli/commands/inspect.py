"""The `kseq inspect` command."""

from dataclasses import dataclass

from kseq.cli import options
from kseq.cli.command import Command, Imports


@dataclass(frozen=True, kw_only=True)
class Inspect(Command):
    """Show what a model file holds; and for a .tflite file, measure what it costs to run."""

    model: options.Model
    json: options.Json = False
    threads: options.Threads = 1
    imports: Imports = None

    def run(self) -> None:
        from kseq.cli.inspection import inspect

        inspect(self.model, self.imports, self.threads, self.json)
