"""The steps around a made-up search, whose right alignment is known."""

import string
from dataclasses import replace

import numpy as np

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.seq2seq.data.answers import Prefixed, Steering, answer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import as_glossary
from kseq.tasks.seq2seq.data.passes import Passes
from kseq.tasks.seq2seq.data.steps.reading import SentenceReader
from kseq.tasks.seq2seq.data.steps.writing import SentenceWriter

_ROWS = [string.ascii_letters + string.digits + " .,!?:;'\"()-/%&$äöüßÄÖÜÉ„“«»…"]
TOKENIZER = Tokenizer.learn(_ROWS, "character")
CODEC = replace(
    Codec.with_one_tokenizer(TOKENIZER, 200, 400),
    split_sentences=True,
    is_translator=True,
    copy_wordless=True,
)


def passes(glossary=None, **settings):
    return Passes(SentenceWriter(SentenceReader(replace(CODEC, **settings), as_glossary(glossary))))


def sources_of(text, **settings):
    """What the network reads of a text, sentence by sentence."""
    return [TOKENIZER.decode(ids) for ids in passes(**settings).sentence_ids(text, 1)]


def backwards(words):
    """A translation that has the words in reverse order: pairs of a word and its source's index."""
    return [(word, index) for index, word in enumerate(words)][::-1]


def translate(text, translation=backwards, glossary=None, **settings):
    """Returns the best hypothesis, if each word attends only to the word that it comes from."""

    def search(queries):
        for number, query in enumerate(queries):
            assert not isinstance(query, Prefixed)
            source = TOKENIZER.decode(query)
            owners = np.cumsum(np.array(query) == TOKENIZER.encode(" ")[0])
            owners[-1] = -1
            pairs = translation(source.split(" "))
            tokens = TOKENIZER.encode(" ".join(word for word, _ in pairs))
            origins = [index for word, index in pairs for _ in TOKENIZER.encode(word + " ")] or [-1]
            attention = np.float32(np.array(origins)[:, None] == owners)
            attention /= np.maximum(attention.sum(axis=1, keepdims=True), 1)
            found = {"count": 1, "length": [len(tokens)], "tokens": np.int32([[*tokens, 2]])}
            found |= {"score": [0], "raw_score": [0], "token_scores": np.zeros((1, len(origins)))}
            found |= {
                "truncated": [False],
                "attention": attention[None],
                "source_length": len(query),
            }
            yield number, found

    return answer(passes(glossary, **settings), [text], search, steering=Steering())[0][0]
