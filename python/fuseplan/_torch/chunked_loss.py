"""A linear layer and its cross-entropy as one operator, which never holds all the logits.

It takes a chunk of rows at a time: a matmul, one kernel from the logits to their losses and their
gradient, and the matmuls of that gradient.
"""

import functools
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from fuseplan._torch.compiler import compile_graph
from fuseplan._torch.device import Device, Program
from fuseplan._torch.devices import device_at
from fuseplan._torch.nodes import aten
from fuseplan._torch.options import Options
from fuseplan._torch.private import make_fx

_LEAST_ROWS = 256  # Fewer would not keep a matmul busy.


def rows_of_a_chunk(width: int) -> int:
    """Each chunk adds to the weight's whole gradient, so a wide layer takes more rows at once."""
    return max(_LEAST_ROWS, width // 2)


def _row_work(
    chain: list[list[Any]], ignored: int, logits: Tensor, labels: Tensor, slopes: Tensor | None
) -> list[Tensor]:
    """Return each row's loss and, for those slopes, the gradient of its logits."""
    values = [logits]
    for name, number in chain:
        x = values[-1]
        if name == "cast":
            values.append(x.to(getattr(torch, number)))
        elif name == "_log_softmax":
            values.append(x.log_softmax(1))
        else:
            values.append(getattr(torch, name)(x, *[number] * (name != "tanh")))
    counts = labels != ignored
    labels = torch.where(counts, labels, 0)
    is_label = torch.arange(logits.shape[1], device=logits.device) == labels[:, None]
    # Looking the labels up makes one that is out of range fail, as it does in eager.
    zeros = logits.new_zeros(logits.shape[1], dtype=torch.float32).index_select(0, labels)
    losses = torch.where(counts, zeros - torch.where(is_label, values[-1].float(), 0).sum(1), 0)
    if slopes is None:
        return [losses]
    gradient = torch.empty(0)
    for (name, number), x, y in reversed([*zip(chain, values, values[1:], strict=False)]):
        if name == "_log_softmax":
            weights = torch.where(counts, slopes, 0)[:, None]
            gradient = ((y.float().exp() - is_label.float()) * weights).to(x.dtype)
        elif gradient.dim() == 2 and name == "cast":
            gradient = gradient.to(x.dtype)
        elif gradient.dim() == 2:
            is_tanh = name == "tanh"
            gradient = (
                aten.tanh_backward(gradient, y)
                if is_tanh
                else getattr(torch, name)(gradient, number)
            )
    return [losses, gradient]


@functools.lru_cache(64)
def _row_program(
    device: Device,
    chain: str,
    ignored: int,
    shape: torch.Size,
    dtype: torch.dtype,
    has_slopes: bool,
) -> Program:
    def work(logits: Tensor, labels: Tensor, slopes: Tensor) -> list[Tensor]:
        return _row_work(json.loads(chain), ignored, logits, labels, slopes if has_slopes else None)

    def compile_it() -> Program:
        kinds = (shape, dtype), (shape[:1], torch.int64), (shape[:1], torch.float32)
        examples = [torch.empty(sizes, dtype=own, device=device.where) for sizes, own in kinds]
        module = make_fx(work, tracing_mode="fake")(*examples)
        options = Options.of({"replay": False})
        return compile_graph(module, None, options=options, stage="inference", trusts_inputs=True)

    # A new thread is free of the modes that the caller's is in.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(compile_it).result()


def _results(hidden: Tensor, weight: Tensor, wanted: list[bool]) -> list[Tensor]:
    shapes = hidden.shape[:1], hidden.shape, weight.shape[::-1], weight.shape[1:]
    dtypes = torch.float32, hidden.dtype, torch.float32, torch.float32
    return [
        hidden.new_empty(shape if is_wanted else (0,), dtype=dtype)
        for shape, dtype, is_wanted in zip(shapes, dtypes, [True, *wanted], strict=True)
    ]


@torch.library.custom_op(
    "fuseplan::linear_cross_entropy",
    mutates_args=(),
    # PyTorch 2.6 cannot infer it from these annotations.
    schema="(Tensor hidden, Tensor weight, Tensor? bias, Tensor labels, Tensor? slopes, "
    "str chain, SymInt ignored, bool[] wanted) -> Tensor[]",
)
def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    slopes: Tensor | None,
    chain: str,
    ignored: int,
    wanted: list[bool],
) -> list[Tensor]:
    """Return each row's loss, and the `wanted` gradients of hidden, weight.T and bias.

    `chain` is JSON for the steps from the logits to the log-probabilities. `slopes` are the
    gradients of the rows' losses, or None for ones.
    """
    losses, of_hidden, of_weight, of_bias = results = _results(hidden, weight, wanted)
    size = rows_of_a_chunk(hidden.shape[1])
    logits = hidden.new_empty(size, weight.shape[1])
    program = _row_program(
        device_at(hidden.device), chain, ignored, logits.shape, logits.dtype, any(wanted)
    )
    padding = 0, -len(labels) % size
    labels = torch.nn.functional.pad(labels, padding, value=ignored).contiguous()
    slopes = torch.ones_like(losses) if slopes is None else slopes
    slopes = torch.nn.functional.pad(slopes, padding).contiguous()
    of_weight.zero_(), of_bias.zero_()
    for first in range(0, len(hidden), size):
        chunk = slice(first, first + size)
        rows = hidden[chunk]
        if bias is None:
            torch.mm(rows, weight, out=logits[: len(rows)])
        else:
            torch.addmm(bias, rows, weight, out=logits[: len(rows)])
        made = [each[: len(rows)] for each in program([logits, labels[chunk], slopes[chunk]])]
        losses[chunk] = made[0]
        if wanted[0]:
            torch.mm(made[1], weight.t(), out=of_hidden[chunk])
        if wanted[1] and rows.dtype == torch.float32:
            of_weight.addmm_(made[1].t(), rows)
        elif wanted[1]:
            of_weight.add_(made[1].t() @ rows)
        if wanted[2]:
            of_bias.add_(made[1].sum(0, dtype=torch.float32))
        del made
    return results


@linear_cross_entropy.register_fake
def _traced(hidden: Tensor, weight: Tensor, *others: Any) -> list[Tensor]:
    return _results(hidden, weight, others[-1])
