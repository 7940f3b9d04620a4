"""`verify` says when a difference is of the size of a model's own rounding, and only then."""

import re

import numpy as np
import pytest

import fuseplan
from support import parse_model, run

# Adding and removing 1000 rounds x to 6e-5. The runtime folds the two away.
ROUNDED = "c = Conv(x, w, plus)  v = Add(c, minus)"
FOLDED = "v = Conv(x, w)"
SHIFTED = "v = Conv(x, w, little)"
PLAIN = "y = Identity(v)"
QUANTISED = "q, s, o = DynamicQuantizeLinear(v)  y = DequantizeLinear(q, s, o)"
X = np.linspace(-0.1, 0.1, 4000, dtype=np.float32).reshape(1, 1, -1)


def model(head, tail=PLAIN, outputs="y"):
    return parse_model(
        f"""g (float[1, 1, 4000] x) => ({outputs}) <
            float[1, 1, 1] w = {{1}}, float[1] plus = {{1000}}, float[1, 1] minus = {{-1000}},
            float[1] little = {{0.002}}, float[1] more = {{1.003}}
        > {{ {head}  {tail} }}"""
    )


def verify(a, b, **keywords):
    return fuseplan.verify(a, b, inputs={"x": X}, runs=0, **keywords)


def offered(text):
    return [float(word) for word in re.findall(r"--tolerance (\S+)", str(text))]


@pytest.mark.parametrize("tail", [PLAIN, QUANTISED])
def test_the_offered_tolerance_passes_and_the_verdict_waits_for_it(tail, model_file, tmp_path):
    a, b = model_file(model(ROUNDED, tail)), model_file(model(FOLDED, tail))
    np.savez(tmp_path / "x.npz", x=X)
    result = run("verify", a, b, "--inputs", tmp_path / "x.npz", "--runs", "0")
    (tolerance,) = offered(result.stdout)
    accepted = verify(a, b, tolerance=tolerance)
    relative = accepted.outputs[0].relative

    assert result.returncode == 1
    assert f"differs by {relative:.2g} of its largest" in result.stdout
    assert f"move it by {relative:.2g} in A. So B's change is 1× the runtime's." in result.stdout
    assert ("(DynamicQuantizeLinear)" in result.stdout) == (tail == QUANTISED)
    assert accepted
    assert tolerance <= 2 * relative
    assert accepted.to_dict()["notes"] == []


@pytest.mark.parametrize("tail", [PLAIN, QUANTISED])
def test_a_wrong_model_is_not_excused(tail):
    result = verify(model(ROUNDED, tail), model(SHIFTED, tail))

    assert not result
    assert "suspect a fault" in str(result)
    assert not re.search("rounding|quantises|--tolerance", str(result))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("z = Identity(v)", "z = Add(v, little)"),
        ("z = Neg(x)", "z = Abs(x)"),
        ("z = Abs(x)", "z = Sqrt(x)"),
        ("z = Neg(x)", "z = Transpose(x)"),
        ("z = ArgMax<axis=2>(x)", "z = ArgMin<axis=2>(x)"),
        ("z = Sub(x, x)", "z = Neg(x)"),
    ],
)
def test_rounding_in_one_output_excuses_no_fault_in_another(right, wrong):
    result = verify(
        model(ROUNDED, f"{PLAIN} {right}", "y, z"), model(FOLDED, f"{PLAIN} {wrong}", "y, z")
    )

    assert [output.match for output in result.outputs] == [False, False]
    assert not re.search("rounding|--tolerance", str(result))


def test_the_offered_tolerance_covers_an_output_that_had_a_wider_one():
    a = model(ROUNDED, f"{PLAIN} z = Cast<to=10>(x)", "y, z")
    b = model(FOLDED, f"{PLAIN} m = Mul(x, more) z = Cast<to=10>(m)", "y, z")
    result = verify(a, b)

    assert [output.match for output in result.outputs] == [False, True]
    assert verify(a, b, tolerance=offered(result)[0])


def test_a_quantiser_off_the_path_is_not_blamed():
    tail = f"{PLAIN} z, s, o = DynamicQuantizeLinear(x)"
    result = verify(model(ROUNDED, tail, "y, z"), model(FOLDED, tail, "y, z"))

    assert offered(result)
    assert "quantises" not in str(result)


def test_no_tolerance_is_offered_that_would_pass_anything():
    result = verify(model(ROUNDED, "y = Sub(v, x)"), model(FOLDED, "y = Sub(v, x)"))

    assert "too sensitive" in str(result)
    assert not offered(result)
