"""Seeded random ONNX models that are awkward on purpose: they run, and tempt a wrong rewrite."""

import contextlib
import math
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSETS = (9, 11, 13, 14, 17, 18, 20, 23)
SPECIAL_NUMBERS = (0.0, -0.0, 1.0, 0.5, 2.0, -1.0, math.sqrt(2), 1e-5)
MAX_DEPTH = 3
DOMAIN = "own"


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple  # of numbers, and of names for the sizes that vary


class Builder:
    """Adds nodes in the spelling of its opset. Each step may raise `DoesNotFitError`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.rng.choice(OPSETS)
        self.nodes, self.weights, self.inputs, self.values = [], [], [], []
        self.count = 0
        self.functions, self.empty_outputs, self.main_weights = [], [], self.weights
        self.depth, self.in_function, self.takes_weights = 0, False, True

    def name(self):
        self.count += 1
        return f"v{self.count}"

    @contextlib.contextmanager
    def body(self, values, is_function=False):
        """New nodes go to a graph of their own, and may read these values."""
        outer = self.nodes, self.weights, self.values, self.in_function, self.takes_weights
        self.nodes, self.weights, self.values = [], [], list(values)
        self.in_function, self.takes_weights = self.in_function or is_function, not is_function
        self.depth += 1
        try:
            yield
        finally:
            self.nodes, self.weights, self.values, self.in_function, self.takes_weights = outer
            self.depth -= 1

    def subgraph(self, inputs, outputs):
        return helper.make_graph(self.nodes, "body", inputs, outputs, self.weights)

    def chance(self, probability):
        return self.rng.random() < probability

    def node(self, op, *inputs, results=1, **attributes):
        outputs = [self.name() for _ in range(results)]
        names = [value.name if isinstance(value, Value) else value for value in inputs]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        return outputs if results > 1 else outputs[0]

    def value(self, shape, op, *inputs, **attributes):
        self.values.append(Value(self.node(op, *inputs, **attributes), tuple(shape)))
        return self.values[-1]

    def like(self, op, first, *others, **attributes):
        return self.value(first.shape, op, first, *others, **attributes)

    def either_way(self, op, first, second):
        operands = (first, second) if self.chance(0.5) else (second, first)
        return self.value(first.shape, op, *operands)

    def input(self, shape):
        value = Value(self.name(), tuple(shape))
        self.inputs.append(helper.make_tensor_value_info(value.name, TensorProto.FLOAT, shape))
        self.values.append(value)
        return value

    def constant(self, array):
        """A Constant node or an initializer, which now and then the caller may override."""
        if self.chance(0.3) or not self.takes_weights:
            return self.node("Constant", value=numpy_helper.from_array(array))
        is_captured = self.depth > 0 and not self.in_function and self.chance(0.5)
        name = f"w{len(self.main_weights)}" if is_captured else self.name()
        tensor = numpy_helper.from_array(array, name)
        (self.main_weights if is_captured else self.weights).append(tensor)
        if array.dtype == np.float32 and (is_captured or not self.depth) and self.chance(0.03):
            self.inputs.append(
                helper.make_tensor_value_info(tensor.name, TensorProto.FLOAT, array.shape)
            )
        return tensor.name

    def ints(self, values):
        return self.constant(np.array(values, np.int64))

    def number(self, value):
        return self.constant(np.array(value, np.float32))

    def weight(self, *shape, low=-1.0):
        need(all(isinstance(size, int) for size in shape))
        return self.constant(np.asarray(self.numbers.uniform(low, 1.0, shape), np.float32))

    def with_axes(self, op, since, operand, axes, **attributes):
        if self.opset >= since:
            return self.node(op, operand, self.ints(axes), **attributes)
        return self.node(op, operand, axes=axes, **attributes)

    def reduce(self, op, x, axis, keepdims=1):
        shape = list(x.shape)
        shape[axis : axis + 1 or None] = [1] * keepdims
        name = self.with_axes(op, 13 if op == "ReduceSum" else 18, x, [axis], keepdims=keepdims)
        self.values.append(Value(name, tuple(shape)))
        return self.values[-1]

    def pick(self, min_rank=1):
        """Recent values are likelier, so that chains form."""
        recent = self.values[-3:] if self.chance(0.75) else self.values
        value = self.rng.choice(recent)
        need(len(value.shape) >= min_rank)
        return value

    def partner(self, x):
        """Something that broadcasts to x."""
        fitting = [value for value in self.values if broadcasts_to(value.shape, x.shape)]
        if self.chance(0.5):
            return self.rng.choice(fitting)
        if self.chance(0.3):
            return self.number(self.rng.choice(SPECIAL_NUMBERS))
        tail = x.shape[self.rng.randrange(len(x.shape) + 1) :]
        return self.weight(*(n if isinstance(n, int) and self.chance(0.7) else 1 for n in tail))

    def size_of(self, x, axis):
        """As exporters read it: from the tensor itself, which may be fused away."""
        return self.node("Gather", self.node("Shape", x), self.ints([axis % len(x.shape)]))


class DoesNotFitError(Exception):
    """The values picked do not suit the step."""


def need(condition):
    if not condition:
        raise DoesNotFitError


def broadcasts_to(shape, whole):
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(size in {1, other} for size, other in pairs)


def unary(b):
    op = b.rng.choice(["Relu", "Tanh", "Sigmoid", "Erf", "Neg", "Abs", "LeakyRelu", "Identity"])
    b.like(op, b.pick(0))


def binary(b):
    x = b.pick(0)
    b.either_way(b.rng.choice(["Add", "Add", "Mul", "Sub", "Max"]), x, b.partner(x))


def clip(b):
    x, bounds = b.pick(0), [b.rng.uniform(-2, 1), b.rng.uniform(-1, 2)]
    if b.opset < 11:
        b.like("Clip", x, min=min(bounds), max=max(bounds))
    else:
        b.like("Clip", x, *("" if b.chance(0.2) else b.number(bound) for bound in bounds))


def select(b):
    x = b.pick()
    b.value(x.shape, "Where", b.node("Less", x, b.partner(x)), x, b.partner(x))


def cast_and_back(b):
    x = b.pick(0)
    through = b.rng.choice([TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16])
    b.value(x.shape, "Cast", b.node("Cast", x, to=through), to=TensorProto.FLOAT)


def repeat_a_node(b):
    x = b.pick(0)
    twins = [node for node in b.nodes if list(node.output) == [x.name]]
    need(twins and twins[0].op_type not in {"If", "Loop", "Scan"})
    b.nodes.append(onnx.NodeProto())
    b.nodes[-1].CopyFrom(twins[0])
    b.nodes[-1].output[0] = b.name()
    b.values.append(Value(b.nodes[-1].output[0], x.shape))


def transpose(b):
    x = b.pick(2)
    perm = b.rng.sample(range(len(x.shape)), len(x.shape))
    b.value([x.shape[axis] for axis in perm], "Transpose", x, perm=perm)


def regroup(b):
    x = b.pick()
    last, kept = x.shape[-1], [0] * (len(x.shape) - 1)
    if b.chance(0.3) and len(x.shape) < 5:
        axis = b.rng.randrange(len(x.shape) + 1)
        name = b.with_axes("Unsqueeze", 13, x, [axis])
        b.values.append(Value(name, (*x.shape[:axis], 1, *x.shape[axis:])))
    elif b.chance(0.5) and len(x.shape) > 1:
        sizes = x.shape[-2:]
        merged = math.prod(sizes) if all(isinstance(n, int) for n in sizes) else f"{sizes}"
        b.value((*x.shape[:-2], merged), "Reshape", x, b.ints([*kept[1:], -1]))
    else:
        need(isinstance(last, int) and last % 2 == 0 and len(x.shape) < 5)
        leading = [
            b.size_of(x, axis) if b.chance(0.5) else b.ints([0]) for axis in range(len(kept))
        ]
        shape = b.node("Concat", *leading, b.ints([2, last // 2]), axis=0)
        b.value((*x.shape[:-1], 2, last // 2), "Reshape", x, shape)


def restore_a_shape(b):
    """Flattens a value, works on it, and gives it the shape of another again."""
    x = b.pick(2)
    flat = b.node(b.rng.choice(["Tanh", "Identity"]), b.node("Reshape", x, b.ints([-1])))
    twin = b.rng.choice([value for value in b.values if value.shape == x.shape])
    b.value(x.shape, "Reshape", flat, b.node("Shape", twin))


def cut_or_join(b):
    x = b.pick()
    axis = b.rng.randrange(len(x.shape))
    shape, size = list(x.shape), x.shape[axis]
    if b.chance(0.5):
        shape[axis] = 2 * size if isinstance(size, int) else f"2*{size}"
        other = b.rng.choice([value for value in b.values if value.shape == x.shape])
        b.value(shape, "Concat", x, other, axis=axis)
        return
    need(b.opset >= 10)
    start, end, step = b.rng.choice([(0, 2**62, 1), (-1, -(2**62), -1), (0, 2**62, 2)])
    if step == 2:
        shape[axis] = (size + 1) // 2 if isinstance(size, int) else f"half({size})"
    b.value(shape, "Slice", x, *(b.ints([bound]) for bound in (start, end, axis, step)))


def scale_by_a_size(b):
    x, measured = b.pick(), b.pick()
    size = b.size_of(measured, b.rng.randrange(len(measured.shape)))
    b.like("Div", x, b.node("Sqrt", b.node("Cast", size, to=TensorProto.FLOAT)))


def reduction(b):
    x = b.pick()
    axis = -1 if b.chance(0.6) else b.rng.randrange(len(x.shape))
    b.reduce(b.rng.choice(["ReduceSum", "ReduceMean", "ReduceMax"]), x, axis, int(b.chance(0.8)))


def softmax(b):
    x = b.pick()
    axis = -1 if b.chance(0.6) else b.rng.randrange(len(x.shape))
    if b.chance(0.5):
        b.like(b.rng.choice(["Softmax", "LogSoftmax"]), x, axis=axis % len(x.shape))
        return
    powers = b.like("Exp", b.like("Sub", x, b.reduce("ReduceMax", x, axis)))
    b.like("Div", powers, b.reduce("ReduceSum", powers, axis))


def norm(b):
    x = b.pick()
    axis = -1 if b.chance(0.8) else b.rng.randrange(len(x.shape))
    if b.opset >= 17 and b.chance(0.3):
        b.like("LayerNormalization", x, b.weight(x.shape[-1]), b.weight(x.shape[-1]), epsilon=0.01)
        return
    if b.chance(0.5):
        x = b.like("Sub", x, b.reduce("ReduceMean", x, axis))
    square = b.like("Pow", x, b.number(2.0)) if b.chance(0.5) else b.like("Mul", x, x)
    variance = b.either_way("Add", b.reduce("ReduceMean", square, axis), b.number(0.01))
    y = b.like("Div", x, b.like("Sqrt", variance))
    for op in ("Mul", "Add")[: b.rng.randrange(3)]:
        y = b.either_way(op, y, b.weight(x.shape[-1]) if b.chance(0.7) else b.partner(y))


def activation(b):
    x = b.pick(0)
    if b.chance(0.4):
        b.either_way("Mul", x, b.like("Sigmoid", x))
        return
    gate = b.either_way("Add", b.like("Erf", b.like("Div", x, b.number(2**0.5))), b.number(1.0))
    b.either_way("Mul", b.either_way("Mul", x, gate), b.number(0.5))


def linear(b):
    x, width = b.pick(), b.rng.choice([1, 4, 6])
    shape = (*x.shape[:-1], width)
    for _ in range(b.rng.choice([1, 1, 3])):
        if len(shape) == 2 and b.chance(0.4):
            weight = b.weight(width, x.shape[-1])
            y = b.value(shape, "Gemm", x, weight, b.weight(width), transB=1, alpha=0.5, beta=2.0)
        else:
            y = b.value(shape, "MatMul", x, b.weight(x.shape[-1], width))
        if b.chance(0.7):
            b.either_way("Add", y, b.weight(width) if b.chance(0.7) else b.partner(y))


def attention(b):
    q = b.pick(2)
    k, v = (b.rng.choice([value for value in b.values if value.shape == q.shape]) for _ in "kv")
    rank = len(q.shape)
    keys = b.node("Transpose", k, perm=[*range(rank - 2), rank - 1, rank - 2])
    if b.chance(0.4):
        q, keys = b.like("Mul", q, b.number(0.6)), b.node("Mul", keys, b.number(0.7))
    scores = b.value((*q.shape[:-1], q.shape[-2]), "MatMul", q, keys)
    for op in b.rng.sample(["Mul", "Add"], b.rng.randrange(3)):
        scores = b.either_way(op, scores, b.number(0.3) if op == "Mul" else b.partner(scores))
    b.value(q.shape, "MatMul", b.like("Softmax", scores, axis=rank - 1), v)


def convolution(b):
    x = b.pick(3)
    rank, channels = len(x.shape), x.shape[1]
    need(rank <= 4 and isinstance(channels, int))
    group = b.rng.choice([1, channels])
    op = b.rng.choice(["Conv", "Conv", "ConvTranspose"])
    operands = [b.weight(channels, channels // group, *[3] * (rank - 2))]
    operands += [b.weight(channels)] * b.chance(0.5)
    y = b.like(op, x, *operands, group=group, pads=[1] * (2 * rank - 4))
    if b.chance(0.6):
        statistics = [b.weight(channels) for _ in range(3)]
        b.like("BatchNormalization", y, *statistics, b.weight(channels, low=0.3))


def take_steps(b, count):
    while count > 0:
        with contextlib.suppress(DoesNotFitError):
            b.rng.choices(list(STEPS), list(STEPS.values()))[0](b)
            count -= 1


def grow_like(b, x):
    """Fills a body, and returns the last of its own values that has the shape of x."""
    b.values.append(x)
    given = len(b.values)
    take_steps(b, b.rng.randint(0, 4))
    fitting = [value for value in b.values[given:] if value.shape == x.shape]
    return fitting[-1] if fitting else b.like(b.rng.choice(["Identity", "Neg"]), x)


def described(value, dtype=TensorProto.FLOAT):
    sizes = [size if isinstance(size, int) else None for size in value.shape]
    return helper.make_tensor_value_info(value.name, dtype, sizes)


def condition(b):
    """On data, on a size, or a constant."""
    if b.chance(0.15):
        return b.constant(np.array(b.chance(0.5)))
    if b.chance(0.3):
        x = b.pick()
        return b.node("Greater", b.size_of(x, b.rng.randrange(len(x.shape))), b.ints([2]))
    return b.node("Greater", b.node("ReduceSum", b.values[0], keepdims=0), b.number(0.0))


def branch(b):
    need(b.depth < MAX_DEPTH)
    x, test, branches = b.pick(0), condition(b), {}
    first = last = b.count
    for side in ("then_branch", "else_branch"):
        b.count = first  # So the two have the same names.
        with b.body(b.values):
            branches[side] = b.subgraph([], [described(grow_like(b, x))])
        last = max(last, b.count)
    b.count = last
    b.value(x.shape, "If", test, **branches)


def loop(b):
    """Carries one value, and now and then collects another from each trip."""
    need(b.depth < MAX_DEPTH)
    x, measured = b.pick(0), b.pick()
    if b.chance(0.3):
        trips, steps = b.node("Gather", b.node("Shape", measured), b.ints(0)), measured.shape[0]
    else:
        steps = b.rng.randrange(4)
        trips = b.ints(steps)
    trip, go, state = Value(b.name(), ()), Value(b.name(), ()), Value(b.name(), x.shape)
    with b.body(b.values):
        if b.chance(0.3):
            b.value((), "Cast", trip, to=TensorProto.FLOAT)
        item = grow_like(b, state)
        results = [b.like("Tanh", item), *[item] * (len(x.shape) < 4 and b.chance(0.5))]
        again = Value(b.node("Identity", go), ())
        body = b.subgraph(
            [described(trip, TensorProto.INT64), described(go, TensorProto.BOOL), described(state)],
            [described(again, TensorProto.BOOL), *map(described, results)],
        )
        # After no trip, sizes that are not declared are the runtime's guess: see docs/bodies.md.
        for size in body.output[-1].type.tensor_type.shape.dim if b.chance(0.3) and steps else ():
            size.Clear()
    names = [b.name() for _ in results]
    b.nodes.append(helper.make_node("Loop", [trips, "", x.name], names, body=body))
    values = [*map(Value, names, [x.shape, (steps, *x.shape)])]
    # Some operators crash the runtime on an empty tensor, so one can only be an output.
    b.values += values if steps else values[:1]
    b.empty_outputs += [] if steps or b.depth else values[1:]


def scan(b):
    need(b.depth < MAX_DEPTH)
    x = b.pick()
    axis = b.rng.randrange(len(x.shape))
    first = b.reduce("ReduceMean", x, axis, keepdims=0)
    state, step = Value(b.name(), first.shape), Value(b.name(), first.shape)
    with b.body([*b.values, step]):
        item = grow_like(b, b.like("Add", state, step))
        results = [described(b.like("Tanh", item)), described(item)]
        body = b.subgraph([described(state), described(step)], results)
    axes = {"scan_input_axes": [axis], "scan_output_axes": [axis]}
    names = b.node("Scan", first, x, results=2, body=body, num_scan_inputs=1, **axes)
    b.values += map(Value, names, [first.shape, x.shape])


def given_slope(node, name):
    """Makes an attribute of a node in a function refer to that function's `slope`."""
    node.attribute.add(name=name, ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)


