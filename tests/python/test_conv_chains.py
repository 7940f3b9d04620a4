"""Chains of convolutions, which one kernel keeps with their channels last."""

import concurrent.futures
import json
import random
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import fuseplan
from bench import zoo
from kernel_host import build_host, hosting
from kernel_support import (
    SANITIZERS,
    assert_close,
    build,
    compiler_script,
    kernel_nodes,
    load_kernels,
    part_of,
    without_original_nodes,
)
from support import load_onnx, output, save_model

HAS_AVX2 = {"avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split())
CHECKED = ["clang", "-O0", *SANITIZERS]
CHANNELS = [1, 3, 8, 17, 24, 33, 50, 100]
FLOAT = onnx.TensorProto.FLOAT


class Network:
    """Chains that share only their sizes. Each window fits an image of one pixel."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.weights, self.nodes, self.outputs, self.channels = {}, {}, [], [], {}

    def floats(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def input(self, channels):
        name = f"x{len(self.inputs)}"
        self.inputs[name], self.channels[name] = ("batch", channels, "height", "width"), channels
        return name

    def weight(self, value):
        self.weights[name := f"w{len(self.weights)}"] = value
        return name

    def node(self, op, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        self.channels[name] = self.channels[inputs[0]]
        return name

    def conv(self, x, filters=None, taps=(1, 1), bias=True, **attributes):
        """Without `filters` it is depthwise."""
        group = attributes.pop("group", 1 if filters else self.channels[x])
        shape = filters or group, self.channels[x] // group, *taps
        weights = self.weight(self.floats(*shape) / np.float32(np.prod(shape[1:]) ** 0.5))
        if "pads" in attributes and self.random.random() < 0.3:
            top, left, bottom, right = attributes.pop("pads")
            x = self.node("Pad", x, self.weight(np.int64([0, 0, top, left, 0, 0, bottom, right])))
        biases = [self.weight(self.floats(shape[0]))] if bias else []
        y = self.node("Conv", x, weights, *biases, group=group, **attributes)
        self.channels[y] = shape[0]
        return y

    def any_window(self):
        pick = self.random.choice
        taps, strides = (
            [pick([1, 2, 3, 4]), pick([1, 2, 3, 5, 7, 9])],
            [pick([1, 2, 3]) for _ in "yx"],
        )
        if pick([True, False, False]):
            mode = pick(["SAME_UPPER", "SAME_LOWER"])
            return {"taps": taps, "strides": list(map(min, strides, taps)), "auto_pad": mode}
        dilations = [pick([1, 1, 2]), pick([1, 1, 3])]
        both = [(t - 1) * d + pick([0, 0, 3]) for t, d in zip(taps, dilations, strict=True)]
        before = [self.random.randint(0, pads) for pads in both]
        pads = [*before, both[0] - before[0], both[1] - before[1]]
        return {"taps": taps, "strides": strides, "dilations": dilations, "pads": pads}

    def activate(self, x):
        channels = self.channels[x]
        match self.random.choice(
            ["Relu", "HardSwish", "Tanh", "silu", "relu6", "norm", "prelu", ""]
        ):
            case "silu":
                return self.node("Mul", x, self.node("Sigmoid", x))
            case "relu6":
                return self.node("Clip", x, *(self.weight(np.float32(n)) for n in (0, 6)))
            case "norm":
                vectors = [self.weight(abs(self.floats(channels)) + 0.5) for _ in range(4)]
                return self.node("BatchNormalization", x, *vectors)
            case "prelu":
                return self.node("PRelu", x, self.weight(self.floats(channels, 1, 1)))
            case op:
                return self.node(op, x) if op else x

    def squeeze_excite(self, x):
        pool, axes = self.random.choice(
            [("GlobalAveragePool", {}), ("ReduceMean", {"axes": [2, 3]})]
        )
        gate = self.activate(self.conv(self.node(pool, x, **axes), self.random.choice(CHANNELS)))
        return self.node("Mul", x, self.node("HardSigmoid", self.conv(gate, self.channels[x])))

    def block(self, x, **window):
        """An inverted residual, of which an inner value may be an output too."""
        pick = self.random.choice
        values = [self.activate(self.conv(x, pick(CHANNELS), bias=pick([True, False])))]
        values.append(self.activate(self.conv(values[-1], **window)))
        if pick([True, False]):
            values.append(self.squeeze_excite(values[-1]))
        if pick([True, False, False]):
            self.outputs.append(pick(values))
        y = self.conv(values[-1], self.channels[x])
        return y if "strides" in window else self.node("Add", y, x)

    def add_random_chain(self):
        x = self.input(self.random.choice(CHANNELS))
        first = self.random.choice([None, *CHANNELS[2:6]])
        x = self.activate(self.conv(x, first, **self.any_window()))
        self.outputs.append(self.block(x, **self.any_window()))

    def add_usual_chain(self, taps):
        window = {"taps": (taps, taps), "pads": [taps // 2] * 4}
        x = self.input(self.random.choice(CHANNELS))
        self.outputs.append(self.block(self.block(x, **window), **window, strides=[2, 2]))

    def model(self):
        inputs = [helper.make_tensor_value_info(n, FLOAT, s) for n, s in self.inputs.items()]
        outputs = [helper.make_tensor_value_info(n, FLOAT, None) for n in self.outputs]
        weights = [numpy_helper.from_array(np.asarray(w), n) for n, w in self.weights.items()]
        graph = helper.make_graph(self.nodes, "chains", inputs, outputs, weights)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])

    def feed(self, *sizes):
        named = dict(zip(("batch", "height", "width"), sizes, strict=True))
        return {n: self.floats(*(named.get(d, d) for d in s)) for n, s in self.inputs.items()}


def network_for(seed):
    network = Network(seed)
    for taps in (3, 5, 7):
        network.add_usual_chain(taps)
    for _ in range(5):
        network.add_random_chain()
    return network


def eager_target(folder):
    """`ort`, with no kernels but chains, and those at next to no cost."""
    target = json.loads(output("targets", "ort"))
    target["kernels"] = {"generated_conv_chain": {"efficiency": 100, "overhead_ns": 1}}
    (folder / "chains.json").write_text(json.dumps(target))
    return folder / "chains.json"


def build_chains(network, folder, **variables):
    options = "--target", eager_target(folder), "--dim", "height=20", "--dim", "width=20"
    fused, library = build(save_model(folder, network.model()), folder, *options, **variables)
    assert "Conv" not in {node.op_type for node in onnx.load(fused).graph.node}
    return fused, library


@pytest.mark.parametrize(("seed", "isa"), enumerate(["", "baseline", *["avx2"] * HAS_AVX2]))
def test_random_chains_under_sanitizers(seed, isa, tmp_path):
    network = network_for(seed)
    script = compiler_script(tmp_path, CHECKED)
    fused, library = build_chains(network, tmp_path, CC=script, FUSEPLAN_ISA=isa)
    part = part_of(onnx.load(fused), network.outputs)
    session, names = load_onnx(part), [info.name for info in part.graph.output]
    with hosting([build_host(tmp_path, CHECKED)], library) as host:
        for turn, sizes in enumerate([(1, 1, 1), (2, 5, 9), (0, 3, 3), (1, 2, 31), (1, 13, 7)]):
            values = dict(zip(names, session.run(None, network.feed(*sizes)), strict=True))
            for node in kernel_nodes(part):
                inputs, types = [values[name] for name in node.input], ["f"] * len(node.output)
                found = host.run(node.op_type, inputs, types, threads=1 + turn % 2)
                for name, ours in zip(node.output, found, strict=True):
                    assert_close(ours, values[name], None)


def test_bands_of_a_large_image_under_sanitizers(tmp_path):
    network = Network(0)
    for stride, dilation, pad in ((1, 1, 1), (2, 2, 9), (5, 1, 0)):
        window = {"strides": [stride, 2], "dilations": [dilation, 1], "pads": [pad, 1, pad, 1]}
        wide = network.node("Relu", network.conv(network.input(1), 49))
        network.outputs.append(network.conv(wide, taps=(3, 3), **window))
    fused, library = build_chains(network, tmp_path, CC=compiler_script(tmp_path, CHECKED))
    feed = network.feed(2, 13, 260)
    values = dict(zip(network.outputs, load_onnx(network.model()).run(None, feed), strict=True))
    values |= feed | network.weights
    with hosting([build_host(tmp_path, CHECKED)], library) as host:
        for node in kernel_nodes(fused):
            (found,) = host.run(node.op_type, [values[name] for name in node.input], ["f"], 2)
            assert_close(found, values[node.output[0]], None)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    network, folder = network_for(3), tmp_path_factory.mktemp("chains")
    return network, load_onnx(network.model()), *build_chains(network, folder)


def test_results_match_on_any_number_of_threads(built):
    network, original, fused, library = built
    bare = without_original_nodes(fused)
    alone, shared = (load_kernels(bare, library, fused.parent, threads=n) for n in (1, 3))
    for sizes in ((3, 7, 7), (1, 1, 100), (0, 4, 4), (1, 61, 67)):
        feed = network.feed(*sizes)
        # The first of these also race to pack the weights.
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            runs = list(pool.map(shared.run, [None] * 2, [feed] * 2))
        for once, expected, *again in zip(
            alone.run(None, feed), original.run(None, feed), *runs, strict=True
        ):
            assert_close(once, expected, None)
            np.testing.assert_array_equal(again, [once, once])


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_an_odd_number_spreads_as_in_the_original(built, number):
    network, original, fused, library = built
    feed = network.feed(2, 12, 17)
    for value in feed.values():
        value[1, -1, 3, -1] = number
    session = load_kernels(without_original_nodes(fused), library, fused.parent)
    for found, expected in zip(session.run(None, feed), original.run(None, feed), strict=True):
        assert_close(found, expected, None)


@pytest.mark.parametrize("factor", [-2, np.inf])
def test_each_session_packs_its_own_weights(built, factor):
    network, original, fused, library = built
    name = next(n for n, w in network.weights.items() if np.shape(w)[2:] == (3, 3))
    other = network.weights[name].copy()
    other[0, 0, 0, 0] *= factor
    value, feed = onnxruntime.OrtValue.ortvalue_from_numpy(other), network.feed(1, 6, 6)
    first = load_kernels(onnx.load(fused), library, fused.parent)
    first.run(None, feed)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_initializer(name, value)
    options.register_custom_ops_library(str(library))
    models = fused, network.model().SerializeToString()
    ours, theirs = (onnxruntime.InferenceSession(model, options) for model in models)
    for session, reference in ((ours, theirs), (first, original)):
        for found, expected in zip(session.run(None, feed), reference.run(None, feed), strict=True):
            assert_close(found, expected, None)


def test_a_window_that_does_not_fit_is_the_original_error(tmp_path):
    network = Network(0)
    network.outputs.append(network.conv(network.conv(network.input(8), 8), taps=(3, 3)))
    fused, library = build_chains(network, tmp_path, CC=compiler_script(tmp_path, ["cc", "-O0"]))
    session = load_kernels(onnx.load(fused), library, tmp_path)
    assert session.run(None, network.feed(1, 3, 4))[0].shape == (1, 8, 1, 2)
    with pytest.raises(Exception, match="Invalid input shape"):
        session.run(None, network.feed(1, 2, 4))


def with_overridable_weights(network, x):
    y = network.conv(x, 8)
    network.inputs[network.nodes[-1].input[1]] = 8, 8, 1, 1
    return y


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        (lambda network, x: network.conv(x, 8, group=2), "all channels together"),
        (lambda network, x: network.conv(x, 16, group=8), "all channels together"),
        (lambda network, x: network.conv(x, strides=[2, 2], auto_pad="SAME_UPPER"), "with gaps"),
        (with_overridable_weights, "weights once"),
    ],
)
def test_what_no_chain_holds_is_refused_with_its_reason(middle, reason, tmp_path):
    network = Network(0)
    odd = middle(network, network.conv(network.conv(network.input(8)), 8))
    network.outputs.append(odd)
    options = save_model(tmp_path, network.model()), "--target", eager_target(tmp_path)
    options += "--kernels", tmp_path / "unwritten.so"
    assert "conv_chain" in output("plan", *options)
    assert reason in output("explain", *options, odd)


def kinds(model, **options):
    plan = fuseplan.plan(model, "ort", kernels=True, **options).to_dict()
    return [fusion["kind"] for fusion in plan["fusions"]]


def test_the_price_tells_a_mobile_block_from_wide_windows():
    mobile, wide, window = Network(0), Network(0), {"taps": (3, 3), "pads": [1] * 4}
    x = mobile.input(24)
    for filters, attributes in ((144, {}), (None, window)):
        x = mobile.conv(x, filters, **attributes)
        x = mobile.node("Mul", x, mobile.node("Sigmoid", x))
    mobile.outputs.append(mobile.conv(x, 24))
    x = wide.node("Relu", wide.conv(wide.input(128), 128, **window))
    wide.outputs.append(wide.conv(x, 128, **window))
    dims = {"batch": 1, "height": 56, "width": 56}
    assert kinds(mobile.model(), dims=dims) == ["conv_chain"]
    assert "conv_chain" not in kinds(wide.model(), dims=dims)


@pytest.mark.zoo
def test_a_mobile_network_keeps_its_results(tmp_path):
    path = zoo.entry("mobilenetv3-dynamo").path()
    fused, library = build(path, tmp_path)
    assert not {node.op_type for node in onnx.load(fused).graph.node} & {"Conv"}
    verdict = fuseplan.verify(path, fused, dims={"batch": 2}, runs=0, kernels=library)
    assert verdict, verdict
    assert "conv_chain" not in kinds(path, bans=["conv_chain"])
