"""WordPiece and byte-level BPE tokenizers, as graphs that give the same ids."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.json_tokenizer import BYTE_OF_CHARACTER, JsonTokenizer
from kseq.export import character_probes as probes
from kseq.text import ops
from kseq.text.code_points import (
    BREAK,
    ITSELF,
    CharacterMap,
    insert_before,
    to_code_points,
    to_utf8,
)
from kseq.text.merges import BytePairs, Merge, merges_of_pieces
from kseq.text.normal_forms import NormalForm
from kseq.text.ops import Tensor
from kseq.text.rewriting import Rewriter
from kseq.text.trie import Trie
from kseq.text.unicode import END, SPACE
from kseq.text.vectors import previous_values
from kseq.text.word_pieces import WordPieces
from kseq.text.word_splitting import WordSplitter

Step = Callable[[Tensor], Tensor]
_Definition = dict[str, Any]
_DECOMPOSITIONS = {"NFD": "NFD", "NFC": "NFD", "NFKD": "NFKD", "NFKC": "NFKD"}
_CHARACTER_CLASS = re.compile(r"\\p\{\w+\}|\\[sd]|\[(?!\^)(\\.|[^\\\[\]])+\]")


class _UnsupportedError(Exception):
    """A definition has a part that no graph reproduces."""


def encoder_graph(tokenizer: JsonTokenizer | BytePairTokenizer) -> Step | None:
    """Returns `tokenizer.encode` as a function of tensors, or None if no graph reproduces it.

    The function maps UTF-8 bytes that end in `END` to their ids, followed by one extra id.
    """
    if isinstance(tokenizer, BytePairTokenizer):
        steps: list[Step] = [WordSplitter(probes.members)]
        return partial(_encode, steps, _ranked_byte_pairs(tokenizer.spellings()))
    definition = tokenizer.full_definition()
    try:
        if not all(token["special"] for token in definition["added_tokens"]):
            raise _UnsupportedError
        normalizers = _flatten(definition["normalizer"], "normalizers")
        splitters = _flatten(definition["pre_tokenizer"], "pretokenizers")
        stages = [stage for part in normalizers for stage in _normalizer_stages(part)]
        stages += [stage for part in splitters for stage in _splitter_stages(part)]
        return partial(_encode, list(_fuse(stages)), _vocabulary(definition["model"], splitters))
    except _UnsupportedError:
        return None


def _encode(steps: Sequence[Step], vocabulary: Step, text: Tensor) -> Tensor:
    """Normalises and splits the code points of `text` by `steps`, and tokenizes the words."""
    codes = to_code_points(text)
    for step in steps:
        codes = step(codes)
    return vocabulary(to_utf8(codes))


def _flatten(part: _Definition | None, key: str) -> list[_Definition]:
    """Returns the members of a part that may be missing, or a `Sequence` with them under `key`."""
    if part and part["type"] == "Sequence":
        return [leaf for member in part[key] for leaf in _flatten(member, key)]
    return [part] if part else []


def _normalizer_stages(part: _Definition) -> Iterator[probes.Rules | Step]:
    """Yields the rules and the steps that reproduce a normaliser."""
    kind = part["type"]
    if kind in _DECOMPOSITIONS:
        yield probes.normalizer_rules(json.dumps({"type": _DECOMPOSITIONS[kind]}))
        compositions = probes.compositions() if kind.endswith("C") else []
        yield NormalForm(probes.combining_classes(), compositions)
    elif kind in ("BertNormalizer", "Lowercase", "StripAccents") or (
        kind == "Replace" and _matches_one_character(part["pattern"])
    ):
        yield probes.normalizer_rules(json.dumps(part))
    else:
        raise _UnsupportedError


def _splitter_stages(part: _Definition) -> Iterator[probes.Rules | Step]:
    """Yields the rules and the steps that put `BREAK` between a pre-tokenizer's words."""
    kind = part["type"]
    if _splits_by_character(part):
        yield probes.splitter_rules(json.dumps(part))
    elif kind == "ByteLevel":
        if part["add_prefix_space"]:
            yield _open_words_with_spaces
        if part["use_regex"]:
            yield WordSplitter(probes.members)
    elif _is_split(part, "Isolated") and (literal := part["pattern"].get("String")):
        # keras-nlp's definitions have this: they give their regular expression as a plain string.
        yield _isolating(literal.encode())
    else:
        raise _UnsupportedError


