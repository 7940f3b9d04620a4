"""An attribute either has its effect wherever a node is fused, or makes the node opaque."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import fuseplan
from fusing import assert_match, fuse
from kernel_support import build, eager_target, kernel_nodes, load_kernels
from node_tests import node_tests
from support import REPOSITORY, parse_model, run_onnx, save_model

DOMAINS = {
    "DEFAULT": "",
    "ML": "ai.onnx.ml",
    "PREVIEW": "ai.onnx.preview",
    "TRAINING": "ai.onnx.preview.training",
    "MICROSOFT": "com.microsoft",
    "BLOCKED": "com.microsoft.nchwc",
}


def rows():
    """Each row of the reader's table: its operator, its kind, and the rules of its attributes."""
    table = (REPOSITORY / "formats/onnx/operators.def").read_text()
    for name, words in re.findall(r"^#define (\w+) (.*)$", table, re.MULTILINE):
        table = table.replace(f"READS({name}", f"READS({words}")
    for domain, name, kind, rest in re.findall(
        r"^ROW\((\w+), (\w+), +\d+, (\w+)((?:.|\n )*)", table, re.MULTILINE
    ):
        rules = "".join(re.findall(r'"(.*?)"', rest.partition("READS(")[2])).split()
        yield (DOMAINS[domain], name), kind, rules


def test_the_table_names_only_attributes_that_operators_have():
    attributes = {}
    for schema in [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]:
        attributes.setdefault((schema.domain, schema.name), set()).update(schema.attributes)
    listed = [
        (operator, re.split("[=:]", rule.lstrip("-"))[0])
        for operator, _, rules in rows()
        for rule in rules
    ]

    assert len(listed) > 500
    assert [(op, name) for op, name in listed if name not in attributes[op]] == []


def test_only_kinds_that_are_never_fused_leave_attributes_out():
    kinds = (REPOSITORY / "ir/ops.def").read_text()
    unfused = re.findall(r"^FP_OP\((\w+),.*(?:UNMODELLED|EFFECT)", kinds, re.MULTILINE)
    leaving = {
        kind for _, kind, rules in rows() for rule in rules if rule[0] == "-" and ":" not in rule
    }

    assert leaving
    assert leaving <= set(unfused)


def is_opaque(model):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fuseplan.cost(model)
    return any("is treated as an unknown operator" in str(each.message) for each in caught)


def single_nodes():
    """A node test for each operator with each set of attributes, and each of their words."""
    known = {operator for operator, _, _ in rows()}
    found = {}
    for case in node_tests().values():
        node = case.model.graph.node[0]
        is_recent = all(entry.domain or entry.version >= 7 for entry in case.model.opset_import)
        if len(case.model.graph.node) == 1 and (node.domain, node.op_type) in known and is_recent:
            words = [each.s for each in node.attribute if each.s]
            found[node.op_type, *sorted(each.name for each in node.attribute), *words] = case.model
    return found


def test_an_attribute_that_is_not_modelled_makes_any_operator_opaque():
    models = {key: model for key, model in single_nodes().items() if not is_opaque(model)}
    assert len({key[0] for key in models}) > 180
    for key, model in models.items():
        # The second is a field of some kinds' params, and no operator's attribute.
        for name in ("from_a_later_opset", "folded"):
            changed = onnx.ModelProto()
            changed.CopyFrom(model)
            changed.graph.node[0].attribute.append(helper.make_attribute(name, 1))
            assert is_opaque(changed), key


def test_the_attributes_of_onnx_are_modelled_but_for_one():
    opaque = [key for key, model in single_nodes().items() if is_opaque(model)]
    assert [key for key in opaque if "right_window_size" not in key] == []


@pytest.mark.parametrize(
    "node",
    [
        'DepthToSpace<blocksize = 1, mode = "RDC">(x)',
        'Resize<coordinate_transformation_mode = "newer">(x, "", x)',
        'Pad<mode = "Constant">(x, x)',
        'NegativeLogLikelihoodLoss<reduction = "MEAN">(x, x)',
        'MaxPool<kernel_shape = [1, 1], auto_pad = "same_upper">(x)',
        "Attention<qk_matmul_output_mode = 4>(x, x, x)",
        "ReduceSum<keepdims = 2>(x)",
        f"Shape<end = {-(2**63)}>(x)",
    ],
)
def test_so_does_a_value_that_is_not_modelled(node):
    assert is_opaque(parse_model(f"g (float[1, 1, 2, 2] x) => (y) {{ y = {node} }}", 24))


