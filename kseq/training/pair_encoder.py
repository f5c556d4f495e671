"""A model's tokenizers as TensorFlow operators, for use in a `tf.data` pipeline."""

import re
import sys
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

from kseq.data.prefixes import add_prefix, split_prefix
from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SPACE_ID, SPACE_MARK, SPACE_MARK_IDS, Tokenizer
from kseq.layers.types import Tensor


class PairEncoder:
    """A function for `dataset.map` that encodes `(source, target)` text as a model's token ids.

    The ids are the same as on a device. It takes single pairs, or batches, for which the ids are
    ragged. It runs in the graph, on tensorflow-text, so `tf.data` can run many calls at once and
    cache their results.

    Args:
        model: A `Seq2Seq` with a SentencePiece tokenizer on each side. Every tokenizer that kseq
            learns is one.

    Raises:
        ValueError: If a side has no SentencePiece tokenizer.
    """

    def __init__(self, model: Any) -> None:
        self._codec = codec = model.codec
        self._encode_source, self._encode_target = map(
            _tf_encoder, (codec.source_tokenizer, codec.target_tokenizer)
        )
        spaces = "".join(filter(str.isspace, map(chr, range(sys.maxunicode))))
        self._spaces = f"[{spaces}]*"

    def __call__(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Encodes one pair of texts, or a batch of pairs.

        Args:
            source: The source text, as a scalar or a vector of strings.
            target: The target text, with the same shape.

        Returns:
            The source ids and the target ids. A source that is not empty gets the model's prefix,
            if it has one, and the end token.
        """
        import tensorflow as tf
        import tensorflow_text

        if tf.convert_to_tensor(source).shape.rank == 0:
            sources, targets = self([source], [target])
            return sources[0], targets[0]
        source = tensorflow_text.normalize_utf8(source, "NFC")
        source = self._strip(tf.strings.regex_replace(source, "\N{NO-BREAK SPACE}", " "))
        is_text = tf.not_equal(source, "")
        ends = tf.RaggedTensor.from_tensor(
            tf.fill([tf.size(source), 1], self._codec.special_ids.end), tf.cast(is_text, "int64")
        )
        source_ids = self._encode_source(tf.where(is_text, self._add_prefixes(source), ""))
        return tf.concat([source_ids, ends], axis=1), self._encode_target(self._strip(target))

    def _strip(self, texts: Tensor) -> Tensor:
        """Returns `texts` without leading and trailing white space, as `str.strip` does."""
        import tensorflow as tf

        return tf.strings.regex_replace(texts, f"^{self._spaces}|{self._spaces}$", "")

    def _add_prefixes(self, texts: Tensor) -> Tensor:
        """Returns `texts` with their task prefixes, as `split_prefix` and `prefixed` give them."""
        import tensorflow as tf

        prefixes = self._codec.translation_prefixes
        default, _ = split_prefix("", self._codec.source_prefix, prefixes)
        result = add_prefix(default, "") + tf.strings.regex_replace(
            texts, f"^{re.escape(default)} {self._spaces}", "", replace_global=False
        )
        for prefix in reversed(prefixes):
            pattern = f"(?is)^{re.escape(prefix)}{self._spaces}"
            rest = tf.strings.regex_replace(texts, pattern, "", replace_global=False)
            result = tf.where(tf.not_equal(rest, texts), add_prefix(prefix, "") + rest, result)
        return result


def _tf_encoder(tokenizer: Tokenizer | None) -> Callable[[Tensor], Tensor]:
    """Returns a TensorFlow version of `tokenizer.encode` that takes a vector of texts."""
    if tokenizer is None or isinstance(tokenizer, JsonTokenizer):
        raise ValueError(
            "PairEncoder needs a SentencePiece tokenizer on each side. Give fit the text itself."
        )
    if isinstance(tokenizer, PretrainedTokenizer):
        return _pretrained_encoder(tokenizer)
    return _learnt_encoder(tokenizer)


def _learnt_encoder(tokenizer: Tokenizer) -> Callable[[Tensor], Tensor]:
    """Returns the TensorFlow encoding function of a tokenizer that kseq has learnt."""
    import tensorflow as tf
    import tensorflow_text

    sentencepiece = tensorflow_text.SentencepieceTokenizer(tokenizer.model)
    mark = "".join(f" {token}" for token in SPACE_MARK_IDS)

    def encode(texts: Tensor) -> Tensor:
        opened = tf.where(tf.equal(texts, ""), "", tokenizer.line_prefix + texts)
        ids = sentencepiece.tokenize(tf.strings.split(opened, SPACE_MARK))
        # The ids become decimal text, in which a run of ids is easy to replace.
        parts = tf.strings.reduce_join(" " + tf.strings.as_string(ids), axis=2)
        parts = tf.strings.regex_replace(parts, rf"{mark}\b", f" {SPACE_ID}")
        # The mark is not the `separator`, since TensorFlow omits that after an empty first part.
        joined = tf.strings.substr(tf.strings.reduce_join(mark + parts, axis=1), len(mark), -1)
        return tf.strings.to_number(tf.strings.split(joined), "int32")

    return encode


def _pretrained_encoder(tokenizer: PretrainedTokenizer) -> Callable[[Tensor], Tensor]:
    """Returns the TensorFlow encoding function of a pretrained model's tokenizer."""
    import tensorflow as tf
    import tensorflow_text

    if tokenizer.get_config()["vocabulary"] is None:
        by_id = tensorflow_text.SentencepieceTokenizer(tokenizer.model)
        return lambda texts: by_id.tokenize(texts)
    pieces = tensorflow_text.SentencepieceTokenizer(tokenizer.model, out_type=tf.string)
    ids = {piece: token for token, piece in enumerate(tokenizer.vocabulary())}
    ids = {piece: i for piece, i in ids.items() if i not in astuple(tokenizer.special_ids)}
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values())), tokenizer.unknown_id
    )
    code = f"^({'|'.join(map(re.escape, tokenizer.language_codes))})"

    def encode(texts: Tensor) -> Tensor:
        codes = tf.strings.split(tf.strings.regex_replace(texts, f"(?s){code}?.*", r"\1", False))
        rest = pieces.tokenize(tf.strings.regex_replace(texts, code, "", replace_global=False))
        return tf.ragged.map_flat_values(table.lookup, tf.concat([codes, rest], axis=1))

    return encode
