"""kseq's Transformer from PyTorch's own layers, in a plain training loop."""

from typing import Any

import torch
from torch import nn

from benchmarks.engines import Work, serve, trimmed


class Transformer(nn.Module):
    def __init__(self, size: dict[str, int], vocabulary_size: int, dropout: float) -> None:
        super().__init__()
        self.units = units = size["units"]
        self.embedding = nn.Embedding(vocabulary_size, units)
        nn.init.normal_(self.embedding.weight, std=units**-0.5)
        self.dropout = nn.Dropout(dropout)
        shape = (
            size[key] for key in ("num_heads", "encoder_layers", "decoder_layers", "hidden_units")
        )
        self.stacks = nn.Transformer(units, *shape, dropout, batch_first=True, norm_first=True)
        # kseq drops only each branch's output. PyTorch would lose time on two more dropouts.
        for module in self.stacks.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
            elif isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
                module.dropout.p = 0.0
        channels = torch.arange(units)
        angles = torch.arange(1024)[:, None] * 10000 ** (-(channels - channels % 2) / units)
        self.register_buffer("waves", torch.sin(angles + channels % 2 * torch.pi / 2))

    def embed(self, ids: torch.Tensor) -> torch.Tensor:
        return self.dropout(self.embedding(ids) * self.units**0.5 + self.waves[: ids.shape[1]])

    def forward(self, source: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        hidden = self.stacks(
            self.embed(source),
            self.embed(given),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(given.shape[1], given.device),
            tgt_is_causal=True,
            src_key_padding_mask=source == 0,
            memory_key_padding_mask=source == 0,
        )
        return hidden @ self.embedding.weight.T


def start(
    threads: int,
    size: dict[str, int],
    vocabulary_size: int,
    dropout: float,
    optimizer: str,
    bfloat16: bool,
    device: str,
    batches: list[list[Any]],
) -> tuple[Work, dict[str, Any]]:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    model = Transformer(size, vocabulary_size, dropout).to(device)
    matrices = [one for one in model.stacks.parameters() if one.ndim == 2 and optimizer == "muon"]
    others = [one for one in model.parameters() if all(one is not matrix for matrix in matrices)]
    optimizers = [torch.optim.Adam(others, 1e-3, fused=True)]
    if matrices:
        optimizers.append(torch.optim.Muon(matrices, 1e-3, adjust_lr_fn="match_rms_adamw"))

    def step(source: torch.Tensor, given: torch.Tensor, expected: torch.Tensor) -> float:
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            logits = model(source, given).flatten(0, 1)
        loss = nn.functional.cross_entropy(
            logits.float(), expected.flatten(), ignore_index=0, label_smoothing=0.1
        )
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for one in optimizers:
            one.step()
        return loss.item()

    tensors = [[trimmed(torch.tensor(ids)) for ids in batch] for batch in batches]

    def train(places: list[int]) -> float:
        losses = [step(*(ids.to(device) for ids in tensors[place])) for place in places]
        return sum(losses) / len(losses)

    parameters = sum(one.numel() for one in model.parameters())
    where = torch.cuda.get_device_name() if device == "cuda" else device
    return train, {
        "name": f"PyTorch {torch.__version__.split('+')[0]}, {where}",
        "parameters": parameters,
    }


serve(start)
