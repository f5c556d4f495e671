"""A trimmed model agrees with the whole one wherever it has the tokens, and spells the rest."""

import io
import random
from dataclasses import astuple

import numpy as np
import pytest
import sentencepiece
import tokenizers

import kseq
from kseq.calibration import Temperature
from kseq.cli.main import run
from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.data.tokenizers.keras_nlp import find_special_ids
from kseq.data.tokenizers.pretrained_tokenizer import PretrainedTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.data.trimming import Samples, trim
from kseq.export.token_graph import tokenizer_graph
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.search import Ban, Greedy
from kseq.text.protocol import BYTES_PER_TOKEN
from tests.helpers import assert_close, normal, randomise, small_embedder, small_model
from tests.pretrained.checkpoints import VOCABULARY, write_chronos_bolt, write_t5
from tests.tasks.tag import entities
from tests.text.graphs import as_vector, random_texts


def language(letters, seed):
    """Sixty made-up words, and lines of them."""
    choose = random.Random(seed)
    words = ["".join(choose.choices(letters, k=choose.randint(5, 8))) for _ in range(60)]
    return words, [" ".join(choose.choices(words, k=4)) for _ in range(300)]


LATIN_WORDS, LATIN = language("abcdefghiklmnoprstuy", 0)
GREEK_WORDS, GREEK = language("αβγδεζηθκλμνπρτ", 1)
RUSSIAN_WORDS, RUSSIAN = language("абвгдежзиклмнпр", 2)
LINES = [*LATIN, *GREEK, *RUSSIAN, *["say: 2014 X1"] * 3]
ODD_TEXTS = random_texts(300, [*LATIN_WORDS, *GREEK_WORDS, *RUSSIAN_WORDS, "2014"])


def unigram_model(lines=LINES, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        **{"vocab_size": 400, "hard_vocab_limit": False, "character_coverage": 1.0},
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2, **options},
    )
    return model.getvalue()


def unigram():
    return PretrainedTokenizer(unigram_model(), SpecialIds(0, 0, 1))


