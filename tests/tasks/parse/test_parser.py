import functools
import itertools

import numpy as np
import pytest
from keras import ops

import kseq
from kseq.data import TreeCodec, as_tree
from kseq.metrics import bracket_scores
from kseq.networks import RecurrentEncoder, TreeDecoder
from kseq.search import Beam, Greedy, Scorer
from kseq.search.trees import with_tree_constraint
from kseq.tasks.parse.contract import number_trees
from kseq.tasks.parse.data.codec import CLOSE
from kseq.tasks.parse.data.trees import read_trees
from tests.helpers import run_command


@pytest.mark.slow
class TestParser(kseq.testing.ParserContract):
    def make_model(self, codec):
        decoder = TreeDecoder(codec.vocabulary_size, 32, CLOSE, codec.first_word_id)
        return kseq.Parser(RecurrentEncoder(32, cell="gru"), decoder, codec)

    def test_it_learns_the_trees(self, trained):
        scores = kseq.evaluation.evaluate_trees(trained, *number_trees(30, seed=2))
        assert (scores.count, scores.f1, scores.tags) == (30, 100, 100)

    def test_faulty_examples_are_named(self, trained):
        with pytest.raises(ValueError, match="Line 1 has 2 words, but its tree 1"):
            trained.preprocess(["one two"], ["(S (ONE one))"])
        with pytest.raises(ValueError, match=r"1 of 2 .* a label that the model lacks"):
            trained.preprocess(["one"] * 2, ["(S (ONE one))", "(NEW (ONE one))"])

    def test_commands_take_sentences_and_trees(self, trained, tmp_path, monkeypatch, capsys):
        monkeypatch.chdir(tmp_path)
        trained.save("model.keras")
        (tmp_path / "trees").write_text("# A title\n(S (P (ONE one)\n  (FIVE five)))\n")
        out = run_command("predict model.keras - trees", monkeypatch, capsys, b"one five\n\n")[1]
        assert out == "(S (P (ONE one) (FIVE five)))\n\n(S (P (ONE one) (FIVE five)))\n"


OPEN, WORD = 4, 5


@functools.cache
def trees_of(words, steps):
    """All the step sequences of a phrase, by its grammar."""
    return [(OPEN, *inner, CLOSE) for inner in children_of(words, steps - 2)] if steps > 2 else []


def children_of(words, steps):
    for own, length in itertools.product(range(1, words + 1), range(1, steps + 1)):
        for first in [(WORD,)] if own == length == 1 else trees_of(own, length):
            if (own, length) == (words, steps):
                yield first
            yield from ((*first, *rest) for rest in children_of(words - own, steps - length))


def scorer_for(lengths, limits, scores):
    scorer = Scorer(
        initial_state=lambda beams, length: (),
        step=lambda tokens, *_: (ops.zeros((len(tokens), 1)) + np.float32(scores), (), None),
        source_mask=ops.array(np.arange(max(lengths)) < np.array(lengths)[:, None]),
        start_id=1,
        end_id=2,
        pad_id=0,
        max_length=max(limits) + 1,
        attends=False,
    )
    return with_tree_constraint(scorer, CLOSE, WORD, ops.array(limits, "int32"))


def outputs_of(found, row):
    tokens, lengths = ops.convert_to_numpy(found.tokens), ops.convert_to_numpy(found.length)
    return [tuple(tokens[row, n, : lengths[row, n]]) for n in range(int(found.count[row]))]


def test_search_reaches_every_tree_and_nothing_else():
    lengths, limits = [3, 1, 2], [9, 6, 8]
    found = Beam(64, num_results=64)(scorer_for(lengths, limits, [-1] * 6))
    for row, (words, limit) in enumerate(zip(lengths, limits, strict=True)):
        expected = [tree for steps in range(limit + 1) for tree in trees_of(words, steps)]
        assert sorted(outputs_of(found, row)) == sorted(expected)
    assert len(outputs_of(found, 0)) == 1 + 6 + 20


@pytest.mark.parametrize("favourite", [2, CLOSE, OPEN, WORD])
def test_greedy_search_meets_no_dead_end_whatever_it_favours(favourite):
    (steps,) = outputs_of(Greedy()(scorer_for([3], [9], np.eye(6)[favourite] - 1)), 0)
    assert steps in trees_of(3, len(steps))


@pytest.mark.parametrize(
    "tree",
    ["( (S (NP-SBJ (PRP$ Its) (-LRB- -LRB-)) (# #)))", "(X word)", "(s (np the cat) sat (v 猫))"],
)
def test_a_tree_comes_back_as_it_was_written(tree):
    codec = TreeCodec.learn([tree])
    assert codec.decode(as_tree(tree).words(), codec.encode_target(tree, 1)) == tree


def test_trees_are_read_across_lines_and_without_traces(tmp_path):
    text = "*x* Title\r\n\r\n( (S (NP-SBJ-1 (N Rain))\r\n\t(VP (V fell) (NP (-NONE- *-1))) ))\r\n"
    (tmp_path / "a.mrg").write_text(text + "(A-1 b)(C d)", "utf-16")
    assert read_trees(tmp_path / "a.mrg") == (
        ["Rain fell", "b", "d"],
        ["( (S (NP-SBJ (N Rain)) (VP (V fell))))", "(A-1 b)", "(C d)"],
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("(S (N rain)", "line 2: the tree is unbalanced"),
        ("(S (N rain)))", r"line 2: '\)' stands outside"),
        ("rain falls", "line 2: 'rain' stands outside"),
        ("(S (N) rain)", r"line 2: \(N\) has no word"),
        ("(S " * 5000, "line 2: over 200 brackets"),
    ],
    ids=range(5),
)
def test_a_faulty_tree_is_named_with_its_file_and_line(line, message, tmp_path):
    (tmp_path / "bad.txt").write_text(f"(S a)\n{line}\n(S b)\n(S c))\n")
    with pytest.raises(ValueError, match=f"bad.txt, {message}"):
        read_trees(tmp_path / "bad.txt")


def test_brackets_are_scored_without_root_function_tags_and_punctuation():
    true = "(ROOT (S (NP-SBJ (D a) (N b)) (VP (V c) (PRT (R d)) (NP (N e))) (. .)))"
    found = "( (S (NP (D a) (V b)) (VP (V c) (ADVP (R d)) (N e) (. .))))"
    scores = bracket_scores([as_tree(found)], [as_tree(true)])
    assert (scores.precision, scores.recall, scores.exact, scores.tags) == (100, 80, 0, 80)
    assert scores.f1 == pytest.approx(800 / 9)