def call(b):
    """Of a new function, whose names the caller has too; sometimes twice."""
    need(b.depth < MAX_DEPTH)
    x, other, count = b.pick(0), b.pick(0), b.count
    b.count = 0
    formals = [Value(b.name(), other.shape), Value(b.name(), x.shape)]
    with b.body(formals, is_function=True):
        result = b.like("LeakyRelu", grow_like(b, formals[1]))
        given_slope(b.nodes[-1], "alpha")
        results = [result, *[b.like("Abs", b.pick(0))] * b.chance(0.3)]
        nodes = b.nodes
    b.count = count
    function = helper.make_function(
        DOMAIN,
        f"F{len(b.functions)}",
        [value.name for value in formals],
        [value.name for value in results],
        nodes,
        imports_of(b),
    )
    if b.chance(0.5):
        function.attribute_proto.append(helper.make_attribute("slope", 0.25))
    else:
        function.attribute.append("slope")
    b.functions.append(function)
    for _ in range(b.rng.choice([1, 1, 2])):
        names = [b.name() for _ in results]
        b.nodes.append(helper.make_node(function.name, [other.name, x.name], names, domain=DOMAIN))
        if b.in_function and b.chance(0.5):
            given_slope(b.nodes[-1], "slope")
        elif b.chance(0.6):
            b.nodes[-1].attribute.append(helper.make_attribute("slope", b.rng.uniform(0.1, 0.9)))
        b.values += reversed(
            [Value(name, like.shape) for name, like in zip(names, results, strict=True)]
        )
        x = b.values[-1]