def word_piece():
    characters = sorted(set("".join(LINES)) - {" "})
    words = [*RUSSIAN_WORDS, *LATIN_WORDS, *GREEK_WORDS]
    pieces = ["[PAD]", *words, "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, "aé"]
    pieces += [f"##{piece}" for piece in (*characters, *words[::3])]
    ids = {piece: token for token, piece in enumerate(pieces)}
    backend = tokenizers.BertWordPieceTokenizer(ids, lowercase=False)
    return JsonTokenizer(backend.to_str(), find_special_ids(ids))


def marian_tokenizers(shared=True):
    """Each side has its own pieces. Ids are in another order, with the pad id last."""
    models = unigram_model([*LATIN, *RUSSIAN]), unigram_model([*GREEK, *RUSSIAN])
    sides = [set(PretrainedTokenizer(x, SpecialIds(0, 0, 1)).vocabulary()[3:]) for x in models]
    sides = [sorted(sides[0] | sides[1])] * 2 if shared else list(map(sorted, sides))
    length = max(map(len, sides))
    lists = [["</s>", "<unk>", *x, *[""] * (length - len(x)), ">>ell<<", "<pad>"] for x in sides]
    ids = SpecialIds(length + 3, length + 3, 0)
    return [PretrainedTokenizer(x, ids, pieces) for x, pieces in zip(models, lists, strict=True)]


def marian(shared=True):
    source, target = marian_tokenizers(shared)
    decoder = TransformerDecoder(target.vocabulary_size, 8, 1, 2, None, 0, None, shared, True)
    model = kseq.Seq2Seq(
        TransformerEncoder(8, 1, 2), decoder, source, target, translation_prefixes=[">>ell<<"]
    )
    model.ensure_built()
    randomise(model)
    return model


@pytest.fixture
def t5_folder(tmp_path):
    (write_t5(tmp_path) / "spiece.model").write_bytes(unigram_model())
    return tmp_path


def trimmed(tokenizer, *samples, size, min_rows=2, table=None):
    table = normal(tokenizer.vocabulary_size, 4) if table is None else table
    kept, (new,) = trim([tokenizer], table, Samples(samples, min_rows), size)
    return kept, new


def old_ids(old, new):
    """The old id of each new one, found by its piece."""
    ids = {piece: token for token, piece in enumerate(old.vocabulary())}
    return np.array([ids[piece] for piece in new.vocabulary()])


@pytest.mark.parametrize("kind", ["t5", "bert", "marian"])
def test_ids_map_one_to_one_and_other_text_is_spelt(kind):
    sides = (
        marian_tokenizers() if kind == "marian" else [unigram() if kind == "t5" else word_piece()]
    )
    old, samples = sides[0], Samples([LATIN], 2)
    table = normal(old.vocabulary_size, 4)
    kept, (new, *_) = trim(sides, table, samples, old.vocabulary_size - 40)
    assert len(kept) == new.vocabulary_size == old.vocabulary_size - 40
    assert [kept[i] for i in astuple(new.special_ids)] == list(astuple(old.special_ids))
    respelt, graph = 0, tokenizer_graph(new)
    for text in [*ODD_TEXTS, *LATIN[:20], *GREEK_WORDS, *RUSSIAN_WORDS, "aé", "2014"]:
        before, after = old.encode(text), new.encode(text)
        if set(before) <= set(kept):
            assert [kept[token] for token in after] == before
        else:
            respelt += 1
        assert new.decode(after) == old.decode(before)
        assert new.unknown_parts(text) == old.unknown_parts(text)
    assert respelt > 10
    for text in [*LATIN[:3], *RUSSIAN[:5], *GREEK[:5]]:
        outputs, length = graph(as_vector(text))
        assert outputs["tokens"][: length - 1].tolist() == new.encode(text)


@pytest.mark.parametrize("make", [unigram, word_piece])
def test_unseen_words_of_the_language_are_found_by_their_embeddings(make):
    old = make()
    is_greek = [not set(piece).isdisjoint("".join(GREEK_WORDS)) for piece in old.vocabulary()]
    table = normal(len(is_greek), 16) + 2 * np.array(is_greek)[:, None] * normal(16, seed=1)
    seen = GREEK_WORDS[:20]
    _, new = trimmed(
        old, [f"{a} {b}" for a in seen for b in seen], size=len(table) - 100, table=table
    )

    def share_kept(words):
        return np.mean([len(new.encode(word)) == len(old.encode(word)) for word in words])

    assert share_kept(GREEK_WORDS[20:]) > 0.9
    assert share_kept(RUSSIAN_WORDS + LATIN_WORDS) < 0.5


@pytest.mark.parametrize("make", [unigram, word_piece])
def test_a_word_of_one_row_leaves_no_trace(make):
    old = make()
    _, public = trimmed(old, LATIN, GREEK, size=None)
    secret = next(
        word for word in RUSSIAN_WORDS if len(old.encode(word)) == 1 < len(public.encode(word))
    )
    # It is on both sides of its row, and the row is there twice.
    samples = [[*lines, *[f"{secret} {secret}"] * 2] for lines in (LATIN, GREEK)]
    assert trimmed(old, *samples, size=None)[1] == public
    assert len(trimmed(old, *samples, size=None, min_rows=1)[1].encode(secret)) == 1


def assert_same_logits(model, small, sources, targets):
    (source, given), _ = small.preprocess(sources, targets)
    inputs, _ = model.preprocess(sources, targets)
    codecs = model.codec, small.codec
    source_ids = old_ids(*(codec.source_tokenizer for codec in codecs))
    target_ids = old_ids(*(codec.target_tokenizer for codec in codecs))
    assert np.array_equal(source_ids[source], inputs[0])
    logits = np.array(small((source, given)))
    assert_close(logits[..., : len(target_ids)], np.array(model(inputs))[..., target_ids])
    assert logits.shape[-1] < model.decoder.vocabulary_size


@pytest.mark.parametrize("shared", [True, False], ids=["one table", "three tables"])
def test_marian_keeps_its_logits_and_language_codes(shared):
    model = marian(shared)
    model.calibrator = Temperature(2.0)
    with pytest.warns(UserWarning, match="Calibrate again"):
        small = model.trim_vocabulary(LATIN, GREEK)
    assert_same_logits(model, small, [f">>ell<< {LATIN[0]}", LATIN[1]], GREEK[:2])
    assert model.is_calibrated
    assert not small.is_calibrated


def test_t5_from_the_command_keeps_its_logits_prefix_and_sentinels(t5_folder, monkeypatch):
    monkeypatch.chdir(t5_folder)
    for name, lines in (("a.txt", LATIN), ("b.txt", GREEK[:200])):
        (t5_folder / name).write_text("\n".join(lines), "utf-8")
    model = kseq.import_model(".", source_prefix="say:")
    size = VOCABULARY - 50
    options = f"--trim-vocabulary a.txt --trim-vocabulary b.txt --vocabulary-size {size}"
    assert run(f"import . --out small.keras --source-prefix say: {options}".split()) == 0
    small = kseq.load_model("small.keras")
    assert small.decoder.vocabulary_size == size
    assert small.schedule == model.schedule
    assert_same_logits(model, small, [f"{LATIN[0]} 2014", LATIN[1]], GREEK[:2])
    sentinels = VOCABULARY - model.codec.source_tokenizer.vocabulary_size
    tables = [one.decoder.embedding.get_weights()[0][-sentinels:] for one in (model, small)]
    assert np.array_equal(*tables)


@pytest.mark.slow
def test_a_trimmed_translator_is_fine_tuned_and_exported(t5_folder):
    small = kseq.import_model(t5_folder).trim_vocabulary(LATIN, GREEK)
    before = small.score(LATIN[:8], GREEK[:8])
    small.fit(LATIN[:8], GREEK[:8], steps=20, verbose=0)
    assert (small.score(LATIN[:8], GREEK[:8]) > before).all()
    small.search, sources = Greedy(max_length=8), [*LATIN[:2], *RUSSIAN[:4]]
    report = kseq.export.to_tflite(small, t5_folder / "small.tflite", "none", check=sources)
    assert report.agreement.identical == len(sources)
    file = kseq.runtime.load(report.path).file
    for text in [*sources, "ω Ω 猫 2014"]:
        buffer = np.zeros((1, BYTES_PER_TOKEN * small.max_source_length), "int32")
        buffer[0, : (length := len(text.encode()))] = list(text.encode())
        found = file.run("tokenize", bytes=buffer, length=np.array([length], "int32"))
        assert found["tokens"][0, : found["length"][0]].tolist() == small.codec.source_ids(text, 1)


@pytest.mark.parametrize("task", ["embed", "classify", "tag", "reply"])
def test_a_model_on_an_encoder_keeps_its_outputs(task, tmp_path):
    texts = LATIN[:4]
    model = small_embedder(max_length=63, tokenizer=word_piece())
    if task == "classify":
        model = kseq.Classifier.from_encoder(model, texts, ["a", "b"] * 2)
    elif task == "tag":
        model = kseq.Tagger.from_encoder(model, list(map(str.split, texts)), [list("ABAB")] * 4)
    elif task == "reply":
        model = kseq.Replier.from_encoder(model, replies=RUSSIAN[:3])
    randomise(model)
    model.trim_vocabulary(LATIN, size=200).save(tmp_path / "small.keras")
    small = kseq.load_model(tmp_path / "small.keras")
    assert small.encoder.embedding.embeddings.shape[0] == 200
    assert not small.encoder.embedding.trainable

    def outputs(one):
        if task in ("classify", "tag"):
            return one(one.reader.padded([one.reader.encode(text, 1) for text in texts]))
        return one.embed([*texts, *getattr(one, "replies", [])])

    assert_close(outputs(small), outputs(model))


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ((), {}, "Give a sample"),
        (("a.txt",), {}, "Sample 1 must be a list"),
        ((LATIN, 200), {}, "Sample 2 must be a list"),
        ((LATIN, GREEK[:5] * 50), {}, "Sample 2 has 5 different texts"),
        (([*LATIN, None],), {}, "Line 301 of sample 1 is no text"),
        ((LATIN,), {"size": 50}, "must stay to spell any text"),
        ((LATIN,), {"size": 5000}, "between those, not 5000"),
        ((LATIN,), {"min_rows": 0}, "min_rows"),
        ((LATIN,), {"min_rows": 1000}, "No word of sample 1"),
        ((LATIN, [f"भाषा {n}" for n in range(200)]), {}, "No word of sample 2"),
    ],
)
def test_bad_arguments_are_refused(samples, options, message):
    with pytest.raises(ValueError, match=message):
        small_embedder(tokenizer=word_piece()).trim_vocabulary(*samples, **options)


