"""Generated kernels match ONNX Runtime on random groups, on each instruction set.

FUSEPLAN_GROUPS=0..5000 runs that many under the sanitizers, in place of the few that CI can afford.
"""

import os

import numpy as np
import pytest

from kernel_host import KernelError, build_host, hosting
from kernel_support import (
    CHECKED,
    INSTRUCTION_SETS,
    build_groups,
    check_group,
    kernel_nodes,
    runs_here,
)
from random_groups import model_of, random_group
from support import parse_model

pytestmark = pytest.mark.usefixtures("quiet_runtime")

BATCH = 80
FIRST, END = map(int, os.environ.get("FUSEPLAN_GROUPS", "0..80").split(".."))


@pytest.fixture(scope="module")
def checked_host(tmp_path_factory):
    return [build_host(tmp_path_factory.mktemp("host"), CHECKED)]


def check_groups(groups, fused, host):
    matched = [check_group(group, fused, host) for group in groups]
    assert np.count_nonzero(matched) > 0.75 * len(groups)


@pytest.mark.parametrize("first", range(FIRST, END, BATCH))
def test_random_groups_under_sanitizers(first, checked_host, tmp_path):
    groups = [random_group(seed) for seed in range(first, first + BATCH)]
    fused, library = build_groups(model_of(groups), tmp_path, CHECKED)
    with hosting(checked_host, library) as host:
        check_groups(groups, fused, host)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_an_instruction_set_runs_or_says_that_it_cannot(isa, compiler, tmp_path):
    first = 10_000 + 16 * (2 * INSTRUCTION_SETS.index(isa) + (compiler == "clang"))
    groups = [random_group(seed) for seed in range(first, first + 16)]
    fused, library = build_groups(model_of(groups), tmp_path, [compiler], isa)
    command = [build_host(tmp_path, [compiler])]

    if runs_here(isa):
        with hosting(command, library) as host:
            check_groups(groups, fused, host)
    else:
        refusal = pytest.raises(KernelError, match=r"need AVX.*, which this CPU lacks")
        with refusal, hosting(command, library):
            pass


HOSTILE = """g (float[A, 8] table, int64[B] rows, float[C, D] scores, int64[C] labels,
                float[E, 8] left, float[F, 8] right, float[G, 8] same, float[G, 8] twin,
                float[H, 8] cut)
    => (float[?, ?] gathered, float loss, float[?, ?] stretched, float[?, ?] named,
        float[?, ?] head, float[?, ?] joined)
    <int64[1] one = {1}, int64[1] nought = {0}> {
    picked = Gather(table, rows)  gathered = Tanh(picked)
    loss = SoftmaxCrossEntropyLoss(scores, labels)
    total = Add(left, right)  stretched = Tanh(total)
    product = Mul(same, twin)  named = Tanh(product)
    shape = Shape(cut)  length = Gather(shape, nought)  rest = Sub(length, one)
    sizes = Concat<axis=0>(one, rest)
    first, others = Split(cut, sizes)  head = Tanh(first)
    joined = Concat<axis=0>(head, head)
}"""


def ones(*shape):
    return np.ones(shape, np.float32)


def test_bad_inputs_are_errors(checked_host, tmp_path):
    fused, library = build_groups(parse_model(HOSTILE), tmp_path, CHECKED)

    def attempt(host, **feed):
        (node,) = [node for node in kernel_nodes(fused) if next(iter(feed)) in node.input]
        inputs = [feed.get(name, np.ones(2, np.int64)) for name in node.input]
        return host.run(node.op_type, inputs, [np.float32] * len(node.output))

    with hosting(checked_host, library) as host:
        assert attempt(host, table=ones(3, 8), rows=np.array([2, -3]))[0].shape == (2, 8)
        for index in (3, -4, 2**32, -(2**63), 2**63 - 1):
            with pytest.raises(KernelError, match="index is out of range"):
                attempt(host, table=ones(3, 8), rows=np.array([0, index]))
            with pytest.raises(KernelError, match="index is out of range"):
                attempt(host, scores=ones(2, 3), labels=np.array([index, 0]))
        with pytest.raises(KernelError, match="index is out of range"):
            attempt(host, table=ones(0, 8), rows=np.array([0]))
        for feed in [
            {"table": ones(3, 7), "rows": np.array([0])},
            {"table": ones(24), "rows": np.array([0])},
            {"scores": ones(2, 3), "labels": np.array([0])},
            {"left": ones(3, 8), "right": ones(2, 8)},
            {"left": ones(0, 8), "right": ones(2, 8)},
            {"same": ones(3, 8), "twin": ones(2, 8)},
            {"cut": ones(0, 8)},
        ]:
            with pytest.raises(KernelError, match="do not fit"):
                attempt(host, **feed)
