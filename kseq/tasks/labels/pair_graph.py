"""The tokenizer of pairs of texts as a graph that gives the same ids as `PairReader`."""

from dataclasses import dataclass

from keras import ops

from kseq.export.token_graph import TokenizerGraph
from kseq.layers.types import Tensor
from kseq.tasks.labels.data.readers import PairReader
from kseq.text.protocol import Status
from kseq.text.unicode import append_end, is_non_space, strip_to_mask
from kseq.text.vectors import as_int, first_true, last_index


@dataclass(frozen=True)
class PairGraph:
    """`PairReader.encode` for two texts with a tab between them. `encode` tokenizes each."""

    reader: PairReader
    encode: TokenizerGraph

    def __call__(self, text: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Returns the `tokens` and a `status`, and the number of real tokens."""
        text = strip_to_mask(text, is_non_space(text))
        is_tab = ops.equal(text, ord("\t"))
        tabs, split = ops.sum(as_int(is_tab)), first_true(is_tab)
        first, first_count = self.encode(append_end(text[:split]))
        second, second_count = self.encode(text[ops.minimum(split + 1, last_index(text)) :])
        ends = [self.reader.tokenizer.special_ids.end] * (self.reader.separators - 1)
        parts = [first["tokens"], *[ops.array([end], "int32") for end in ends], second["tokens"]]
        count = first_count + as_int(tabs > 0) * (len(ends) + second_count)
        is_lone = ops.equal(tabs, 0) & (first_count > 0)
        is_bad = (tabs > 1) if self.reader.reads_single_texts else (tabs > 1) | is_lone
        return {"tokens": ops.concatenate(parts), "status": Status.BAD_PAIR * as_int(is_bad)}, count