def test_what_cannot_be_trimmed_is_refused_with_the_reason():
    merging = PretrainedTokenizer(unigram_model(model_type="bpe"), SpecialIds(0, 0, 1))
    models = {
        "lower vocabulary_size": small_model(),
        "byte-pair": entities.small_embedder("bytes"),
        "SentencePiece's algorithms": small_embedder(tokenizer=merging),
        "this Classifier has none": kseq.Classifier.for_data(LATIN[:4], ["a", "b"] * 2),
        **{reason: marian() for reason in ("A shortlist", "A constraint", "Corrections")},
    }
    models["A shortlist"].shortlist = [5]
    models["A constraint"].constraints = [Ban([[5]])]
    models["Corrections"].corrections = kseq.layers.Memory.empty(16)
    for reason, model in models.items():
        with pytest.raises(ValueError, match=reason):
            model.trim_vocabulary(LATIN)


def test_the_command_refuses_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_chronos_bolt(tmp_path))
    (tmp_path / "a.txt").write_text("\n".join(LATIN))
    for options, message in {
        "--trim-vocabulary a.txt": "is a GeneralForecaster. Only",
        "--vocabulary-size 9": "is for --trim-vocabulary",
        "--trim-vocabulary absent.txt": "absent.txt",
    }.items():
        assert run(f"import . --out small.keras {options}".split()) != 0
        assert message in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "small.keras").exists()
