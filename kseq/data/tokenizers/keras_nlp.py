"""Turn a keras-nlp tokenizer into one that is saved with a model, and runs without Keras."""

import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import sentencepiece

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer

_SPECIAL_NAMES = (
    ("[PAD]", "<pad>"),
    ("[START]", "[CLS]", "<s>", "<bos>"),
    ("[END]", "[SEP]", "</s>", "<eos>", "<|endoftext|>"),
)
_PROBE = "The dog's 2048 Häuser, on a Straße in 東京!"
_PUNCTUATION = r"!-/:-@\[-`{-~\p{P}"
_CJK = (
    r"\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}"
    r"\x{2F800}-\x{2FA1F}"
)


def as_tokenizer(tokenizer: Any) -> Tokenizer:
    """A kseq tokenizer as it is; of a keras-nlp one, the equivalent that has its ids.

    That is for SentencePiece, WordPiece and byte-pair tokenizers. Where the vocabulary has no
    token of a usual name to pad, start or end with, a new one follows its last.
    """
    if isinstance(tokenizer, Tokenizer):
        return tokenizer
    families = {kind.__name__ for kind in type(tokenizer).__mro__} & _CONVERTERS.keys()
    if not families:
        raise ValueError(
            f"Expected a kseq.Tokenizer, or keras-nlp's {', '.join(_CONVERTERS)}; "
            f"got {tokenizer!r:.60}."
        )
    converted = _CONVERTERS[families.pop()](tokenizer)
    theirs = np.asarray(tokenizer.tokenize(_PROBE)).tolist()[getattr(tokenizer, "add_bos", 0) :]
    ours = converted.encode(_PROBE)
    if theirs[: len(ours)] != ours[: len(theirs)]:  # Theirs may be padded, or cut.
        raise ValueError(
            f"{type(tokenizer).__name__} has rules of its own, which kseq cannot take to a device. "
            "Tokenise the text yourself, and train on the ids."
        )
    return converted


def _special_ids(ids: Mapping[str, int]) -> SpecialIds:
    new = itertools.count(max(ids.values()) + 1)
    known = ([ids[name] for name in names if name in ids] for names in _SPECIAL_NAMES)
    return SpecialIds(*(found[0] if found else next(new) for found in known))


def _from_sentencepiece(tokenizer: Any) -> Tokenizer:
    processor = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.proto)
    pieces = processor.id_to_piece(list(range(len(processor))))
    special = _special_ids({piece: token for token, piece in enumerate(pieces)})
    roles = zip(_SPECIAL_NAMES, vars(special).values(), strict=True)
    added = [names[0] for names, token in roles if token >= len(pieces)]
    return PretrainedTokenizer(tokenizer.proto, special, pieces + added)


def _from_byte_pairs(tokenizer: Any) -> Tokenizer:
    tokenizer._maybe_initialized_tokenizers()
    # With no added tokens, a text that spells a special one stays text.
    definition = json.loads(tokenizer._tokenizer.to_str()) | {"added_tokens": []}
    return JsonTokenizer(json.dumps(definition), _special_ids(tokenizer.vocabulary))


def _from_word_pieces(tokenizer: Any) -> Tokenizer:
    import tokenizers
    from tokenizers import Regex, normalizers, pre_tokenizers

    if not tokenizer.split:
        raise ValueError("A WordPieceTokenizer with split=False takes words, and kseq has lines.")
    ids = {piece: token for token, piece in enumerate(tokenizer.vocabulary)}
    mark, steps = tokenizer.suffix_indicator, []
    if tokenizer.strip_accents:
        steps += [normalizers.NFD(), normalizers.Replace(Regex(r"\p{Mn}"), "")]
    if tokenizer.lowercase:  # It folds case, which does a little more than to lower it.
        steps += [normalizers.NFKC(), normalizers.Lowercase()]
        steps += [normalizers.Replace("ß", "ss"), normalizers.Replace("ς", "σ")]
    alone = _PUNCTUATION + _CJK * tokenizer.split_on_cjk
    inner = tokenizers.Tokenizer(
        tokenizers.models.WordPiece(
            ids, unk_token=tokenizer.oov_token, continuing_subword_prefix=mark
        )
    )
    inner.normalizer = normalizers.Sequence(steps)
    inner.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r"[ \p{Cc}\p{Cf}]"), "removed"),
            pre_tokenizers.Split(Regex(f"[{alone}]"), "isolated"),
        ]
    )
    inner.decoder = tokenizers.decoders.WordPiece(mark, cleanup=False)
    return JsonTokenizer(inner.to_str(), _special_ids(ids))


_CONVERTERS = {
    "SentencePieceTokenizer": _from_sentencepiece,
    "WordPieceTokenizer": _from_word_pieces,
    "BytePairTokenizer": _from_byte_pairs,
}
