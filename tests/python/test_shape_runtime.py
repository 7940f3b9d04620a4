"""Random nodes on symbolic sizes have the shapes that ONNX Runtime gives them."""

import random

import numpy as np
import onnx
import pytest

from shapes import evaluate, inferred_shapes, real_shapes
from support import cost_json, dim_options, parse_model

NODE_COUNT = 150
FAR = 2**63 - 1


def ints(*values):
    """A Constant node's right-hand side."""
    return f"Constant <value = int64[{len(values)}] {{{', '.join(map(str, values))}}}> ()"


def random_slice(rng):
    lines = [f"negative@ = Neg(m_size)\n axis@ = {ints(2)}"]
    step = rng.choice([1, 1, 2, 3, -1, -2])
    # The runtime reads the largest end as "all of it" even when it steps backwards.
    extremes = {"start": [FAR, -FAR], "end": [-FAR, FAR if step > 0 else 20]}
    for bound, far in extremes.items():
        choices = [ints(rng.randint(-9, 9)), ints(rng.choice(far)), "Identity(m_size)"]
        choices += ["Identity(negative@)", "Sub(n_size, m_size)"]
        lines.append(f"{bound}@ = {rng.choice(choices)}")
    return "\n".join([*lines, f"step@ = {ints(step)}", "y@ = Slice(x, start@, end@, axis@, step@)"])


def window_attributes(rng, kernel):
    padding = f"pads = [{rng.randrange(kernel)}, {rng.randrange(kernel)}]"
    explicit = f"{padding}, dilations = [{rng.randint(1, 2)}]"
    mode = rng.choice([explicit, explicit, 'auto_pad = "VALID"', 'auto_pad = "SAME_UPPER"'])
    return f"kernel_shape = [{kernel}], strides = [{rng.randint(1, kernel)}], {mode}"


def random_pool(rng):
    attributes = window_attributes(rng, rng.randint(1, 4))
    operator = rng.choice(["MaxPool", "AveragePool"])
    return f"y@ = {operator} <{attributes}, ceil_mode = {rng.randint(0, 1)}> (x)"


def random_convolution(rng):
    kernel = rng.randint(1, 4)
    operator = rng.choice(["Conv", "ConvTranspose"])
    return f"""size@ = {ints(1, 1, kernel)}
               weights@ = ConstantOfShape(size@)
               y@ = {operator} <{window_attributes(rng, kernel)}> (x, weights@)"""


def random_resize(rng):
    scale = rng.choice([0.25, 0.5, 0.75, 1 / 3, 2 / 3, 0.2, 1.5, 2, 2.5, 3])
    return f"""scales@ = Constant <value = float[3] {{1, 1, {scale}}}> ()
               y@ = Resize(x, "", scales@)"""


def random_split(rng):
    return f"first@, y@ = Split <axis = 2, num_outputs = 2> ({rng.choice(['x', 'other'])})"


def random_arithmetic(rng):
    """A few integer operations on the sizes, shown as the shape of an empty tensor."""
    lines = [f"k@ = {ints(rng.choice([-7, -2, 2, 3, 4, 9]))}", f"zero@ = {ints(0)}"]
    names = ["n_size", "m_size", "k@"]
    for step in range(4):
        a, b, name = rng.choice(names), rng.choice(names), f"v{step}_@"
        test = rng.choice(["Less", "Equal", "GreaterOrEqual"])
        forms = [f"{name} = {op}({a}, {b})" for op in ("Add", "Sub", "Mul", "Min", "Max")]
        forms += [f"{name} = {op}({a}, k@)" for op in ("Div", "Mod", "Mod <fmod = 1>")]
        forms += [f"c{name} = {test}({a}, {b})\n {name} = Where(c{name}, {a}, k@)"]
        lines.append(rng.choice(forms))
        names.append(name)
    shown = f"""negative@ = Neg({names[-1]})
                both@ = Concat <axis = 0> (zero@, {names[-1]}, negative@)
                size@ = Max(both@, zero@)
                y@ = ConstantOfShape(size@)"""
    return "\n".join([*lines, shown])


def random_scaling(rng):
    """A size that goes through floats, as PyTorch's interpolate computes it."""
    operator, factor = rng.choice([("Mul", 1.5), ("Mul", 0.25), ("Mul", 1 / 3), ("Div", 3)])
    rounding = "Floor" if operator == "Mul" else rng.choice(["Floor", "Ceil", "Identity"])
    return f"""real@ = Cast <to = 1> (n_size)
               factor@ = Constant <value = float {{{factor}}}> ()
               scaled@ = {operator}(real@, factor@)
               rounded@ = {rounding}(scaled@)
               size@ = Cast <to = 7> (rounded@)
               y@ = ConstantOfShape(size@)"""


