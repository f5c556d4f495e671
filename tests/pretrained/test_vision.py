"""An imported image encoder gives the patches' vectors that `transformers` gives."""

import numpy as np
import pytest

from kseq.pretrained.checkpoint import Checkpoint
from kseq.pretrained.vision import load_image_encoder
from tests.helpers import assert_close

pytestmark = pytest.mark.slow


def write_dinov2(folder, **settings):
    import torch
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Dinov2Config(image_size=28, patch_size=4, **sizes, **settings)
    torch.manual_seed(0)
    peer = transformers.Dinov2Model(config).eval().requires_grad_(False)
    for weight in peer.parameters():  # A scale of ones would hide that it was not copied.
        weight += 0.2 * torch.randn_like(weight)
    peer.save_pretrained(folder)
    return lambda pixels: peer(torch.tensor(pixels).permute(0, 3, 1, 2))[0].numpy()


@pytest.mark.parametrize("side", [4, 10])
def test_dinov2_agrees_at_other_sizes_than_its_own(side, tmp_path):
    peer = write_dinov2(tmp_path)
    pixels = np.random.default_rng(0).normal(size=(2, 4 * side, 4 * side, 3)).astype("float32")
    squares = peer(pixels)[:, 1:].reshape(2, side // 2, 2, side // 2, 2, 16)
    encoder = load_image_encoder(Checkpoint(tmp_path), 4 * side, pool_size=2)
    assert_close(encoder(pixels), squares.mean(axis=(2, 4)), atol=1e-4)


def test_a_network_that_kseq_lacks_is_refused(tmp_path):
    write_dinov2(tmp_path, use_swiglu_ffn=True)
    with pytest.raises(ValueError, match="not a small, base or large DINOv2"):
        load_image_encoder(Checkpoint(tmp_path), 28)
