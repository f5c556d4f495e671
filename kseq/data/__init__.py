"""The data code that all tasks share: files, tables, tokenizers and batching.

Nothing here imports Keras. The public names of the tasks' own data classes are listed here too.
"""

from typing import TYPE_CHECKING

from kseq._lazy import lazy_names

if TYPE_CHECKING:
    from kseq.data.results import Hypothesis as Hypothesis
    from kseq.data.results import Reply as Reply
    from kseq.data.tokenizers.keras_nlp import as_tokenizer as as_tokenizer
    from kseq.tasks.caption.data import CaptionCodec as CaptionCodec
    from kseq.tasks.caption.data import read_image as read_image
    from kseq.tasks.labels.data.predictor import Decision as Decision
    from kseq.tasks.labels.data.predictor import Decisions as Decisions
    from kseq.tasks.labels.data.readers import NumberReader as NumberReader
    from kseq.tasks.labels.data.readers import PairReader as PairReader
    from kseq.tasks.labels.data.readers import TextReader as TextReader
    from kseq.tasks.labels.data.readers import WordReader as WordReader
    from kseq.tasks.language.data.chat_template import ChatTemplate as ChatTemplate
    from kseq.tasks.language.data.conversation import Conversation as Conversation
    from kseq.tasks.language.data.predictor import Context as Context
    from kseq.tasks.language.data.predictor import Suggestion as Suggestion
    from kseq.tasks.parse.data.codec import TreeCodec as TreeCodec
    from kseq.tasks.parse.data.trees import Tree as Tree
    from kseq.tasks.parse.data.trees import as_tree as as_tree
    from kseq.tasks.seq2seq.data.glossary import Glossary as Glossary
    from kseq.tasks.tag.data.spans import Span as Span

_HOMES = {
    "data.results": "Hypothesis Reply",
    "data.tokenizers.keras_nlp": "as_tokenizer",
    "tasks.caption.data": "CaptionCodec read_image",
    "tasks.labels.data.predictor": "Decision Decisions",
    "tasks.labels.data.readers": "NumberReader PairReader TextReader WordReader",
    "tasks.tag.data.spans": "Span",
    "tasks.language.data.chat_template": "ChatTemplate",
    "tasks.language.data.conversation": "Conversation",
    "tasks.language.data.predictor": "Context Suggestion",
    "tasks.parse.data.codec": "TreeCodec",
    "tasks.parse.data.trees": "Tree as_tree",
    "tasks.seq2seq.data.glossary": "Glossary",
}
__getattr__, __all__ = lazy_names(__name__, _HOMES)
