"""An imported tagger has the probabilities that `transformers` gives each word's first subword."""

import numpy as np
import pytest

import kseq
from tests.helpers import assert_close
from tests.tasks.tag.entities import trained_tokenizer

pytestmark = pytest.mark.slow

WORDS = ["Bo", "Smith,", "meet", "Zoë", "in", "北京", "☃", "(U.S.)"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TAGS = {"id2label": dict(enumerate(["NOUN", "VERB", "ADJ"])), "initializer_range": 0.5}


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("bert", "pieces"),
        ("distilbert", "pieces"),
        ("roberta", "bytes"),
        ("xlm-roberta", "unigram"),
    ],
)
def test_probabilities_equal_those_of_transformers(family, kind, tmp_path):
    import torch
    import transformers

    torch.manual_seed(0)
    backend = trained_tokenizer(kind)
    sizes = SIZES | {"hidden_dim" if family == "distilbert" else "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(family, vocab_size=300, **sizes, **TAGS)
    peer = transformers.AutoModelForTokenClassification.from_config(config).eval()
    peer.save_pretrained(tmp_path)
    backend.save(str(tmp_path / "tokenizer.json"))
    model = kseq.import_model(tmp_path)

    spaced = [" " * (kind == "bytes") + word for word in WORDS]  # As `add_prefix_space` does.
    encoding, ids = backend.encode(spaced, is_pretokenized=True), model.tokenizer.special_ids
    with torch.no_grad():
        logits = peer(torch.tensor([[ids.start, *encoding.ids, ids.end]])).logits[0, 1:]
    firsts = [encoding.word_ids.index(word) for word in range(len(WORDS))]
    found = [decision.probabilities for decision in model.tag([WORDS, WORDS * 2])[0]]
    assert_close(np.array(found), logits.softmax(-1)[firsts].numpy(), 2e-4)