SMALL = [(0, 0), (0, 3), (1, 0), (1, 1), (2, 5), (7, 2), (12, 12)]
ROOMY = [(size, 20 - size) for size in range(7, 16)]


@pytest.mark.parametrize(
    ("make_node", "sizes"),
    [
        (random_slice, SMALL),
        (random_arithmetic, SMALL),
        (random_scaling, SMALL + ROOMY),
        (random_pool, ROOMY),
        (random_convolution, ROOMY),
        (random_resize, ROOMY),
        (random_split, ROOMY),
    ],
)
def test_random_nodes(make_node, sizes, model_file):
    rng = random.Random(1)
    nodes = "\n".join(make_node(rng).replace("@", str(number)) for number in range(NODE_COUNT))
    text = f"""random (float[1, 1, n] x, float[1, 1, m] other) => (float[?, ?, ?] copy) {{
                   copy = Identity(x)
                   n_size = Shape <start = 2> (x)
                   m_size = Shape <start = 2> (other)
                   {nodes}
               }}"""
    model = parse_model(text, opset=19)
    onnx.checker.check_model(model)
    path = model_file(model)
    inferred = inferred_shapes(path)

    for n, m in sizes:
        inputs = {"x": np.ones((1, 1, n), np.float32), "other": np.ones((1, 1, m), np.float32)}
        real = real_shapes(model, inputs)
        assert evaluate(inferred, {"n": n, "m": m}) == real
        assert inferred_shapes(path, *dim_options({"n": n, "m": m})) == real


GROUPED = "com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2>"
CONTRIB_NODES = [
    "y, k, v = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x)",
    'y, k, v = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x, "", "", "", kv, kv)',
    f"y, k, v = {GROUPED} (x, x, x, kv, kv, lengths, total)",
    f'y, k, v = {GROUPED} (packed, "", "", kv, kv, lengths, total)',
    "y = com.microsoft.Attention <num_heads = 2, qkv_hidden_sizes = [8, 8, 32]> (x, w, bias)",
    'y, present = com.microsoft.Attention <num_heads = 2> (x, w, bias, "", stacked)',
    'y, all = com.microsoft.Attention <num_heads = 2> (x, w, bias, "", stacked, "", total)',
    "y = com.microsoft.FusedMatMul <transB = 1> (packed, w)",
    "y = com.microsoft.FusedMatMul <transBatchA = 1, transA = 1, transBatchB = 1> (x, packed)",
]


@pytest.mark.parametrize("node", CONTRIB_NODES)
def test_contrib_operators(node, model_file):
    model = parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        contrib (float[1, s, 16] x, float[1, 2, past, 8] kv) => (float[?, ?, ?] y) {{
            weights_size = {ints(16, 48)}
            w = ConstantOfShape(weights_size)
            bias_size = {ints(48)}
            bias = ConstantOfShape(bias_size)
            packed = Concat <axis = 2> (x, x, x)
            first = {ints(0)}
            half = Unsqueeze(kv, first)
            stacked = Concat <axis = 0> (half, half)
            new_size = Shape <start = 1, end = 2> (x)
            past_size = Shape <start = 2, end = 3> (kv)
            total_size = Add(past_size, new_size)
            total = Cast <to = 6> (total_size)
            one = Constant <value = int32 {{1}}> ()
            lengths = Sub(total, one)
            {node}
        }}""")
    inputs = {"x": np.ones((1, 3, 16), np.float32), "kv": np.ones((1, 2, 5, 8), np.float32)}
    inferred = inferred_shapes(model_file(model))

    assert evaluate(inferred, {"s": 3, "past": 5}) == real_shapes(model, inputs)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_rounding_up_counts_one_window_that_overhangs(operator, model_file):
    model = parse_model(f"""pool (float[1, 1, 7] x) => (float[?, ?, ?] y) {{
        y = {operator} <kernel_shape = [1280], strides = [1280], ceil_mode = 1> (x)
    }}""")
    path = model_file(model)
    assert inferred_shapes(path) == real_shapes(model, {"x": np.ones((1, 1, 7), np.float32)})
    assert cost_json(path)["total"]["flops"] == 7
