"""An imported text encoder gives the vectors and the logits that `transformers` gives."""

import json

import numpy as np
import pytest
from scipy.special import expit, softmax

import kseq
from tests.helpers import assert_close
from tests.pretrained.encoders import FAMILIES, run_peer, write_encoder, write_modules

pytestmark = pytest.mark.slow

TEXTS = ["one  two three", "Fünf ﬁve neun", "two"]
PAIRS = [("one two", "eins zwei drei"), ("two", "four")]


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_encoder_gives_the_mean_of_its_peers_memory(family, tmp_path):
    peer, tokenizer = write_encoder(tmp_path, family, "AutoModelForMaskedLM")
    memories = [run_peer(peer.base_model, tokenizer, text)[0][0].numpy() for text in TEXTS]
    assert_close(kseq.import_model(tmp_path).embed(TEXTS), [unit(x.mean(0)) for x in memories])


@pytest.mark.parametrize(
    ("mode", "pool"), [("cls_token", lambda x: x[0]), ("max_tokens", lambda x: x.max(0))]
)
def test_a_sentence_transformer_keeps_its_pooling(mode, pool, tmp_path):
    peer, tokenizer = write_encoder(tmp_path, "bert")
    modes = {"pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True}
    write_modules(tmp_path, "Transformer", "Pooling", "Normalize", **modes)
    expected = [unit(pool(run_peer(peer, tokenizer, text)[0][0].numpy())) for text in TEXTS]
    assert_close(kseq.import_model(tmp_path).embed(TEXTS), expected)


def peer_logits(peer, tokenizer):
    inputs = [*([text] for text in TEXTS), *PAIRS]
    return np.concatenate([run_peer(peer, tokenizer, *texts).logits.numpy() for texts in inputs])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_classifier_gives_its_peers_probabilities_for_texts_and_pairs(family, tmp_path):
    labels = {0: "no", 1: "maybe", 2: "yes"}
    peer = write_encoder(tmp_path, family, "AutoModelForSequenceClassification", id2label=labels)
    models = [kseq.import_model(tmp_path)]
    if family == "xlm-roberta":
        kseq.export.to_tflite(models[0], tmp_path / "m.tflite", "none")
        models.append(kseq.runtime.load(tmp_path / "m.tflite"))
    expected = softmax(peer_logits(*peer), axis=1)
    for model in models:
        decisions = model.classify([*TEXTS, *PAIRS])
        assert_close([decision.probabilities for decision in decisions], expected)
        assert [decision.label for decision in decisions] == [*map(labels.get, expected.argmax(1))]


def test_other_heads_become_a_regressor_and_a_multi_label_classifier(tmp_path):
    head = "AutoModelForSequenceClassification"
    peer = write_encoder(tmp_path, "bert", head, num_labels=1)
    assert_close(kseq.import_model(tmp_path).predict([*TEXTS, *PAIRS]), peer_logits(*peer)[:, 0])
    peer = write_encoder(tmp_path, "bert", head, problem_type="multi_label_classification")
    answers = kseq.import_model(tmp_path).classify([*TEXTS, *PAIRS])
    assert_close([answer.probabilities for answer in answers], expit(peer_logits(*peer)))


def test_a_vocabulary_file_stands_for_tokenizer_json(tmp_path):
    _, tokenizer = write_encoder(tmp_path, "bert")
    (tmp_path / "tokenizer.json").unlink()
    tokenizer.model.save(str(tmp_path))
    assert (
        kseq.import_model(tmp_path).tokenizer.encode("Zwölf ONE")
        == (tokenizer.encode("Zwölf ONE").ids[1:-1])
    )
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    assert kseq.import_model(tmp_path).tokenizer.unknown_parts("one ONE") == ["ONE"]


def test_an_emoji_is_read_past_but_an_unknown_script_is_a_fault(tmp_path):
    write_encoder(tmp_path, "bert")
    model = kseq.import_model(tmp_path)
    assert model.embed(["one two 🐕"]).any()
    with pytest.raises(kseq.IncompleteError, match="cannot spell"):
        model.embed(["สวัสดี ครับ"])


def test_what_kseq_would_compute_differently_is_refused(tmp_path):
    write_encoder(tmp_path, "bert", "AutoModelForQuestionAnswering")
    with pytest.raises(ValueError, match="whose head kseq lacks"):
        kseq.import_model(tmp_path)
    write_encoder(tmp_path, "bert")
    write_modules(tmp_path, "Transformer", "Dense")
    with pytest.raises(ValueError, match="module Dense"):
        kseq.import_model(tmp_path)


def test_the_real_minilm_agrees_and_learns_from_a_few_examples():
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    source, text = kseq.import_model(name), "Where's my  new card? 東京 Straße"
    inputs = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    memory = transformers.AutoModel.from_pretrained(name)(**inputs)[0][0].detach().numpy()
    assert_close(source.embed([text])[0], unit(memory.mean(0)))

    texts = ["will it rain", "is it sunny", "how cold is it", "play a song", "skip this track"]
    model = kseq.Classifier.from_encoder(source, texts, list("aaabb"))
    model.fit(texts, list("aaabb"), verbose=0)
    assert model.predict(["do I need an umbrella", "put on some jazz"]) == ["a", "b"]


def test_a_backbone_of_keras_hub_trains_saves_and_exports(tmp_path):
    import keras_hub

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "one", "two", "three", "six"]
    tokenizer = keras_hub.tokenizers.BertTokenizer(words)
    backbone = keras_hub.models.BertBackbone(len(words), 1, 2, 16, 24, max_sequence_length=32)
    inputs = {"token_ids": [[2, 5, 6, 3]], "segment_ids": [[0] * 4], "padding_mask": [[1] * 4]}
    memory = backbone({name: np.int32(ids) for name, ids in inputs.items()})["sequence_output"]
    model = kseq.Classifier(backbone, kseq.data.TextReader(tokenizer), ["a", "b"])
    assert_close(model.embed(["one two"])[0], unit(np.mean(memory[0], axis=0)))

    texts, labels = ["one two", "one", "three six", "six"], ["a", "a", "b", "b"]
    model.fit(texts, labels, steps=2, verbose=0)
    model.save(tmp_path / "m.keras")
    kseq.export.to_tflite(kseq.load_model(tmp_path / "m.keras"), tmp_path / "m.tflite", "none")
    assert kseq.runtime.load(tmp_path / "m.tflite").predict(texts) == labels
