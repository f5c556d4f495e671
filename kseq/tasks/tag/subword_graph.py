"""The tokenizer of a tagger on a pretrained encoder, as a graph that gives the same steps."""

from dataclasses import dataclass

from kseq.export.token_graph import TokenizerGraph
from kseq.tasks.labels.word_graph import run_spans
from kseq.tasks.tag.data.subwords import SubwordReader
from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.protocol import Status
from kseq.text.rewriting import collapse_spaces, ids_to_bytes
from kseq.text.unicode import (
    END,
    SPACE,
    append_end,
    is_non_space,
    replace_with_spaces,
    strip_to_mask,
    white_space,
)
from kseq.text.vectors import as_int, gather_clamped, indices_of, last_index


@dataclass(frozen=True)
class SubwordGraph:
    """`SubwordReader.encode` as a graph, around the graph `tokenize` of its tokenizer."""

    reader: SubwordReader
    tokenize: TokenizerGraph

    def __call__(self, text: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Returns the steps as `tokens`, the words' `spans` and a `status`; and the step count."""
        spans = ops.stack(run_spans(is_non_space(text)), axis=1)
        text = replace_with_spaces(white_space(), strip_to_mask(text, is_non_space(text)))
        is_blank = ops.equal(last_index(text), 0)
        text = ops.concatenate([ops.array([SPACE], "int32"), collapse_spaces(text)])
        markers = [marker.encode() for marker in self.reader.markers.words]
        parts = [ops.array([*markers[0]], "int32"), *(_marked(text, marker) for marker in markers)]
        steps = self.reader.align(self.tokenize(append_end(ops.concatenate(parts)))[0]["tokens"])
        is_whole = ops.equal(ops.sum(steps[:, 1]), ops.sum(as_int(ops.equal(text, SPACE))))
        status = ops.where(is_whole | is_blank, 0, Status.BAD_VALUE)
        outputs = {"tokens": steps, "spans": gather_clamped(spans, indices_of(steps))}
        return outputs | {"status": status}, ops.where(is_blank, 0, ops.length(steps))


def _marked(text: Tensor, marker: bytes) -> Tensor:
    """Returns `text` with the word `marker` at each space, and in place of its end."""
    strings = [bytes([byte]) for byte in range(256)]
    strings[SPACE], strings[END] = b" %s " % marker, b" %s" % marker
    return ids_to_bytes(strings, text)
