"""PyTorch's own samples of each operator give eager's results and gradients.

FUSEPLAN_ALL_OPINFOS=1 runs every sample in every dtype, and not a seeded choice. With
FUSEPLAN_OPINFO_SAMPLES=N, an operator that has more than N samples gets a seeded N of them.
"""

import itertools
import os
import random
import sys

import pytest
import torch
from torch.utils import _pytree as pytree

from fuseplan._torch import algebra, operators
from torch_opinfo import DTYPES, NAMES, OperatorsSeen, cases_of, is_differentiable, opinfos
from torch_support import layout_of

IS_WHOLE = bool(os.environ.get("FUSEPLAN_ALL_OPINFOS"))
CASES_A_GRAPH = 24
MOST_CASES = int(os.environ.get("FUSEPLAN_OPINFO_SAMPLES", sys.maxsize if IS_WHOLE else 12))
ONCE_WRONG = ("add", "copysign", "nn.functional.dropout", "nn.functional.hardtanh", "roll")
IN_HALVES = ("div", "var", "nn.functional.gelu", "log_softmax")
# Relative, and for results near 0 absolute.
TOLERANCES = {
    torch.float16: 1e-2,
    torch.complex32: 1e-2,
    torch.bfloat16: 5e-2,
    torch.float32: 2e-5,
    torch.complex64: 2e-5,
    torch.float64: 1e-12,
    torch.complex128: 1e-12,
}


def _trials():
    if IS_WHOLE:
        return [(name, dtype) for name in NAMES for dtype in DTYPES]
    rng = random.Random(0)
    trials = [(name, torch.float32) for name in sorted({*rng.sample(NAMES, 8), *ONCE_WRONG})]
    trials.append(("__rmul__", torch.complex64))
    trials += zip(IN_HALVES, itertools.cycle([torch.bfloat16, torch.float16]))
    return [*trials, *((name, rng.choice(DTYPES[1:10])) for name in rng.sample(NAMES, 6))]


def _outcome(function, cases, trains):
    """For each case, its results and then its gradients."""
    inputs = [[each.detach().clone() for each in case.tensors] for case in cases]
    for case, tensors in zip(cases, inputs, strict=True):
        for position, each in enumerate(tensors if trains else ()):
            each.requires_grad_(_has_gradient(case, position))
    torch.manual_seed(1)
    outputs = function(inputs)
    results = [y for own in outputs for y in own if getattr(y, "requires_grad", False)]
    if results:
        torch.autograd.backward(results, [torch.randn(y.shape).to(y.dtype) for y in results])
    gradients = [[x.grad for x in own if x.requires_grad] for own in inputs]
    return list(zip(outputs, gradients, strict=True))


def _has_gradient(case, position):
    tensors = [each.detach().clone() for each in case.tensors]
    try:
        tensors[position].requires_grad_()
        results = [y for y in case(tensors) if getattr(y, "requires_grad", False)]
        torch.autograd.grad(results, tensors[position], [torch.ones_like(y) for y in results])
    except (RuntimeError, ValueError):
        return False
    return True


def _assert_close(found, expected, tolerance):
    if isinstance(expected, torch.Tensor) and expected.dtype in TOLERANCES:
        margin = max(tolerance, TOLERANCES[expected.dtype])
        torch.testing.assert_close(found, expected, rtol=margin, atol=margin, equal_nan=True)
    else:
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def _in_f64(tensor):
    return tensor.double() if tensor.dtype == torch.float32 else tensor


def _in_f32(tensor):
    return tensor.float() if tensor.dtype == torch.float64 else tensor


def _turned(tensor):
    return tensor.to(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def _difference(found, expected, tolerance):
    try:
        for own, theirs in zip(*map(pytree.tree_leaves, (found, expected)), strict=True):
            _assert_close(own, theirs, tolerance)
    except AssertionError as error:
        return str(error)
    return None


def _differences(compiler, cases, trains, dtype):
    def program(inputs):
        return [case(inputs[index]) for index, case in enumerate(cases)]

    torch.compiler.reset()
    tolerance = TOLERANCES.get(dtype, 0)
    found, expected = (_outcome(each, cases, trains) for each in (compiler(program), program))

    def is_as_in_a_variation(index, change):
        outcome = _outcome(program, [each.varied(change) for each in cases], trains)[index]
        rounded = pytree.tree_map_only(torch.Tensor, _in_f32, outcome)
        return not _difference(found[index], rounded, tolerance)

    # In f32 the rounding error may be eager's. In 16 bits a GPU's images are turned, and on the
    # emulator that picks another of the CPU's convolutions, some of which sum in 16 bits.
    change = {torch.float32: _in_f64, torch.float16: _turned, torch.bfloat16: _turned}.get(dtype)
    for index, case in enumerate(cases):
        own, theirs = (list(map(layout_of, each[index][0])) for each in (found, expected))
        stage = f"{case}, {'training' if trains else 'inference'}"
        difference = _difference(found[index], expected[index], tolerance)
        if own != theirs:
            yield f"{stage}: the strides are {own}, and not {theirs}"
        elif difference and not (change and is_as_in_a_variation(index, change)):
            yield f"{stage}: {difference}"


@pytest.mark.filterwarnings("ignore::UserWarning:torch")
@pytest.mark.parametrize(("name", "dtype"), _trials(), ids=str)
def test_samples_match_eager(name, dtype, compiler):
    assert opinfos(name)
    cases = cases_of(name, dtype)
    if len(cases) > MOST_CASES or not IS_WHOLE:
        cases = random.Random(0).sample(cases, min(len(cases), MOST_CASES))
    differences = [
        difference
        for first in range(0, len(cases), CASES_A_GRAPH)
        for trains in {False, is_differentiable(name, dtype)}
        for difference in _differences(
            compiler, cases[first : first + CASES_A_GRAPH], trains, dtype
        )
    ]
    assert not differences, "\n".join(differences[:5])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_samples_really_fuse(dtype, compiler):
    cases = cases_of("var", dtype)[:4] + cases_of("nn.functional.elu", dtype)[:2]
    assert not list(_differences(compiler, cases, True, None))
    assert {"var", "elu"} <= set(compiler.fused_nodes().split())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_samples_reach_every_rule_and_formula():
    with OperatorsSeen() as mode:
        for name in NAMES:
            cases = cases_of(name, torch.float32) or cases_of(name, torch.bool)
            for case in cases[:: len(cases) // 40 + 1]:
                case(case.tensors)
                if case.tensors:
                    _has_gradient(case, 0)
    shared = {op for op, known in algebra.FORMULAS.items() if any(not f.generator for f in known)}
    missed = (operators._RULES.keys() | shared) - mode.seen  # noqa: SLF001
    # Eager calls none of these on a CPU: they are CUDA's, or only tracing writes them.
    assert {each.__name__.split(".")[0] for each in missed} == {
        *(f"_scaled_dot_product_{kind}_attention" for kind in ("cudnn", "efficient", "flash")),
        "_scaled_dot_product_flash_attention_backward",
        "_native_batch_norm_legit_no_training",
        "alias",
        "convert_element_type",
        "copy",
        "fma",
    }
