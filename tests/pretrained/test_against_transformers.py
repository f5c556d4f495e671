"""An imported model has the tokens, logits and greedy output that `transformers` gives."""

import json

import numpy as np
import pytest
import sentencepiece

import kseq
from kseq.search import Greedy
from kseq.testing.number_words import number_words
from tests.helpers import assert_close, sentence_ids
from tests.pretrained.checkpoints import sentencepiece_model, t5_vocabulary

pytestmark = pytest.mark.slow

STEPS = 30  # Past several growths of the search's buffers.


@pytest.fixture
def transformers():
    import torch
    import transformers

    torch.manual_seed(0)
    with torch.no_grad():
        yield transformers


def assert_like_peer(model, peer, sources, targets, atol=2e-4):
    import torch

    ids = model.codec.special_ids
    (source, given), expected = model.preprocess(sources, targets)
    inputs = {"input_ids": torch.tensor(source), "attention_mask": torch.tensor(source != ids.pad)}
    logits = peer.eval()(**inputs, decoder_input_ids=torch.tensor(given)).logits.numpy()
    real = expected != ids.pad
    assert_close(np.array(model((source, given)))[real], logits[real], atol)

    theirs = peer.generate(
        **inputs,
        **{"num_beams": 1, "max_new_tokens": STEPS, "forced_eos_token_id": None},
        suppress_tokens=[ids.pad],
        use_cache=False,  # Its cache fails when the decoder is deeper than the encoder.
    )
    for (ours,), row in zip(
        model.generate(sources, search=Greedy(max_length=STEPS), strict=False), theirs, strict=True
    ):
        assert ours.tokens == [one for one in row[1:].tolist() if one not in (ids.pad, ids.end)]


def randomised(peer):
    """Norms start at one and biases at zero, which would hide their misuse."""
    for name, tensor in peer.state_dict().items():
        if "embed_positions" not in name:
            tensor.normal_(1.0 if "norm.weight" in name else 0.0, 0.3)
    return peer


@pytest.mark.usefixtures("graphs_optimised")
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_published_checkpoints(transformers, name):
    prefix = "translate English to German: "
    sources = [
        "The house is wonderful.",
        "Zoë’s  café sold ½ of its 1,200 ﬁgs on Monday, she said.",
    ]
    model = kseq.import_model(name, source_prefix=prefix)
    tokens = transformers.AutoTokenizer.from_pretrained(name)([prefix + one for one in sources])
    assert [model.codec.source_ids(source, 1) for source in sources] == tokens.input_ids
    # A translator's network reads a ligature, but not what its vocabulary would lose or change.
    masked = model.codec.source_ids("X1’s café sold X2 of its 1,200 figs on Monday, she said.", 1)
    assert sentence_ids(model.codec, sources[1:]) == [[masked]]
    model.is_translator = False
    peer = transformers.T5ForConditionalGeneration.from_pretrained(name)
    assert_like_peer(model, peer, sources, ["Das Haus ist wunderbar.", "Ja."], atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{}, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}],
    ids=["first", "later"],
)
def test_t5_with_distances_past_the_last_bucket(transformers, tmp_path, settings):
    config = transformers.T5Config(
        **{"vocab_size": 64, "d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 2},
        **{"num_layers": 2, "num_decoder_layers": 3, "decoder_start_token_id": 0},
        **{"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20},
        **settings,
    )
    peer = randomised(transformers.T5ForConditionalGeneration(config))
    peer.save_pretrained(tmp_path)
    (tmp_path / "spiece.model").write_bytes(t5_vocabulary())
    assert_like_peer(
        kseq.import_model(tmp_path), peer, ["one two " * 20, "five"], ["vier " * 30, "eins"]
    )


@pytest.mark.parametrize("shared", [True, False], ids=["as opus-mt", "two vocabularies in a .bin"])
def test_marian_on_random_weights(transformers, tmp_path, shared):
    import torch

    sources, targets = number_words(200)
    pieces = {"</s>", "<unk>", ">>deu<<"}
    for name, lines in (("source.spm", sources), ("target.spm", targets)):
        (tmp_path / name).write_bytes(sentencepiece_model(lines))
        processor = sentencepiece.SentencePieceProcessor(str(tmp_path / name))
        pieces.update(map(processor.id_to_piece, range(1, len(processor))))
    vocabulary = {piece: index for index, piece in enumerate([*sorted(pieces), "<pad>"])}
    for name in ["vocab.json"] if shared else ["vocab.json", "target_vocab.json"]:
        (tmp_path / name).write_text(json.dumps(vocabulary))
    pad, end = vocabulary["<pad>"], vocabulary["</s>"]
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.MarianConfig(
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
        **{"vocab_size": len(vocabulary), "d_model": 16, "activation_function": "swish"},
        **{"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": end},
        scale_embedding=shared,
        share_encoder_decoder_embeddings=shared,
    )
    peer = randomised(transformers.MarianMTModel(config))
    peer.save_pretrained(tmp_path)
    if not shared:
        (tmp_path / "model.safetensors").unlink()
        torch.save(peer.state_dict(), tmp_path / "pytorch_model.bin")

    model, sources, targets = (
        kseq.import_model(tmp_path),
        [">>deu<< one two", *sources[:3]],
        targets[:4],
    )
    files = (str(tmp_path / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokens = transformers.MarianTokenizer(*files)(sources, text_target=targets)
    ours = model.codec.encode_pairs(sources, targets)
    assert [(one, [*other, end]) for one, other in ours] == list(
        zip(tokens.input_ids, tokens.labels, strict=True)
    )
    assert [model.codec.decode(target) for _, target in ours] == targets
    assert_like_peer(model, peer, sources, targets)
