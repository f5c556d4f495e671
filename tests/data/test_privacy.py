import random

import pytest

from kseq import Tokenizer
from kseq.data import WordReader
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import KINDS, NUM_RESERVED_IDS, SPACE_MARK
from kseq.tasks.labels.data.label_set import refuse_private_labels
from kseq.tasks.reply.data.reply_list import learn_replies
from kseq.tasks.seq2seq.data.codec import Codec


def random_rows(seed):
    """Pairs of texts, whose words are common, rare, or repeated within one row."""
    choose = random.Random(seed)
    words = ["".join(choose.choices("abcdé猫12", k=choose.randint(1, 7))) for _ in range(80)]
    weights = [1 / rank for rank in range(1, 81)]

    def text():
        return " ".join(choose.choices(words, weights, k=3) * choose.randint(1, 3))

    return [(text(), text()) for _ in range(choose.randint(1, 40))]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_rows", [2, 3])
def test_every_piece_is_a_character_or_in_enough_rows_and_no_text_is_lost(kind, min_rows):
    for rows in map(random_rows, range(10)):
        tokenizer = Tokenizer.learn(rows, kind, min_rows=min_rows)
        for piece in tokenizer.vocabulary()[NUM_RESERVED_IDS:]:
            spelt = piece.replace(SPACE_MARK, " ")
            holders = sum(any(spelt in f" {text}" for text in row) for row in rows)
            assert len(piece) == 1 or holders >= min_rows
        assert all(tokenizer.decode(tokenizer.encode(text)) == text for text, _ in rows)


def test_word_lists_have_exactly_the_words_of_several_rows():
    for rows in map(random_rows, range(10)):
        sentences = [" ".join(row).split() for row in rows]
        words = {word for sentence in sentences for word in sentence}
        expected = {word for word in words if sum(word in one for one in sentences) > 1}
        assert set(WordReader.learn(sentences).words) == expected
        pieces = Tokenizer.learn(rows, "word").vocabulary()[NUM_RESERVED_IDS:]
        assert {piece.removeprefix(SPACE_MARK) for piece in pieces} == expected


def test_the_order_of_a_word_list_does_not_retell_a_row():
    reader = WordReader.learn(["tom owes ann", "ann owes tom", "ΩΨΦ ΩΨΦ"])
    assert reader.words == ("ann", "owes", "tom")
    assert "ΦΨΩ" in reader.characters


def test_a_shortlist_spells_an_imported_token_that_one_output_holds():
    own = Tokenizer.learn(["mister schmidt", "misters schmidts", "mistery schmidty"] * 20)
    tokenizer = PretrainedTokenizer(own.model, own.special_ids)
    sizes = {f"{side}_vocabulary_size": 300 for side in ("source", "target")}
    codec = Codec(**sizes, target_tokenizer=tokenizer, max_source_length=9, max_target_length=9)

    def listed(min_rows):
        outputs = ["s mister schmidt schmidt", "s mister"]
        return set(tokenizer.pieces(codec.commonest_target_ids(outputs, None, min_rows)))

    assert listed(1) == {"s", "▁mister", "▁schmidt"}
    assert listed(2) == {"▁mister", *"▁schmidt"}


def test_a_few_replies_are_enough_only_if_they_answer_most_rows():
    unique = [f"ticket {number}" for number in range(500)]
    assert learn_replies(["no", "yes", " yes"] * 200 + unique, bool, 99, 2) == ["yes", "no"]
    assert learn_replies(unique + unique[:100], bool, 100, 2) == unique[:100]
    for responses in (unique, unique + unique[:99], ["yes"] * 999 + unique):
        with pytest.raises(ValueError, match="--replies"):
            learn_replies(responses, bool, 99, 2)


def test_a_rare_label_may_be_a_name_but_no_sentence():
    names = ["good", "B-creative-work", "NP-SBJ=2", "PRP$", "card not working", "class 17", 404]
    refuse_private_labels([[name] for name in names], 2)
    refuse_private_labels([["Where is my new card?"], ["where is my new card? "]], 2)
    for text in ("Where is my new card?", "12 Elm Street", "hunter2!", 4929173650284816):
        with pytest.raises(ValueError, match="may be private"):
            refuse_private_labels([["good"], [text, text]], 2)


@pytest.mark.parametrize("min_rows", [0, 1.5, None])
def test_min_rows_is_a_count(min_rows):
    with pytest.raises(ValueError, match="min_rows must be"):
        Tokenizer.learn(["a"], "character", min_rows=min_rows)
