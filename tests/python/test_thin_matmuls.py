"""Matmuls of a few rows, which stream their right operands: a KV cache, or weights of any kind."""

import functools
import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import fuseplan
from bench.zoo.decoders import Decoder
from fusing import assert_match
from kernel_host import build_host, hosting
from kernel_support import (
    SANITIZERS,
    assert_close,
    build,
    compiler_script,
    keen_target,
    kernel_nodes,
    load_kernels,
    part_of,
    without_original_nodes,
)
from support import load_onnx, parse_model, save_model

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
HAS_AVX2, HAS_VNNI = {"avx2", "fma"} <= FLAGS, "avx512_vnni" in FLAGS
CHECKED = ["clang", "-O0", *SANITIZERS]
# New tokens and cached ones: each height of a tile, blocks, no cache and no token.
STEPS = [(1, 0), (1, 1), (1, 70), (2, 5), (3, 37), (5, 130), (9, 4), (24, 1), (50, 2), (0, 6)]

ATTENTION = """
    keys{i} = Concat<axis=2>(past_keys{i}, new_keys{i})
    values{i} = Concat<axis=2>(past_values{i}, new_values{i})
    turned{i} = Transpose<perm=[0,1,3,2]>(keys{i})
    factor{i} = Constant<value_float=0.3>()
    scaled{i} = Mul(turned{i}, factor{i})
    scores{i} = MatMul(queries{i}, scaled{i})
    weights{i} = Softmax(scores{i})
    context{i} = MatMul(weights{i}, values{i})"""


