"""The methods that give vectors, which Keras models and their exported files share."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from kseq.data.incomplete import require_complete
from kseq.data.inputs import Item, as_items, encode_each, unknown_text_message
from kseq.data.results import IndexedOutputs, Progress, describe_input_errors
from kseq.tasks.seq2seq.data.codec import Codec


def read_texts(
    codec: Codec, texts: Iterable[Item]
) -> tuple[dict[int, list[int]], list[str | None]]:
    """Returns the ids of each text that can be read, by position, and each text's fault or None."""
    items, tokenizer = as_items(texts, "sources"), codec.source_tokenizer
    encoded, errors = encode_each(codec.source_ids, items)
    readable = {index: ids for index, ids in enumerate(encoded) if ids}
    for index, ids in readable.items():
        if tokenizer and tokenizer.unknown_id in ids:
            errors[index] = unknown_text_message(tokenizer, items[index], index + 1)
    return readable, errors


class VectorPredictor:
    """A mixin that gives `embed` to a model that has `codec`, `units` and `embed_each`."""

    codec: Codec
    units: int

    def embed_each(self, encoded: Sequence[list[int]], batch_size: int | None) -> IndexedOutputs:
        """Yields each input's index with its `vector`, in any order."""
        raise NotImplementedError

    def embed(
        self,
        texts: Iterable[Item],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> np.ndarray:
        """Turns each text into a vector of length 1, so that a dot product is a cosine.

        Args:
            texts: The texts.
            batch_size: The most texts in a batch. An exported file runs one text at a time.
            strict: Whether to raise `IncompleteError` if a text cannot be read in full. Otherwise
                a warning names those lines.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            The float32 vectors, shape `(texts, units)`. A text that is blank or over the length
                limit gets zeros.
        """
        readable, errors = read_texts(self.codec, texts)
        vectors, positions = np.zeros((len(errors), self.units), "float32"), list(readable)
        embedded = self.embed_each(list(readable.values()), batch_size)
        for done, (index, arrays) in enumerate(embedded, 1):
            vectors[positions[index]] = arrays["vector"]
            if progress:
                progress(done, len(positions))
        if not np.isfinite(vectors).all():
            raise ValueError("A vector is not finite. The model's weights may hold NaN.")
        return require_complete(vectors, describe_input_errors(errors), strict)


class EmbedPredictor(VectorPredictor):
    """The predictor of an embedder, whose prediction is the vector."""

    task: ClassVar[str] = "embed"

    def predict(
        self,
        x: Iterable[Item],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> np.ndarray:
        """Turns each text into a vector, as `embed` does.

        Args:
            x: The texts.
            batch_size: The most texts in a batch. An exported file runs one text at a time.
            verbose: Unused. It is accepted for compatibility with Keras.
            strict: As for `embed`.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            The float32 vectors, shape `(texts, units)`.
        """
        return self.embed(x, batch_size, strict=strict, progress=progress)

    def facts(self) -> dict[str, str]:
        """Returns what `kseq inspect` shows about the inputs and the vectors."""
        return {"input": self.codec.facts()["source"], "vector": f"{self.units} numbers"}
