"""A plan claims only the gain that its user can get, and says when there is none."""

import json
import re

import pytest

from support import EXAMPLE, output, plan_json, run

GENERATED = "--target", "ort", "--kernels", "unwritten.so"
UNITS = {"ps": 1e-3, "ns": 1, "µs": 1e3, "ms": 1e6}
TIME = r"(-?[\d.]+) (ps|ns|µs|ms)"


def nanoseconds(text):
    return [float(number) * UNITS[unit] for number, unit in re.findall(TIME, text)]


def first_line(model, *options):
    """Of the report, without the model's name."""
    text = output("plan", model.name, *options, cwd=model.parent)
    return " ".join(text.partition("\n\n")[0].partition("Sizes:")[0].split()[1:])


@pytest.mark.parametrize("options", [GENERATED, GENERATED[:2]], ids=["generated", "operators"])
def test_the_tables_compare_with_the_runtime_alone(options):
    plan, text = plan_json(EXAMPLE, *options), output("plan", EXAMPLE, *options)
    unfused, alone, after = (plan[part] for part in ("before", "baseline", "after"))
    assert alone["time_ns"] < 0.95 * unfused["time_ns"]
    assert re.search(r"runtime alone +after\b", text)
    assert re.search(rf"Kernels +{alone['kernels']} +{after['kernels']}\b", text)
    times = nanoseconds(re.search(r"Time \(estimate\).*", text)[0])
    assert times == pytest.approx([alone["time_ns"], after["time_ns"]], rel=0.01)
    savings = nanoseconds(text.partition("saved over the runtime alone")[2])
    gain = alone["time_ns"] - after["time_ns"]
    assert sum(savings) + plan.get("spared_ns", 0) == pytest.approx(gain, rel=0.01)


def test_a_range_compares_with_the_runtime_alone():
    options = *GENERATED, "--dim", "sequence=64..64"
    (stretch,) = plan_json(EXAMPLE, *options)["ranges"]
    expected = [stretch[part]["time_ns"] for part in ("baseline", "after")]
    assert nanoseconds(output("plan", EXAMPLE, *options)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "g (float[8, 8] x) => (float[8, 8] y) { y = MatMul(x, x) }",
            "it can fuse none of the nodes",
        ),
        (
            """g (float[8, 64] x, float[64, 32] w, float[32] b) => (float[8, 32] y) {
                p = MatMul(x, w)
                y = Add(p, b)
            }""",
            "the runtime alone does as well as 1 fusion",
        ),
        (
            """g (float[256, 8192] x, float[8192, 256] w) => (float[256, 256] y) {
                p = MatMul(x, w)
                e = Exp(p)
                y = Neg(e)
            }""",
            "matmuls and convolutions take 99.7% of the time",
        ),
        (
            """g (float[4096, 256] x) => (float[256] y) {
                m = ReduceL2<axes = [0], keepdims = 0>(x)
                s = Sin(m)
                e = Exp(s)
                y = Neg(e)
            }""",
            "1 fusion would save under 1% of the time",
        ),
    ],
    ids=["alone", "runtime", "products", "small"],
)
def test_the_first_line_says_why_there_is_nothing_to_gain(text, reason, model_file):
    assert first_line(model_file(text), *GENERATED) == f"nothing to gain for target ort: {reason}"


def test_a_steered_plan_does_not_say_that_the_model_has_nothing_to_gain():
    assert "× faster than the runtime alone" in first_line(EXAMPLE, *GENERATED)
    assert first_line(EXAMPLE, "--target", "h100", "--strategy=none") == "0 fusions for target h100"


@pytest.mark.parametrize("target", ["cpu", "onnx"])
def test_a_nominal_target_claims_no_speed_up(target, tmp_path):
    options = "--target", target
    plan, text = plan_json(EXAMPLE, *options), output("plan", EXAMPLE, *options)
    kernels = f"{plan['before']['kernels']} → {plan['after']['kernels']} kernels"
    summary = run("fuse", EXAMPLE, *options, "-o", tmp_path / "fused.onnx").stderr
    page = output("plan", EXAMPLE, *options, "--format", "html")
    assert re.search(rf"{kernels}, .*B → .*B moved$", first_line(EXAMPLE, *options))
    assert summary.startswith(first_line(EXAMPLE, *options))
    for report in (text, summary, page):
        assert not re.search(r"× faster|Time \(estimate\)", report)
    assert nanoseconds(output("plan", EXAMPLE, *options, "--dim", "sequence=64..64")) == []


def test_a_target_that_is_not_nominal_claims_one():
    target = json.loads(output("targets", "cpu"))
    del target["nominal"]
    assert first_line(EXAMPLE, "--target", json.dumps(target)).endswith("× faster")