# Each attribute that a written operator or a generated kernel has to honour, off its default. `a`
# is [4, 32, 32], and `y` is the result.
CONVOLVED = (
    "c = {}(image, filters)  d = BatchNormalization{}(c, four, four, four, four)  y = Relu(d)"
)
HONOURED = [
    *(f"y = {op}<alpha = 0.3>(a)" for op in ("ThresholdedRelu", "Elu", "Celu", "LeakyRelu")),
    "y = Selu<alpha = 0.3, gamma = 2.0>(a)",
    "y = HardSigmoid<alpha = 0.3, beta = 0.1>(a)",
    "g = HardSigmoid<alpha = 0.16666667, beta = 0.4>(a)  y = Mul(a, g)",
    "y = Shrink<bias = 0.2, lambd = 0.7>(a)",
    'y = Gelu<approximate = "tanh">(a)',
    "y = com.microsoft.QuickGelu<alpha = 0.3>(a)",
    "y = Mod<fmod = 1>(a, row)",
    *(
        f"f = Floor(a)  r = Reciprocal(f)  i = IsInf<detect_{side} = 0>(r)  y = Cast<to = 1>(i)"
        for side in ("negative", "positive")
    ),
    *(
        f"y = Reduce{op}<{attribute}>({operands})"
        for op in ("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare")
        for attribute, operands in [("keepdims = 0", "a, last"), ("noop_with_empty_axes = 1", "a")]
    ),
    "m = ReduceMax<keepdims = 0>(a, last)  n = Transpose<perm = [1, 0]>(m)  y = Neg(n)",
    "y = Softmax<axis = 1>(a)",
    "y = LogSoftmax<axis = 0>(a)",
    "y = LayerNormalization<axis = 1, epsilon = 0.5>(a, square)",
    "y = RMSNormalization<axis = 1, epsilon = 0.5>(a, square)",
    "y = com.microsoft.SkipLayerNormalization<epsilon = 0.5>(a, a, row)",
    "y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.5>(a, a, row)",
    "y = BatchNormalization<epsilon = 0.5, momentum = 0.1>(a, row, row, row, row)",
    # The runtime updates the last two in place.
    """b = Exp(row)  c = Sqrt(row)
    y, m, v = BatchNormalization<training_mode = 1>(a, row, row, b, c)""",
    *(
        f"s = LogSoftmax<axis = 1>(a)  y = NegativeLogLikelihoodLoss<{attribute}>(s, labels)"
        for attribute in ("ignore_index = 1", 'reduction = "sum"', 'reduction = "none"')
    ),
    'y = SoftmaxCrossEntropyLoss<ignore_index = 2, reduction = "sum">(a, labels)',
    "y = Flatten<axis = 2>(a)",
    "y = Concat<axis = 1>(a, x)",
    "p, y = Split<axis = 2, num_outputs = 2>(a)",
    *(f'y = Pad<mode = "{mode}">(a, pads)' for mode in ("reflect", "edge", "wrap")),
    "y = Trilu<upper = 0>(a)",
    "y = Gather<axis = 1>(a, last)",
    "u = Unsqueeze(labels, last)  y = GatherElements<axis = 2>(a, u)",
    *(
        f"f = Flatten<axis = 2>(a)  t = Transpose(square)  p = Gemm<{attribute}>({operands})"
        "  s = Add(p, row)  y = Relu(s)"
        for attribute, operands in [
            ("alpha = 0.5", "f, t"),
            ("transB = 1", "f, t"),
            ("beta = 0.5", "f, t, row"),
            ("beta = 0.0", "f, t, row"),
            ("transA = 1", "f, f"),
        ]
    ),
    *(
        f"t = Transpose<perm = [0, 2, 1]>(a)  p = com.microsoft.FusedMatMul<{attribute}>(t, x)"
        "  y = Add(p, row)"
        for attribute in ("alpha = 0.5", "transA = 1", "transB = 1")
    ),
    """p = com.microsoft.FusedMatMul<transBatchA = 1, transBatchB = 1, transA = 1>(a, x)
    y = Add(p, row)""",
    """f = Flatten<axis = 2>(a)  s = Add(p, row)
    p = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3>(f, square, row)
    y = Tanh(s)""",
    *(
        CONVOLVED.format(convolution, "<epsilon = 0.5>")
        for convolution in (
            'Conv<auto_pad = "SAME_LOWER", strides = [2, 2]>',
            "Conv<dilations = [2, 1], pads = [0, 1, 2, 0], kernel_shape = [2, 2]>",
            "ConvTranspose<strides = [2, 2], output_padding = [1, 0]>",
            "ConvTranspose<strides = [2, 2], output_shape = [63, 63]>",
            'com.microsoft.FusedConv<activation = "LeakyRelu", activation_params = [0.3]>',
        )
    ),
]


def model_of(cases):
    """Each case under names of its own, between two nodes that it can fuse with."""
    rng = np.random.default_rng(0)
    shapes = {"row": [32], "four": [4], "square": [32, 32], "filters": [4, 4, 2, 2]}
    weights = {name: np.float32(rng.uniform(0.5, 1, shape)) for name, shape in shapes.items()}
    weights |= {"last": np.array([-1]), "first": np.array([0]), "pads": np.array([0, 1, 2] * 2)}
    weights["labels"] = rng.integers(3, size=(4, 32))
    bodies = [
        re.sub(
            r"\b([a-wyz]|image)\b(?![<(\"])",
            rf"\1_{number}",
            f"a = Mul(x, scale_{number})  image = Unsqueeze(a, first)  {case}  z = Abs(y)",
        )
        for number, case in enumerate(cases)
    ]
    weights |= {f"scale_{number}": np.float32(2) for number in range(len(cases))}
    outputs = ", ".join(f"z_{number}" for number in range(len(cases)))
    model = parse_model(f"""<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
        g (float[4, 32, 32] x) => ({outputs}) {{ {" ".join(bodies)} }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


@pytest.mark.usefixtures("quiet_runtime")
def test_attributes_have_their_effect_in_operators_and_kernels(tmp_path):
    original = save_model(tmp_path, model_of(HONOURED))
    feed = {"x": np.random.default_rng(1).standard_normal((4, 32, 32), np.float32)}
    fused, library = build(original, tmp_path, "--target", eager_target(tmp_path))
    found = [load_kernels(fused, library, tmp_path).run(None, feed)]
    found += [
        run_onnx(fuse(original, tmp_path / f"{target}.onnx", "--target", target), feed)
        for target in ("cpu", "onnx", "ort")
    ]

    assert len(kernel_nodes(fused)) >= len(HONOURED)
    for case, expected, *results in zip(HONOURED, run_onnx(original, feed), *found, strict=True):
        try:
            assert_match(results, [expected] * len(results))
        except AssertionError as error:
            error.add_note(case)
            raise
