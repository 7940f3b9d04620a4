"""Trains a classifier through fuseplan, which fuses the forward and the backward pass."""

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
points = torch.randn(512, 32)
labels = (points @ torch.randn(32, 10)).argmax(1)
model = nn.Sequential(nn.Linear(32, 128), nn.LayerNorm(128), nn.GELU(), nn.Linear(128, 10))
optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)


@torch.compile(backend="fuseplan")
def loss_of(points: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Compile the loss with the model, so that it is fused too."""
    return functional.cross_entropy(model(points), labels)


for step in range(21):
    optimiser.zero_grad()
    loss = loss_of(points, labels)
    torch.autograd.backward(loss)
    optimiser.step()
    if step % 10 == 0:
        print(f"step {step}: loss {loss.item():.3f}")
