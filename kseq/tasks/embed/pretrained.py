"""The import of a text encoder that has no head."""

from kseq.pretrained.bert import load_encoder
from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.embed.model import Embedder


def convert(checkpoint: Checkpoint) -> Embedder:
    """Returns the checkpoint's encoder as an `Embedder`."""
    model = Embedder(*load_encoder(checkpoint))
    model.ensure_built()
    return model


CONVERTERS = {"encoder": convert}
