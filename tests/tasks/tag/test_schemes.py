import itertools
import re

import numpy as np
import pytest
from keras import ops

import kseq
from kseq.data import WordReader
from kseq.metrics import span_f1
from kseq.networks import TransformerEncoder
from kseq.tasks.tag.data.scheme import TagScheme, WordSpan, infer_scheme
from tests.helpers import assert_close, randomise

# Each scheme's grammar, over tags that are each followed by a space.
GRAMMARS = {
    "BIO": ("BI", r"(O |B-(.) (I-\2 )*)*"),
    "BIOES": ("BIES", r"(O |S-. |B-(.) (I-\2 )*E-\2 )*"),
    "BILOU": ("BILU", r"(O |U-. |B-(.) (I-\2 )*L-\2 )*"),
    "BMES": ("BMES", r"(O |S-. |B-(.) (M-\2 )*E-\2 )*"),
    "IOB1": ("BI", r"(O |I-(.) ([BI]-\2 )*)*"),
}
every_scheme = pytest.mark.parametrize("grammar", GRAMMARS)


def labels_of(grammar):
    return ["O", *(f"{role}-{kind}" for kind in "xy" for role in GRAMMARS[grammar][0])]


def name_of(grammar):
    return "IOB1" if grammar == "IOB1" else "BIO"


def is_legal(grammar, tags):
    return bool(re.fullmatch(GRAMMARS[grammar][1], " ".join([*tags, ""])))


def tagger(grammar, crf):
    reader = WordReader(("a", "b", "c"), "abc", max_length=8)
    encoder, labels = TransformerEncoder(8, 1, 1), labels_of(grammar)
    model = kseq.Tagger(encoder, reader, labels, units=8, crf=crf, scheme=name_of(grammar))
    model.ensure_built()
    randomise(model)
    return model


@every_scheme
def test_the_rules_are_the_grammars_and_spans_survive_them(grammar):
    labels = labels_of(grammar)
    scheme, legal = TagScheme(labels, name_of(grammar)), []
    for tags in itertools.product(labels, repeat=3):
        assert (not scheme.count_illegal(tags)) == is_legal(grammar, tags)
        spans, repaired = scheme.word_spans(tags), scheme.legalized(tags)
        assert is_legal(grammar, repaired) and scheme.word_spans(repaired) == spans
        assert grammar == "BMES" or span_f1([tags], [repaired]) in (100, None)
        found = scheme.find_spans(
            np.int32([*map(labels.index, tags)]), scores := np.int32([5, 3, 4])
        )
        assert [(a, b + 1, "xy"[kind], low) for a, b, kind, low in zip(*found, strict=True)][
            :-1
        ] == [(*span, scores[span.start : span.stop].min()) for span in spans]
        legal += [tags] * is_legal(grammar, tags)
    assert infer_scheme(labels, legal) == name_of(grammar)


@pytest.mark.parametrize(
    ("grammar", "crf"), [("BIO", False), ("BIO", True), ("BIOES", False), ("IOB1", True)]
)
def test_a_tagger_gives_the_best_legal_sequence_and_its_marginals(grammar, crf):
    model, labels = tagger(grammar, crf), labels_of(grammar)
    sentences = ["a", "b c", "c a b", "b b a c"]
    logits = ops.convert_to_numpy(model(model.reader.padded(model.reader.encode_all(sentences))))
    weights = model.crf.get_weights()[0] if crf else np.zeros((len(labels) + 1,) * 2)
    for row, decisions in zip(logits, model.tag(sentences), strict=True):
        paths = itertools.product(range(len(labels)), repeat=len(decisions))
        paths = np.array([path for path in paths if is_legal(grammar, [labels[i] for i in path])])
        edged = np.pad(paths, ((0, 0), (1, 1)), constant_values=len(labels))
        totals = row[range(len(decisions)), paths].sum(1)
        totals += weights[edged[:, :-1], edged[:, 1:]].sum(1)
        assert [one.label for one in decisions] == [labels[i] for i in paths[totals.argmax()]]
        shares = np.exp(totals - np.logaddexp.reduce(totals))
        expected = np.tensordot(shares, np.eye(len(labels))[paths], 1)
        assert_close([one.probabilities for one in decisions], expected, 1e-4)


def test_sequences_that_tie_are_not_mixed():
    model = tagger("BIOES", crf=False)
    model.head.set_weights([np.zeros((8, 9)), np.array([-9, 1, -9, 1, 1, 1, -9, 1, 1])])
    assert all(is_legal("BIOES", tags) for tags in model.predict(["a " * n for n in range(1, 8)]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("grammar", "crf"), [("BIO", False), pytest.param("BILOU", True, marks=pytest.mark.exhaustive)]
)
def test_a_file_gives_only_legal_sequences(grammar, crf, tmp_path):
    model = tagger(grammar, crf)
    file = kseq.runtime.load(kseq.export.to_tflite(model, tmp_path / "m.tflite").path)
    sentences = [list(words) for n in (1, 2, 3, 4) for words in itertools.product("abc", repeat=n)]
    assert all(is_legal(grammar, tags) for tags in file.predict(sentences))
    model.scheme = None
    assert not all(is_legal(grammar, tags) for tags in model.predict(sentences))


def test_the_data_decides_the_scheme_and_other_data_is_converted():
    sentences, iob1 = ["a b c", "b c a"], ["I-x B-x O", "O I-x I-x"]
    assert kseq.Tagger.for_data(sentences, iob1, "rnn", "tiny").scheme == "IOB1"
    model = tagger("BIO", crf=False)
    ids = model.preprocess(sentences, iob1)[1]
    assert np.array(model.labels)[ids].tolist() == [["B-x", "B-x", "O"], ["O", "B-x", "I-x"]]


@pytest.mark.parametrize(
    ("tags", "spans"),
    [
        ("NOUN NOUN S-x", [(0, 1, "NOUN"), (1, 2, "NOUN"), (2, 3, "S-x")]),
        ("PER PER O LOC", [(0, 2, "PER"), (3, 4, "LOC")]),
        ("B I O B", [(0, 2, "span"), (3, 4, "span")]),
    ],
)
def test_tags_without_a_kind_or_a_prefix_mark_spans_too(tags, spans):
    scheme = TagScheme(sorted(set(tags.split())))
    assert scheme.word_spans(tags.split()) == [WordSpan(*span) for span in spans]