def _splits_by_character(part: _Definition) -> bool:
    """Returns whether a pre-tokenizer removes or isolates characters, whatever is around them."""
    if _is_split(part, "Isolated", "Removed"):
        return _matches_one_character(part["pattern"])
    is_digits = part["type"] == "Digits" and part["individual_digits"]
    return is_digits or part["type"] in ("BertPreTokenizer", "WhitespaceSplit")


def _is_split(part: _Definition, *behaviors: str) -> bool:
    return part["type"] == "Split" and part["behavior"] in behaviors and not part["invert"]


def _matches_one_character(pattern: dict[str, str]) -> bool:
    is_class = _CHARACTER_CLASS.fullmatch(pattern.get("Regex", "")) is not None
    return is_class or len(pattern.get("String", "")) == 1


def _isolating(literal: bytes) -> Step:
    """Returns the step that makes each occurrence of `literal` a word of its own."""
    rewrite = Rewriter(Trie.from_entries({literal: 0}), [bytes([END, *literal, END])])
    return lambda codes: to_code_points(rewrite(to_utf8(codes)))


def _open_words_with_spaces(codes: Tensor) -> Tensor:
    opens_word = ~previous_values(codes < BREAK) & (codes < BREAK)
    return insert_before(codes, opens_word & ops.not_equal(codes, SPACE), SPACE)


def _fuse(stages: Sequence[probes.Rules | Step]) -> Iterator[Step]:
    """Yields the steps, with one `CharacterMap` for each run of rules."""
    fused: probes.Rules = {}
    for stage in stages:
        if isinstance(stage, dict):
            fused = stage | {code: _apply(stage, code, new) for code, new in fused.items()}
        else:
            if fused:
                yield CharacterMap(fused)
            yield stage
            fused = {}
    if fused:
        yield CharacterMap(fused)


def _apply(rules: probes.Rules, code: int, replacement: Sequence[int]) -> tuple[int, ...]:
    """Returns what `rules` make of `replacement`, in which `ITSELF` stands for `code`."""
    return tuple(
        old if new == ITSELF else new
        for old in replacement
        for new in rules.get(code if old == ITSELF else old, (ITSELF,))
    )


def _vocabulary(model: _Definition, splitters: Sequence[_Definition]) -> Step:
    """Returns the step that tokenizes the words which `splitters` make."""
    byte_levels = [part for part in splitters if part["type"] == "ByteLevel"]
    if model["type"] == "WordPiece" and not byte_levels and model["unk_token"] in model["vocab"]:
        return _word_pieces(model, splitters)
    if model["type"] == "BPE" and byte_levels and byte_levels == splitters[-1:]:
        return _byte_pairs(model)
    raise _UnsupportedError


def _word_pieces(model: _Definition, splitters: Sequence[_Definition]) -> WordPieces:
    ids, mark = model["vocab"], model["continuing_subword_prefix"]
    later = {piece[len(mark) :]: token for piece, token in ids.items() if piece.startswith(mark)}
    # A piece such as "##s" would only take space among the first pieces, if no word has a "#".
    by_character = map(json.dumps, filter(_splits_by_character, splitters))
    alone = {chr(code) for part in by_character for code in probes.splitter_rules(part)}
    first = {piece: ids[piece] for piece in ids if len(piece) == 1 or alone.isdisjoint(piece)}
    return WordPieces(first, later, ids[model["unk_token"]], model["max_input_chars_per_word"])


def _byte_pairs(model: _Definition) -> BytePairs:
    ids = model["vocab"]
    options = ["dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"]
    if BYTE_OF_CHARACTER.keys() - ids.keys():  # Without these two, a byte with no id is dropped.
        options += ["unk_token", "byte_fallback"]
    if any(model[option] for option in options):
        raise _UnsupportedError
    ranks = {(left, right): rank for rank, (left, right) in enumerate(model["merges"])}
    merges = [Merge(ids[a], ids[b], ids[a + b], rank) for (a, b), rank in ranks.items()]
    spelt = (piece for piece in ids if BYTE_OF_CHARACTER.keys() >= set(piece))
    pieces = {bytes(BYTE_OF_CHARACTER[char] for char in piece): ids[piece] for piece in spelt}
    return BytePairs(pieces, merges, {})


def _ranked_byte_pairs(pieces: Sequence[bytes]) -> BytePairs:
    """Returns the vocabulary that tiktoken makes of `pieces`, whose ids are also their ranks."""
    ids = {piece: token for token, piece in enumerate(pieces) if piece}
    merges = list(merges_of_pieces(ids, ids))
    merged = {merge.result for merge in merges}
    whole = {piece: token for piece, token in ids.items() if piece[1:] and token not in merged}
    return BytePairs(ids, merges, whole)
