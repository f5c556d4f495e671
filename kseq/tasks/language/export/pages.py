"""A Transformer's keys and values inside its file, in pages of a fixed size.

LiteRT copies a variable whenever it is read or written. With pages, a call reads only those that
are in use, and writes only the last. And shapes change only with the page, so the interpreter need
not plan its memory anew for each token.
"""

import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.export.plan import SLOT, Signature, Store
from kseq.layers.types import Tensor
from kseq.tasks.language.data.steps.writing import NUM_CACHES
from kseq.tasks.language.model import TransformerLanguageModel
from kseq.tasks.language.model.cached_network import JobSearch, read_tokens

_MAX_PAGES, _MIN_PAGE_SIZE = 8, 64  # Each page adds two variables to every layer.
# No tensor may be empty, so a page that is not in use is read as one masked entry.
_UNUSED, _BLANK, _TEXTS = range(3)
_FIRST_PAGE = _TEXTS + NUM_CACHES


class PagedNetwork:
    """The `Network` of a file. While `advance` is traced, it holds the tensors of the store."""

    def __init__(self, model: TransformerLanguageModel, search: JobSearch, capacity: int) -> None:
        self._model, self._search, self._capacity = model, search, capacity
        self.state_size, self.is_stepwise = search.state_size, search.is_stepwise
        self.chunk_size = max(_MIN_PAGE_SIZE, math.ceil(model.context_length / _MAX_PAGES))
        count = max(1, (model.context_length - 1) // self.chunk_size)
        self._full = [f"page_{n}" for n in range(count)]
        self._arrays: dict[str, Tensor] = {}
        self._results: dict[str, Tensor] = {}

    def cached(self, cache: Tensor) -> Tensor:
        return self._arrays["text_0"]

    def read(
        self, cache: Tensor, sequence: Tensor, start: Tensor, stop: Tensor, first: Tensor
    ) -> Tensor:
        decoder, size = self._model.decoder, self.chunk_size
        page, parts = start // size, decoder.entry_shape[0]
        # A page in use has all its entries. The others have one each, and follow those.
        is_used = ops.arange(page * size + len(self._full) - page) < page * size
        pages = [
            [self._arrays[f"{x}_{n}"] for n in range(parts)] for x in (*self._full, "last_page")
        ]
        features, last = read_tokens(decoder, sequence[start:stop], start, pages, is_used)

        first_slot = _FIRST_PAGE + cache * _MAX_PAGES
        slots = {
            name: ops.where(n < page, first_slot + n, _UNUSED) for n, name in enumerate(self._full)
        }
        slots["last_page"] = ops.where(start > page * size, first_slot + page, _BLANK)
        slots |= {"new_page": first_slot + page, "text": _TEXTS + cache, "new_text": _TEXTS + cache}
        self._results = {name + SLOT: ops.cast(slot, "int32") for name, slot in slots.items()}
        self._results |= {f"new_page_{n}": part for n, part in enumerate(last)}
        self._results["new_text_0"] = ops.where(ops.arange(self._capacity) < stop, sequence, -1)
        return self._model.log_probabilities(decoder.logits(features[0, first - start :]))

    def search(self, *inputs: Tensor) -> Any:
        return self._search(inputs)

    def with_store(self, advance: Signature) -> Signature:
        """Returns the signature of the step `advance`, with the cache in its store."""

        def function(**arrays: Tensor) -> dict[str, Tensor]:
            self._arrays = arrays
            return (
                advance.function(**{name: arrays[name] for name in advance.inputs}) | self._results
            )

        parts, heads, units = self._model.decoder.entry_shape
        unused, blank = (
            np.zeros((1, heads, size, units), "float32") for size in (1, self.chunk_size)
        )
        no_text = np.full(self._capacity, -1, "int32")
        page = [keras.InputSpec("float32", (1, heads, None, units))] * parts
        store = Store(
            initial=[(unused, parts), (blank, parts), *[(no_text, 1)] * NUM_CACHES],
            reads={
                **dict.fromkeys(self._full, page),
                "last_page": [keras.InputSpec("float32", blank.shape)] * parts,
                "text": [keras.InputSpec("int32", no_text.shape)],
            },
            writes={"new_page": parts, "new_text": 1},
        )
        return replace(advance, function=function, store=store)