def imports_of(b):
    return [helper.make_opsetid("", b.opset), helper.make_opsetid(DOMAIN, 1)]


STEPS = {
    unary: 6,
    binary: 8,
    clip: 2,
    select: 1,
    cast_and_back: 1,
    repeat_a_node: 2,
    transpose: 3,
    regroup: 4,
    restore_a_shape: 1,
    cut_or_join: 2,
    scale_by_a_size: 1,
    reduction: 2,
    softmax: 2,
    norm: 3,
    activation: 2,
    linear: 5,
    attention: 2,
    convolution: 4,
    branch: 3,
    loop: 2,
    scan: 1,
    call: 3,
}
INPUT_SHAPES = (("B", 6), ("B", "S", 4), ("B", 4, "S"), ("B", 2, "S", 4), (4, 4), (2, 2, 2, 2))


def random_model(seed):
    """Its sizes `B` and `S` are symbolic."""
    b = Builder(seed)
    shape = b.rng.choice(INPUT_SHAPES)
    for _ in range(b.rng.randint(1, 3)):
        b.input(shape)
    given = len(b.values)
    take_steps(b, b.rng.randint(2, 14))

    read = {name for node in b.nodes for name in node.input}
    results = [
        helper.make_tensor_value_info(value.name, TensorProto.FLOAT, [None] * len(value.shape))
        for value in b.values[given:] + b.empty_outputs
        if value is b.values[-1] or b.chance(0.06 if value.name in read else 0.7)
    ]
    graph = helper.make_graph(b.nodes, "random", b.inputs, results, b.weights)
    imports = imports_of(b)[: 2 if b.functions else 1]
    ir_version = max(9 if b.functions else 4, helper.find_min_ir_version_for(imports[:1]))
    return helper.make_model(
        graph, opset_imports=imports, ir_version=ir_version, functions=b.functions
    )
