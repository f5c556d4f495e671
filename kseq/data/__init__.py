"""Users' text on its way into and out of a model. Nothing here imports Keras."""

from kseq.data.batching import Batcher
from kseq.data.codec import Codec
from kseq.data.glossary import Glossary
from kseq.data.images import CaptionCodec, read_captions, read_image
from kseq.data.incomplete import IncompleteError
from kseq.data.keras_nlp import as_tokenizer
from kseq.data.labelling import (
    Decision,
    NumberReader,
    TextReader,
    WordReader,
    read_labelled,
    read_tagged,
)
from kseq.data.language import Context, Suggestion
from kseq.data.pair_files import PairFiles
from kseq.data.pairs import read_pairs
from kseq.data.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.replies import Reply, read_conversations
from kseq.data.results import Hypothesis
from kseq.data.text import read_lines
from kseq.data.tokenizer import SpecialIds, Tokenizer
from kseq.data.tree_codec import TreeCodec
from kseq.data.trees import Tree, as_tree, read_trees

__all__ = [
    "Batcher",
    "CaptionCodec",
    "Codec",
    "Context",
    "Decision",
    "Glossary",
    "Hypothesis",
    "IncompleteError",
    "NumberReader",
    "PairFiles",
    "PretrainedTokenizer",
    "Reply",
    "SpecialIds",
    "Suggestion",
    "TextReader",
    "Tokenizer",
    "Tree",
    "TreeCodec",
    "WordReader",
    "as_tokenizer",
    "as_tree",
    "read_captions",
    "read_conversations",
    "read_image",
    "read_labelled",
    "read_lines",
    "read_pairs",
    "read_tagged",
    "read_trees",
]
