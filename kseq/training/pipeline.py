"""A model's own tokenizers as TensorFlow operators, for a `tf.data` pipeline."""

import re
import sys
from dataclasses import astuple
from typing import Any

from kseq.data.prefixes import prefixed, take_prefix
from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SPACE_ID, SPACE_MARK, SPACE_MARK_IDS, Tokenizer
from kseq.layers.types import Tensor


class PairEncoder:
    """For `dataset.map`: turns `(source, target)` text into the ids that the device would use.

    It takes single pairs, or batches, for which the ids are ragged. It runs in the graph, on
    tensorflow-text, so `tf.data` can run many at once, and cache what they give.

    Args:
        model: A `Seq2Seq` with a SentencePiece tokenizer on each side, as all that kseq learns are.
    """

    def __init__(self, model: Any) -> None:
        self._codec = codec = model.codec
        self._source, self._target = map(
            _graph_of, (codec.source_tokenizer, codec.target_tokenizer)
        )
        spaces = "".join(filter(str.isspace, map(chr, range(sys.maxunicode))))
        self._spaces = f"[{spaces}]*"

    def __call__(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        import tensorflow as tf
        import tensorflow_text

        if tf.convert_to_tensor(source).shape.rank == 0:
            sources, targets = self([source], [target])
            return sources[0], targets[0]
        source = tensorflow_text.normalize_utf8(source, "NFC")
        source = self._trimmed(tf.strings.regex_replace(source, "\N{NO-BREAK SPACE}", " "))
        is_text = tf.not_equal(source, "")
        ends = tf.RaggedTensor.from_tensor(
            tf.fill([tf.size(source), 1], self._codec.special_ids.end), tf.cast(is_text, "int64")
        )
        source_ids = self._source(tf.where(is_text, self._prefixed(source), ""))
        return tf.concat([source_ids, ends], axis=1), self._target(self._trimmed(target))

    def _trimmed(self, texts: Tensor) -> Tensor:
        import tensorflow as tf

        return tf.strings.regex_replace(texts, f"^{self._spaces}|{self._spaces}$", "")

    def _prefixed(self, texts: Tensor) -> Tensor:
        """As `take_prefix` and `prefixed`."""
        import tensorflow as tf

        known = self._codec.translation_prefixes
        default, _ = take_prefix("", self._codec.source_prefix, known)
        result = prefixed(default, "") + tf.strings.regex_replace(
            texts, f"^{re.escape(default)} {self._spaces}", "", replace_global=False
        )
        for prefix in reversed(known):
            opening = f"(?is)^{re.escape(prefix)}{self._spaces}"
            rest = tf.strings.regex_replace(texts, opening, "", replace_global=False)
            result = tf.where(tf.not_equal(rest, texts), prefixed(prefix, "") + rest, result)
        return result


def _graph_of(tokenizer: Tokenizer | None) -> Any:
    """`tokenizer.encode` for a vector of texts."""
    if tokenizer is None or isinstance(tokenizer, JsonTokenizer):
        raise ValueError(
            "PairEncoder needs a SentencePiece tokenizer on each side. Give fit the text itself."
        )
    if isinstance(tokenizer, PretrainedTokenizer):
        return _pretrained_graph(tokenizer)
    return _learnt_graph(tokenizer)


def _learnt_graph(tokenizer: Tokenizer) -> Any:
    import tensorflow as tf
    import tensorflow_text

    pieces = tensorflow_text.SentencepieceTokenizer(tokenizer.model)
    mark = "".join(f" {token}" for token in SPACE_MARK_IDS)

    def encode(texts: Tensor) -> Tensor:
        opened = tf.where(tf.equal(texts, ""), "", tokenizer.opening + texts)
        ids = pieces.tokenize(tf.strings.split(opened, SPACE_MARK))
        # As decimal text, in which a run of ids is easy to replace.
        parts = tf.strings.reduce_join(" " + tf.strings.as_string(ids), axis=2)
        parts = tf.strings.regex_replace(parts, rf"{mark}\b", f" {SPACE_ID}")
        # Not as a separator, which TensorFlow leaves out after an empty first part.
        joined = tf.strings.substr(tf.strings.reduce_join(mark + parts, axis=1), len(mark), -1)
        return tf.strings.to_number(tf.strings.split(joined), "int32")

    return encode


def _pretrained_graph(tokenizer: PretrainedTokenizer) -> Any:
    import tensorflow as tf
    import tensorflow_text

    if tokenizer.get_config()["vocabulary"] is None:
        return tensorflow_text.SentencepieceTokenizer(tokenizer.model).tokenize
    pieces = tensorflow_text.SentencepieceTokenizer(tokenizer.model, out_type=tf.string)
    ids = {piece: token for token, piece in enumerate(tokenizer.vocabulary())}
    ids = {piece: one for piece, one in ids.items() if one not in astuple(tokenizer.special_ids)}
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values())), tokenizer.unknown_id
    )
    code = f"^({'|'.join(map(re.escape, tokenizer.language_codes))})"

    def encode(texts: Tensor) -> Tensor:
        codes = tf.strings.split(tf.strings.regex_replace(texts, f"(?s){code}?.*", r"\1", False))
        rest = pieces.tokenize(tf.strings.regex_replace(texts, code, "", replace_global=False))
        return tf.ragged.map_flat_values(table.lookup, tf.concat([codes, rest], axis=1))

    return encode
