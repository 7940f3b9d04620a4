"""Seeded random programs of PyTorch's operators."""

import math
import random

import torch
from torch.nn import functional

# Each is Python over the tensors {x} and {y}, the axis {d}, and a number {c}. None is discontinuous
# in a value that was rounded, since a last digit could then change the result.
STEPS = (
    *(f"torch.{f}({{x}})" for f in ("relu", "tanh", "sigmoid", "erf", "abs", "neg", "sin")),
    *(f"F.{f}({{x}})" for f in ("gelu", "silu", "hardswish", "hardsigmoid", "mish", "softplus")),
    *(f"F.{f}({{x}})" for f in ("elu", "selu", "leaky_relu", "relu6")),
    *(f"{{x}} {sign} {{y}}" for sign in "+-*+-*"),
    *(f"{{x}} {sign} {{c}}" for sign in "+-*/"),
    *(f"{{x}}.{f}({{d}}, keepdim={k})" for f in ("sum", "mean", "amax") for k in (True, False)),
    *(f"{{x}}.{f}({{d}})" for f in ("softmax", "log_softmax", "unsqueeze", "cumsum", "flip")),
    "F.gelu({x}, approximate='tanh')",
    "{c} - {x}",
    "torch.add({x}, {y}, alpha={c})",
    "{x} / ({y} * {y} + 1)",
    "({x} * {x} + 1) ** -0.5",
    "({x}.abs() + 1).log()",
    "{x}.tanh().exp()",
    "{x} ** 2",
    "torch.maximum({x}, {y}.sin())",
    "{x}.clamp(-1, 0.75)",
    "{x}.var({d}, keepdim=True)",
    "{x} * {x}.shape[{d}]",
    "torch.where(flags, {x}, {y})",
    "{x}.masked_fill(flags, {c})",
    "{x} * flags",
    "{x} + counts",
    "{x} * (counts > 1).float()",
    "{x}.double().mul({y}).float()",
    "F.layer_norm({x} + counts, {x}.shape[-1:], eps=0.1)",
    "{x} * torch.rsqrt({x}.pow(2).mean(-1, keepdim=True) + 0.1)",
    "{x}.transpose({d}, -1)",
    "{x}.transpose(0, {d}).contiguous()",
    "{x}.clone()",
    "{x}.flatten(0, 1)",
    "{x}.reshape(-1, {x}.shape[-1])",
    "{x}[1:]",
    "{x}[..., ::2]",
    "{x}[..., -1:]",
    "{x}[:, -1]",
    "{x}.expand_as({y})",
    "{x}.chunk(2, {d})[-1]",
    "{x}.unbind({d})[0]",
    "torch.cat([{x}, {y}], {d})",
    "torch.stack([{x}, {y}], {d})",
    "F.pad({x}, (1, 2), value={c})",
    "{x}.tril()",
    "{x}.index_select({d}, counts % 2)",
    "{x} @ {y}.transpose(-1, -2) / 8",
    "F.linear({x}, weight, weight[0]) / 4",
    "{x} + torch.zeros_like({y})",
    "{x} + torch.rand({x}.shape)",
    "F.dropout({x}, 0.25)",
    "{x}.clone().add_({y})",
    "torch.slice_scatter({x}, {y}[:1], 0, 0, 1)",
)
NAMES = {"torch": torch, "F": functional}
PARAMETERS = ("a", "b", "c", "weight", "flags", "counts")


def inputs_for(seed, batch, rows, trains, dtype=torch.float32):
    """Tensors of assorted layouts, for the PARAMETERS."""
    width = random.Random(seed).choice([6, 16, 19, 40])
    reals = [
        torch.randn(batch, rows, width, dtype=dtype),
        torch.randn(width, batch, rows, dtype=dtype).permute(1, 2, 0),
        torch.randn(rows, 2 * width + 1, dtype=dtype)[:, 1::2],
        torch.randn(width, width, dtype=dtype),
    ]
    reals = [each.requires_grad_(trains) for each in reals]
    return [*reals, torch.rand(rows, width) < 0.5, torch.randint(4, (width,))]


def _suits(result):
    """One that is tiny all over is what rounding leaves, as of the sum of a normalised row."""
    if not 1 < result.numel() < 50_000:
        return False
    largest = result.abs().max()
    return largest == 0 or 1e-5 < largest < 100


def random_program(seed, length, *samples):
    """The source of a function `program` that runs on each of these lists of inputs."""
    rng = random.Random(seed)
    scopes = [NAMES | dict(zip(PARAMETERS, sample, strict=True)) for sample in samples]
    values, unread, lines = ["a", "b", "c"], set(), []
    while len(lines) < length:
        x, y = rng.choice(values[-3:]), rng.choice(values)
        step = rng.choice(STEPS)
        code = step.format(x=x, y=y, d=rng.choice([0, 1, -1, -1]), c=rng.choice([0.5, 2, -1.5]))
        try:
            results = [eval(code, scope) for scope in scopes]
        except (RuntimeError, IndexError, TypeError):
            continue
        if all(map(_suits, results)):
            name = f"v{len(lines)}"
            for scope, result in zip(scopes, results, strict=True):
                scope[name] = result
            lines.append(f"    {name} = {code}")
            unread = unread - {x, y if "{y}" in step else x} | {name}
            values.append(name)
    outputs = sorted(unread | set(rng.sample(values, math.isqrt(length) // 2)))
    return "\n".join(
        [f"def program({', '.join(PARAMETERS)}):", *lines, f"    return {', '.join(outputs)}"]
    )


def function_of(source):
    scope = dict(NAMES)
    exec(source, scope)
    return scope["program"]
