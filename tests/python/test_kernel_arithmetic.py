"""Sines, cosines and integer division in generated kernels, on each instruction set."""

import numpy as np
import pytest

from kernel_host import KernelError, build_host, hosting
from kernel_support import (
    CHECKED,
    INSTRUCTION_SETS,
    build,
    build_groups,
    check_group,
    kernel_nodes,
    load_kernels,
    runs_here,
)
from random_groups import F32, I32, I64, Group, model_of
from support import parse_model, save_model

pytestmark = pytest.mark.usefixtures("quiet_runtime")


def waves(g, shape):
    x = g.input(shape)
    angle = g.op("Mul", x, g.number(g.rng.choice([1, 30, 1e4, 1e6])))
    g.outputs += [g.op(op, angle, exact=False) for op in ("Sin", "Cos")]


def division(g, shape):
    x = g.input(shape, g.rng.choice([I64, I32]))
    y = g.input(shape[g.rng.randrange(len(shape) + 1) :], x.dtype)
    # Never 0 or -1, on which the runtime's own division may trap.
    two, low_bits = (g.constant(np.array(number, x.dtype)) for number in (2, -2))
    divisor = g.op("BitwiseOr", g.op("BitwiseAnd", y, low_bits), two)
    g.outputs += [g.op(op, x, divisor) for op in ("Div", "Mod")]
    g.outputs.append(g.op("Cast", g.op("Div", x, low_bits), dtype=F32, to=1))


def random_group(seed):
    g = Group(seed)
    (waves, division)[seed % 2](g, [g.size() for _ in range(g.rng.randint(1, 3))])
    return g


@pytest.fixture(scope="module")
def checked_host(tmp_path_factory):
    return [build_host(tmp_path_factory.mktemp("host"), CHECKED)]


@pytest.mark.parametrize("isa", [*filter(runs_here, INSTRUCTION_SETS)])
def test_random_groups_under_sanitizers(isa, checked_host, tmp_path):
    first = 8 * INSTRUCTION_SETS.index(isa)
    groups = [random_group(seed) for seed in range(first, first + 8)]
    fused, library = build_groups(model_of(groups), tmp_path, CHECKED, isa)
    assert not {"Sin", "Cos", "Div", "Mod"} & {node.op_type for node in fused.graph.node}
    with hosting(checked_host, library) as host:
        assert all(check_group(group, fused, host) for group in groups)


DIVISION = """g (int64[N] a, int64[N] b) => (int64[N] y) {
    q = Div(a, b)  r = Mod(a, b)  s = Sub(q, r)  y = Add(s, b) }"""


def test_division_never_traps(tmp_path):
    fused, library = build(save_model(tmp_path, parse_model(DIVISION)), tmp_path)
    (node,) = kernel_nodes(fused)
    session, least = load_kernels(fused, library, tmp_path), -(2**63)

    def run(a, b):
        return session.run(None, {"a": np.array(a, I64), "b": np.array(b, I64)})[0].tolist()

    assert run([7, -7, 7, least], [2, 2, -2, -1]) == [4, -2, -4, 2**63 - 1]
    assert run([], []) == []
    a, b = np.meshgrid(*[np.r_[1:31, 2**31 - 18 : 2**31, 2**31 : 2**31 + 16]] * 2)
    assert run(a.ravel(), b.ravel()) == (a // b - a % b + b).ravel().tolist()
    with pytest.raises(Exception, match="fuseplan: integer division by zero"):
        run([least, *range(40)], [-1, *[3] * 39, 0])
    failure = pytest.raises(KernelError, match="division by zero")
    with hosting([build_host(tmp_path, ["cc"])], library) as host, failure:
        host.run(node.op_type, [np.arange(100_000)] * 2, [I64], threads=2)