class Layers:
    """A model of layers that share only their sizes."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.inputs, self.weights, self.lines, self.outputs = {}, {}, [], []
        self.streams, self.exact = 0, set()

    def floats(self, *shape):
        return self.rng.standard_normal(shape, np.float32) / 2

    def bytes(self, *shape, dtype=np.uint8):
        return np.asarray(self.rng.integers(256, size=shape), np.uint8).view(dtype)

    def add(self, text, outputs, streams=1, depth=None, **weights):
        i = len(self.lines)
        self.inputs |= {f"x{i}": ("batch", "rows", depth)} if depth else {}
        self.weights |= {f"{name}{i}": value for name, value in weights.items()}
        self.lines.append(text.replace("{i}", str(i)))
        self.outputs += [f"{name}{i}" for name in outputs.split()]
        self.streams += streams
        return i

    def attention(self, heads, cached_heads, width, past="past"):
        i = self.add(ATTENTION, "context keys values", streams=2)
        self.inputs[f"queries{i}"] = "batch", heads, "rows", width
        for part in ("keys", "values"):
            self.inputs[f"past_{part}{i}"] = "batch", cached_heads, past, width
            self.inputs[f"new_{part}{i}"] = "batch", cached_heads, "rows", width

    def gated(self, depth, width):
        text = """a{i} = MatMul(x{i}, gate{i})  b{i} = MatMul(x{i}, up{i})
            c{i} = Tanh(a{i})  d{i} = Mul(c{i}, b{i})  y{i} = LayerNormalization(d{i}, gain{i})"""
        weights = {"gate": self.floats(depth, width), "up": self.floats(depth, width)}
        self.add(text, "y", 2, depth, **weights, gain=self.floats(width))

    def deep(self, depth, width):
        self.add("y{i} = MatMul(x{i}, w{i})", "y", 1, depth, w=self.floats(depth, width))

    def transposed(self, depth, width):
        i = self.add("p{i} = Gemm<transB=1>(flat{i}, w{i}, b{i})  y{i} = Softmax(p{i})", "y")
        self.inputs |= {f"flat{i}": ("rows", depth), f"w{i}": (width, depth), f"b{i}": (width,)}

    def nibbles(self, depth, width, block, level, has_zeros):
        blocks = -(-depth // block)
        weights = {"w": self.bytes(width, blocks, block // 2), "s": self.floats(width, blocks)}
        if has_zeros:
            weights |= {"z": self.bytes(width, (blocks + 1) // 2), "b": self.floats(width)}
        sizes = f"K={depth}, N={width}, bits=4, block_size={block}, accuracy_level={level}"
        operands = "x{i}, w{i}, s{i}" + ', z{i}, "", b{i}' * has_zeros
        text = f"y{{i}} = com.microsoft.MatMulNBits<{sizes}>({operands})"
        self.add(text, "y", 1, depth, **weights)

    def integers(self, depth, width, dtype, by_column):
        text = """q{i}, s{i}, z{i} = DynamicQuantizeLinear(x{i})  both{i} = Mul(s{i}, scale{i})
            p{i} = MatMulInteger(q{i}, w{i}, z{i}, zeros{i})
            f{i} = Cast<to=1>(p{i})  y{i} = Mul(f{i}, both{i})"""
        each = (width,) * by_column
        zeros, scale = self.bytes(*each, dtype=dtype), np.asarray(self.floats(*each))
        weights = self.bytes(depth, width, dtype=dtype)
        self.exact.add(f"y{self.add(text, 'y', 1, depth, w=weights, zeros=zeros, scale=scale)}")

    def model(self):
        inputs = ", ".join(f"float[{','.join(map(str, s))}] {n}" for n, s in self.inputs.items())
        header = '<ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1]>'
        body = "\n".join(self.lines)
        model = parse_model(f"{header} g ({inputs}) => ({', '.join(self.outputs)}) {{ {body} }}")
        for info in model.graph.output:
            info.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        model.graph.initializer.extend(
            map(numpy_helper.from_array, self.weights.values(), self.weights)
        )
        return model

    def feed(self, **sizes):
        return {n: self.floats(*(sizes.get(d, d) for d in s)) for n, s in self.inputs.items()}


def layers_for(isa):
    layers = Layers()
    layers.attention(3, 1, width=64)
    layers.attention(2, 2, width=21)
    layers.gated(37, 150)
    layers.deep(701, 270)
    layers.transposed(45, 131)
    for level in (0, 4) if HAS_AVX2 and isa != "baseline" else (0,):
        layers.nibbles(160, 70, 32, level, has_zeros=False)
        layers.nibbles(215, 5, 32, level, has_zeros=True)
        layers.nibbles(300, 17, 128, level, has_zeros=True)
    if HAS_VNNI and not isa:
        layers.integers(67, 150, np.int8, by_column=False)
        layers.integers(300, 6, np.uint8, by_column=True)
        layers.integers(701, 270, np.int8, by_column=True)
    return layers


def keen():
    return "--target", json.dumps(keen_target())


def build_layers(layers, folder, **variables):
    model = layers.model()
    options = "--dim", "rows=1", "--dim", "past=100", "--keep-source", *keen()
    fused, library = build(save_model(folder, model), folder, *options, **variables)
    source = library.with_suffix(".c").read_text()
    assert source.count("TRY(stream(") == layers.streams
    assert source.count(".past = buffers") + source.count(".past = with_shared") == 4
    return model, fused, library


def check(layers, names, found, expected):
    for name, ours, theirs in zip(names, found, expected, strict=True):
        assert_close(ours, theirs, None)
        if name in layers.exact or name.startswith(("keys", "values")):
            np.testing.assert_array_equal(ours, theirs, name)


@pytest.mark.parametrize("isa", ["", *["avx2"] * HAS_AVX2, "baseline"])
def test_each_layout_under_sanitizers(isa, tmp_path):
    layers = layers_for(isa)
    script = compiler_script(tmp_path, CHECKED)
    _, fused, library = build_layers(layers, tmp_path, CC=script, FUSEPLAN_ISA=isa)
    part = part_of(onnx.load(fused), layers.outputs)
    session, names = load_onnx(part), [info.name for info in part.graph.output]
    with hosting([build_host(tmp_path, CHECKED)], library) as host:
        for turn, (rows, past) in enumerate(STEPS):
            feed = layers.feed(batch=1 + (rows == 2), rows=rows, past=past)
            values = dict(zip(names, session.run(None, feed), strict=True))
            for node in kernel_nodes(part):
                expected = [values[name] for name in node.output]
                inputs, types = [values[name] for name in node.input], [x.dtype for x in expected]
                found = host.run(node.op_type, inputs, types, threads=1 + turn % 2)
                check(layers, node.output, found, expected)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    layers, folder = layers_for(""), tmp_path_factory.mktemp("thin")
    model, fused, library = build_layers(layers, folder)
    load = functools.partial(load_kernels, library=library, folder=folder)
    return layers, load_onnx(model), fused, load


def test_results_match_on_any_number_of_threads(built):
    layers, original, fused, load = built
    alone, shared = (load(without_original_nodes(fused), threads=count) for count in (1, 3))
    for batch, (rows, past) in itertools.product((1, 3), [*STEPS, (1, 2100)]):
        feed = layers.feed(batch=batch, rows=rows, past=past)
        found = alone.run(None, feed)
        check(layers, layers.outputs, found, original.run(None, feed))
        for once, again in zip(found, shared.run(None, feed), strict=True):
            np.testing.assert_array_equal(once, again)


@pytest.mark.parametrize("number", [np.nan, np.inf, 0])
def test_an_odd_number_spreads_as_in_the_original(built, number):
    layers, original, fused, load = built
    feed = layers.feed(batch=1, rows=2, past=20)
    for name, value in feed.items():
        if name.startswith(("x", "past_values")):
            value[..., 1, slice(None) if number == 0 else 2] = number
    for found, expected in zip(load(fused).run(None, feed), original.run(None, feed), strict=True):
        assert_match(found, expected)


def test_layers_at_the_edge_of_what_streams(tmp_path):
    layers = Layers()
    for past in (0, 1):
        layers.attention(2, 1, width=32, past=past)
    layers.gated(1, 40)
    layers.transposed(33, 1)
    for block, has_zeros in ((64, True), (256, False)):
        layers.nibbles(600, 9, block, 4, has_zeros)
    model = layers.model()
    # The runtime rounds no activations for weights that a run may replace.
    weights = next(each for each in model.graph.initializer if each.name == "w5")
    info = onnx.helper.make_tensor_value_info(weights.name, weights.data_type, weights.dims)
    model.graph.input.append(info)
    fused, library = build(save_model(tmp_path, model), tmp_path, "--dim", "rows=1", *keen())
    sessions = load_kernels(without_original_nodes(fused), library, tmp_path), load_onnx(model)
    for rows in (1, 3):
        feed = layers.feed(batch=2, rows=rows)
        check(layers, layers.outputs, *(session.run(None, feed) for session in sessions))


@pytest.mark.parametrize("result", ["Softmax(flat)", "Mul(flat, count)"])
def test_sizes_that_a_kernel_knows_are_not_worked_out(result, tmp_path):
    model = parse_model(f"""<ir_version: 9, opset_import: ["" : 17]>
        g (float[past, 2, 16] old, float[rows, 2, 16] new) => (float[?, ?] y) {{
            both = Concat<axis=0>(old, new)  soft = Tanh(both)  first = Shape<end=1>(soft)
            rest = Constant<value_ints=[32]>()  sizes = Concat<axis=0>(first, rest)
            flat = Reshape(soft, sizes)  count = Cast<to=1>(first)  y = {result} }}""")
    fused, library = build(save_model(tmp_path, model), tmp_path, *keen())
    outside = {node.op_type for node in onnx.load(fused).graph.node}
    assert "Tanh" not in outside
    assert "count" in result or not outside & {"Shape", "Concat"}
    with_kernels, original = load_kernels(fused, library, tmp_path), load_onnx(model)
    for past, rows in ((0, 1), (5, 2)):
        feed = {"old": Layers().floats(past, 2, 16), "new": Layers().floats(rows, 2, 16)}
        for session in (with_kernels, load_onnx(fused)):
            assert_match(session.run(None, feed)[0], original.run(None, feed)[0])


@pytest.mark.zoo
@pytest.mark.parametrize(
    ("decoder", "attentions"),
    [(Decoder("whisper", "f32", "small"), 4), (Decoder("genai", "int4-int8", "small"), 0)],
    ids=["whisper", "genai"],
)
def test_a_published_kind_of_decoder_keeps_its_results(decoder, attentions, tmp_path):
    fused, library = build(decoder.path(), tmp_path)
    left = [node.op_type for node in onnx.load(fused).graph.node]
    assert sum(name.startswith("attention") for name in left) == attentions
    assert any(name.startswith("thin_matmul") for name in left) or not HAS_AVX2
    sessions = load_kernels(fused, library, tmp_path), load_onnx(decoder.path())
    for sizes in ({"past": 0, "sequence": 30}, {"past": 40}, {"past": 3, "batch": 2}):
        feed = decoder.inputs(**sizes)
        for found, expected in zip(*(each.run(None, feed) for each in sessions), strict=True):
            assert_match(found, expected)


@pytest.mark.zoo
def test_the_graph_of_genai_is_the_exported_llama():
    decoders = [Decoder(name, "f32", "small") for name in ("genai", "llama")]
    results = [load_onnx(each.path()).run(None, each.inputs(sequence=3)) for each in decoders]
    for found, expected in zip(*results, strict=True):
        assert_match(found, expected)


def kinds(model, **options):
    plan = fuseplan.plan(model, json.dumps(keen_target()), kernels=True, **options).to_dict()
    return [fusion["kind"] for fusion in plan["fusions"]]


def test_many_rows_stay_with_the_runtime():
    model = layers_for("").model()
    assert "thin_matmul" in kinds(model, dims={"batch": 1, "rows": 23})
    assert "thin_matmul" not in kinds(model, dims={"batch": 1, "rows": 24})
    assert "thin_matmul" not in kinds(model, dims={"rows": 1}, bans=["thin_matmul"])


@pytest.mark.zoo
@pytest.mark.parametrize(
    "decoder",
    [Decoder("llama", "int4-int8", "small"), Decoder("neox", "int8", "small", merged=True)],
    ids=lambda decoder: decoder.name,
)
def test_a_quantised_decoder_keeps_its_results(decoder, tmp_path):
    fused, library = build(decoder.path(), tmp_path, *keen())
    thin = [node for node in kernel_nodes(fused) if node.op_type.startswith("thin_matmul")]
    # Four in each layer, and the head.
    is_generated = HAS_VNNI if decoder.precision == "int8" else HAS_AVX2
    assert len(thin) == is_generated * (2 * 4 + 1) * (1 + decoder.merged)
    for sequence, past in ((1, 0), (1, 40), (30, 5)):
        dims = {"sequence": sequence, "past": past}
        verdict = fuseplan.verify(decoder.path(), fused, dims=dims, runs=0, kernels=library)
        assert verdict, f"{dims}:\n{verdict}"
