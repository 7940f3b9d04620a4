"""Runs a transformer layer through fuseplan, and times it beside eager PyTorch."""

import timeit

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    """Attention and a feed-forward network, each after a norm."""

    def __init__(self, width: int = 256, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Map [batch, sequence, width] to the same."""
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return torch.add(x, self.feed(x))


model, x = Block().eval(), torch.randn(2, 128, 256)
compiled = torch.compile(model, backend="fuseplan", options={"report": "plan.html"})

with torch.no_grad():
    torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)
    eager = min(timeit.repeat(lambda: model(x), number=1, repeat=10))
    fused = min(timeit.repeat(lambda: compiled(x), number=1, repeat=10))
print(f"The results match. Eager takes {eager * 1e3:.2f} ms and fuseplan {fused * 1e3:.2f} ms.")
print("The plan is in plan.html.")
