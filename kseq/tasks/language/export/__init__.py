"""The export plans of the language models."""

from typing import Any

from kseq.export.plan import ExportPlan
from kseq.tasks.language.export import recurrent, transformer
from kseq.tasks.language.model import LanguageModel, TransformerLanguageModel


def export_plan(model: LanguageModel | TransformerLanguageModel, **options: Any) -> ExportPlan:
    """Returns the plan for either kind of language model."""
    if isinstance(model, TransformerLanguageModel):
        return transformer.export_plan(model, **options)
    return recurrent.export_plan(model, **options)
