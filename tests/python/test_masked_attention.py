"""Attention in blocks skips what a mask hides, but only where nothing of it would show."""

import itertools

import numpy as np
import pytest

from fusing import assert_match
from kernel_host import build_host, hosting
from kernel_support import SANITIZERS, build, compiler_script, kernel_nodes
from support import load_onnx, parse_model, save_model

CHECKED = ["clang", "-O0", *SANITIZERS]
LOWEST = np.finfo(np.float32).min
OPERANDS = "float[1, 2, rows, 16] q, float[1, 2, keys, 16] k, float[1, 2, keys, 16] v"
MODEL = f"""<ir_version: 10, opset_import: ["" : 17]>
    g ({OPERANDS}, float[rows, keys] mask) => (float[1, 2, rows, 16] y) {{
        turned = Transpose<perm=[0,1,3,2]>(k)  products = MatMul(q, turned)
        root = Constant<value_float=4.0>()  scaled = Div(products, root)
        scores = Add(scaled, mask)  weights = Softmax(scores)  y = MatMul(weights, v) }}"""


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("masked"), parse_model(MODEL)
    options = "--dim", "rows=128", "--dim", "keys=128", "--keep-source"
    script = compiler_script(folder, CHECKED)
    fused, library = build(save_model(folder, model), folder, *options, CC=script)
    assert "multiply_masked(&" in library.with_suffix(".c").read_text()
    original, (node,) = load_onnx(model), kernel_nodes(fused)

    with hosting([build_host(folder, CHECKED)], library) as host:

        def run(feed):
            given = feed | {"root": np.array(4, np.float32)}
            inputs = [given[name] for name in node.input]
            (found,) = host.run(node.op_type, inputs, [np.float32])
            assert_match(found, original.run(None, feed)[0])

        yield run


def causal(rows, keys, hidden):
    rng = np.random.default_rng(0)
    lengths = {"q": rows, "k": keys, "v": keys}
    feed = {name: rng.standard_normal((1, 2, n, 16), np.float32) for name, n in lengths.items()}
    return feed | {"mask": np.triu(np.full((rows, keys), hidden, np.float32), 1 + keys - rows)}


@pytest.mark.parametrize(("rows", "keys"), [(100, 100), (33, 97), (64, 64), (70, 9)])
def test_a_causal_mask(compare, rows, keys):
    # With more rows than keys, the first ones hide everything.
    for hidden in (-np.inf, LOWEST, -3):
        compare(causal(rows, keys, hidden))


@pytest.mark.parametrize("hidden", [-np.inf, LOWEST, -1e4])
def test_what_a_mask_cannot_hide_shows(compare, hidden):
    for name, number in itertools.product("qkv", (np.nan, np.inf, 1e6, 1e37)):
        feed = causal(90, 90, hidden)
        if hidden == LOWEST:  # Then a large score is all that tells this row's keys apart.
            feed["mask"][5] = hidden
        feed[name][0, 0, 5 if name == "q" else 80, 3] = number
        compare(feed)


def test_one_element_of_a_mask_shows_a_late_key(compare):
    for number in (0, np.nan, np.inf):
        feed = causal(90, 90, -np.inf)
        feed["mask"][23, 89] = number
        compare(feed)
