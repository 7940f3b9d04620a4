"""Seeded random groups of the ops that kernels are generated for, and inputs for them.

A value is `exact` while every op before it rounds in one way only. Only those meet an op that
jumps or has a pole, so a small tolerance is enough for the rest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from onnx import helper, numpy_helper

from random_graphs import Builder, DoesNotFitError, Value, broadcasts_to, need

OPSET = 20
F32, I64, I32, BOOL = map(np.dtype, ["float32", "int64", "int32", "bool"])
FIXED_SIZES = (1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17, 23, 24, 25, 32, 33)
ODD_SIZES = (2, 3, 5, 7, 8, 9, 15, 16, 17, 23, 24, 25, 26, 31, 33, 47, 49, 50)
LONG_SIZES = (4095, 4096, 4097, 8191, 8200, 12289, 1001, 257, 130)
MOST_ELEMENTS = 300_000
HUGE = (3e38, -3e38, 1e20, -1e20, 88.5, -88.5, 104, -104, 2**23 + 1, 2**22 + 0.5)
SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-40, 0.5, -2.5, 1, *HUGE)
END = 2**63 - 1
# Where the runtime gives +0 for -0, or may pick either.
LOSE_SIGNS = {"Where", "Max", "Min", "Relu", "Clip", "Sign", "ReduceMax", "ReduceMin"}


@dataclass(frozen=True)
class Size:
    """One that varies. `at` gives it from the drawn sizes."""

    name: str
    at: Callable = field(compare=False)


@dataclass(frozen=True)
class Tensor(Value):
    dtype: np.dtype = F32
    exact: bool = True
    signed: bool = True  # Its zeros have a sign that every runtime agrees on.


def size_at(size, drawn):
    return size if isinstance(size, int) else size.at(drawn)


def derive(name, function, *sizes):
    if all(isinstance(size, int) for size in sizes):
        return function(*sizes)
    spelled = "_".join([name, *(str(getattr(size, "name", size)) for size in sizes)])
    return Size(spelled, lambda drawn: function(*(size_at(size, drawn) for size in sizes)))


def with_size(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class Group(Builder):
    """Its names start with `prefix`, so that many fit in one model."""

    def __init__(self, seed):
        super().__init__(seed)
        self.seed, self.opset, self.prefix = seed, OPSET, f"g{seed}_"
        self.symbols = [Size(name, lambda drawn, name=name: drawn[name]) for name in "ABC"]
        self.given, self.index_into, self.outputs = [], {}, []
        self.specials = SPECIALS

    def name(self):
        return self.prefix + super().name()

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), self.name()))
        return self.weights[-1].name

    def size(self):
        return self.rng.choice(self.symbols if self.chance(0.5) else FIXED_SIZES)

    def input(self, shape, dtype=F32):
        self.given.append(Tensor(self.name(), tuple(shape), dtype))
        return self.given[-1]

    def indices(self, shape, size):
        indices = self.input(shape, self.rng.choice([I64, I64, I32]))
        self.index_into[indices.name] = size
        return indices

    def op(self, op, *inputs, shape=None, dtype=None, exact=True, **attributes):
        """By default, the result is like the first input."""
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        exact = exact and all(x.exact for x in tensors)
        signed = exact and op not in LOSE_SIGNS and all(x.signed for x in tensors)
        shape = inputs[0].shape if shape is None else tuple(shape)
        name = self.node(op, *inputs, **attributes)
        self.values.append(Tensor(name, shape, dtype or inputs[0].dtype, exact, signed))
        return self.values[-1]

    def take(self, *dtypes, min_rank=0, exact=False):
        x = self.values[-1] if self.chance(0.6) else self.rng.choice(self.values)
        need(len(x.shape) >= min_rank and (not dtypes or x.dtype in dtypes))
        need(x.exact or not exact)
        return x

    def axis_of(self, x):
        return len(x.shape) - 1 if self.chance(0.5) else self.rng.randrange(len(x.shape))

    def partner(self, x, dtype=None, exact=False):
        """Something that broadcasts to x. For some sizes, only the run tells whether it does."""
        dtype = dtype or x.dtype
        fitting = [
            value
            for value in self.values
            if value.dtype == dtype and broadcasts_to(value.shape, x.shape) and value.exact >= exact
        ]
        if fitting and self.chance(0.4):
            return self.rng.choice(fitting)
        if self.chance(0.2):
            return self.constant(np.array(self.rng.choice([0, 1, 2, -3, 0.5, -0.0])).astype(dtype))
        shape = []
        for size in x.shape[self.rng.randrange(len(x.shape) + 1) if self.chance(0.5) else 0 :]:
            maybe = derive("maybe", lambda n, c: n if c % 2 else 1, size, self.symbols[2])
            shape.append(self.rng.choices([size, 1, maybe], [7, 2, 1])[0])
        return self.input(shape, dtype)

    def avoid(self, *numbers):
        self.specials = [x for x in self.specials if str(x) not in map(str, numbers)]

    def reshape(self, x, shape):
        """A size that varies is read from an input, or else left for the op to work out."""
        places = {size: (x, axis) for x in self.given for axis, size in enumerate(x.shape)}
        unknown = [size for size in shape if isinstance(size, Size) and size not in places]
        need(len(unknown) <= 1)
        sizes = [
            self.ints([size])
            if isinstance(size, int)
            else self.size_of(*places[size])
            if size in places
            else self.ints([-1])
            for size in shape
        ]
        target = self.node("Concat", *sizes, axis=0)
        return self.op("Reshape", x, target, shape=shape, allowzero=int(not unknown))

    def transpose(self, x, perm):
        return self.op("Transpose", x, shape=[x.shape[axis] for axis in perm], perm=perm)

    def slice(self, x, axis, start, end, step=1):
        def count(n):  # Unlike Python, ONNX starts a backward slice that is too early at 0.
            return len(range(n)[max(start, -n) : end : step])

        size = derive(f"slice{start}_{end}_{step}", count, x.shape[axis])
        need(size != 0)
        bounds = [self.ints([bound]) for bound in (start, end, axis, step)]
        return self.op("Slice", x, *bounds, shape=with_size(x.shape, axis, size))

    def concat(self, parts, axis):
        size = derive("sum", lambda *n: sum(n), *(part.shape[axis] for part in parts))
        return self.op("Concat", *parts, shape=with_size(parts[0].shape, axis, size), axis=axis)

    def model_parts(self):
        def info(x, sizes):
            return helper.make_tensor_value_info(
                x.name, helper.np_dtype_to_tensor_dtype(x.dtype), sizes
            )

        def declared(size):
            return size if isinstance(size, int) else self.prefix + size.name.replace("-", "m")

        return (
            [info(x, list(map(declared, x.shape))) for x in self.given],
            [info(x, [None] * len(x.shape)) for x in self.outputs],
        )

    # --- Inputs ---

    def elements(self, drawn):
        shapes = (x.shape for x in [*self.values, *self.given])
        return max(math.prod(max(1, size_at(n, drawn)) for n in shape) for shape in shapes)

    def has_its_shapes(self, values, drawn):
        """Not so when a Reshape takes a size that happens to be 0 to mean "as before"."""
        return all(
            values[x.name].shape == tuple(size_at(size, drawn) for size in x.shape)
            for x in self.values
            if x.name in values
        )

    def draw_sizes(self, *pools):
        """One size from each pool, shrunk until the tensors are small enough."""
        sizes = [self.rng.choice(pool) for pool in pools]
        drawn = dict(zip(self.rng.sample("ABC", 3), sizes, strict=True))
        for name in reversed(drawn):
            while self.elements(drawn) > MOST_ELEMENTS and drawn[name] > 3:
                drawn[name] = drawn[name] // 2
        return drawn

    def draw(self, x, drawn, is_special):
        shape = [size_at(size, drawn) for size in x.shape]
        if x.name in self.index_into:
            size = size_at(self.index_into[x.name], drawn)
            return np.asarray(self.numbers.integers(-size, max(size, 1), shape), x.dtype)
        if x.dtype == BOOL:
            return np.asarray(self.numbers.random(shape) < 0.6)
        if x.dtype == F32:
            value, specials = self.numbers.standard_normal(shape, F32), self.specials
        else:
            value, limits = self.numbers.integers(-3, 4, shape), np.iinfo(x.dtype)
            specials = [limits.min, limits.max, limits.max // 3, 2**24 + 1]
            if HUGE[0] not in self.specials:  # A Cast would make them huge floats.
                specials = [-9, -5, 5, 9]
        value = np.asarray(value, x.dtype)
        if is_special:
            rare = self.numbers.random(shape) < self.rng.choice([0.01, 0.1, 0.5])
            value = np.where(rare, self.numbers.choice(np.array(specials, x.dtype), shape), value)
        return value

    def trials(self):
        """Yields the drawn sizes and the inputs."""
        small, tiny = ODD_SIZES, (1, 2, 3)
        for pools, is_special in [
            ((small, small, small), False),
            ((small, small, small), True),
            ((small, tiny, small), True),
            (([1], small, tiny), False),
            (([1], [1], [1]), False),
            (([0], small, tiny), False),
            (([0], [0, 1], small), False),
            ((LONG_SIZES, small, tiny), False),
        ]:
            drawn = self.draw_sizes(*pools)
            feed = {x.name: self.draw(x, drawn, is_special) for x in self.given}
            yield drawn, feed


# --- Elementwise ---


def exact_unary(g):
    op = g.rng.choice(["Neg", "Abs", "Relu", "LeakyRelu", "Floor", "Ceil", "Round", "Sign"])
    g.op(op, g.take(F32, exact=op not in {"Neg", "Abs", "Relu", "LeakyRelu"}))


def smooth_unary(g):
    ops = "Tanh Sigmoid Erf Softplus Softsign Elu Selu Celu HardSigmoid HardSwish Mish Gelu"
    op = g.rng.choice(ops.split())
    options = {"approximate": g.rng.choice(["none", "tanh"])} if op == "Gelu" else {}
    if op in {"Gelu", "Mish", "HardSwish"}:
        g.avoid(*HUGE)
    if op == "Sigmoid":  # The runtime's is 0 too early, which times Inf is NaN.
        g.avoid(-88.5)
    g.op(op, g.take(F32), exact=False, **options)


def steep_unary(g):
    op, x = g.rng.choice(["Exp", "Log", "Sqrt", "Reciprocal", "Pow"]), g.take(F32, exact=True)
    need(x.signed or op not in {"Reciprocal", "Pow"})
    exponent = g.number(g.rng.choice([2, 3, 4, 0.5, -1, -2, 1.5, 0])) if op == "Pow" else None
    g.op("Tanh", g.op(op, x, *filter(None, [exponent]), exact=False))
    g.outputs.append(g.values.pop(-2))


def arithmetic(g):
    x = g.take(F32, I64, I32)
    op = g.rng.choice(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"])
    operands = g.rng.sample([x, g.partner(x)], 2)
    g.op(op, *operands, shape=x.shape, dtype=x.dtype)


def variadic(g):
    x = g.take(F32)
    op = g.rng.choice(["Sum", "Mean", "Max", "PRelu"])
    g.op(op, x, *(g.partner(x) for _ in range(1 if op == "PRelu" else 2)), exact=op != "Mean")


def divide(g):
    x = g.take(F32, exact=True)
    divisor = g.partner(x, exact=True)
    need(getattr(divisor, "signed", True))
    g.outputs.append(g.op("Div", x, divisor))
    g.values.pop()


def clip(g):
    x = g.take(F32, I64, I32)
    bounds = [np.array(g.rng.uniform(*span)).astype(x.dtype) for span in [(-2, 1), (-1, 2)]]
    g.op("Clip", x, *("" if g.chance(0.2) else g.constant(bound) for bound in bounds))


def compare(g):
    x = g.take(F32, I64, I32, exact=True)
    op = g.rng.choice(["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"])
    if x.dtype == F32 and g.chance(0.2):
        g.op(g.rng.choice(["IsNaN", "IsInf"]), x, dtype=BOOL)
    else:
        g.op(op, x, g.partner(x, exact=True), dtype=BOOL)


def logic(g):
    x = g.take(BOOL, I64, I32)
    ops = ["And", "Or", "Xor", "Equal"] if x.dtype == BOOL else ["BitwiseAnd", "BitwiseOr"]
    if g.chance(0.3):
        g.op("Not" if x.dtype == BOOL else g.rng.choice(["BitwiseNot", "Neg"]), x)
    else:
        g.op(g.rng.choice(ops), x, g.partner(x))


def select(g):
    x = g.take(F32, I64, I32)
    choices = g.rng.sample([x, g.partner(x)], 2)
    g.op("Where", g.partner(x, BOOL), *choices, shape=x.shape, dtype=x.dtype)


def cast(g):
    x = g.take(exact=True)
    to = BOOL if x.dtype == F32 else g.rng.choice([F32, F32, I64, I32, BOOL])
    g.op("Cast", x, dtype=to, to=helper.np_dtype_to_tensor_dtype(to))


def batch_norm(g):
    x = g.take(F32, min_rank=2)
    statistics = [g.weight(x.shape[1]) for _ in range(3)]
    g.avoid(*HUGE)
    g.op("BatchNormalization", x, *statistics, g.weight(x.shape[1], low=0.3), exact=False)


# --- Rows ---


def reduction(g):
    x = g.take(F32, min_rank=1)
    op = g.rng.choice(["Sum", "Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "Prod"])
    axes = sorted({g.axis_of(x) for _ in range(g.rng.choice([1, 1, 1, 2, 3]))})
    keep, is_exact = g.chance(0.7), op in {"Max", "Min"}
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keep or axis not in axes]
    # The runtime's maximum misses some NaNs, and a sum of huge values depends on its order.
    g.avoid(*HUGE, *[np.nan, np.inf, -np.inf] * is_exact)
    need(not is_exact or all(node.op_type not in {"Log", "Pow", "Sqrt"} for node in g.nodes))
    if op == "Prod":  # The order also decides whether it underflows to 0, which times Inf is NaN.
        g.avoid(np.inf, -np.inf)
    operand = g.op("Tanh", x, exact=False) if op == "Prod" else x
    y = g.op(f"Reduce{op}", operand, g.ints(axes), shape=shape, exact=is_exact, keepdims=int(keep))
    if keep and g.chance(0.6):
        g.op(g.rng.choice(["Sub", "Mul"]), x, y)


def softmax(g):
    x = g.take(F32, min_rank=1)
    g.avoid(*HUGE)
    g.op(g.rng.choice(["Softmax", "Softmax", "LogSoftmax"]), x, exact=False, axis=g.axis_of(x))


def norm(g):
    x = g.take(F32, min_rank=1)
    axis = g.axis_of(x)
    g.avoid(*HUGE)
    if g.chance(0.5):
        affine = [g.input(x.shape[axis:]) for _ in range(g.rng.choice([1, 2]))]
        g.op("LayerNormalization", x, *affine, exact=False, axis=axis, epsilon=0.1)
        return
    row = with_size(x.shape, axis, 1)
    mean = g.op("ReduceMean", g.op("Mul", x, x), g.ints([axis]), shape=row, exact=False)
    g.op("Mul", g.op("Div", x, g.op("Sqrt", g.op("Add", mean, g.number(0.1)))), g.partner(x))


def linear(g):
    x, width = g.take(F32, min_rank=2), g.size()
    depth = x.shape[-1]
    if g.chance(0.5):
        weights = g.transpose(g.input([width, depth]), [1, 0])
    else:
        weights = g.input([*(x.shape[:-2] if g.chance(0.3) else ()), depth, width])
    g.avoid(*HUGE, np.inf, -np.inf)
    g.op("MatMul", x, weights, shape=(*x.shape[:-1], width), exact=False)


def loss(g):
    x = g.take(F32, min_rank=2)
    rows, classes = with_size(x.shape, 1), x.shape[1]
    reduced = g.rng.choice(["none", "sum", "mean"])
    weights = [g.op("Sigmoid", g.input([classes]), exact=False)] if g.chance(0.3) else []
    options = {"ignore_index": g.rng.choice([-1, 0, 1])} if g.chance(0.5) else {}
    op = g.rng.choice(["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"])
    labels = g.given[-1] = replace(g.indices(rows, classes), dtype=I64)
    g.avoid(*HUGE, *[-np.inf] * len(weights))
    shape = rows if reduced == "none" else ()
    g.op(op, x, labels, *weights, shape=shape, exact=False, reduction=reduced, **options)


# --- Movement ---


def transpose(g):
    x = g.take(min_rank=2)
    g.transpose(x, g.rng.sample(range(len(x.shape)), len(x.shape)))


def regroup(g):
    x = g.take(min_rank=1)
    axis = g.axis_of(x)
    size = x.shape[axis]
    if axis > 0 and g.chance(0.5):
        merged = derive("times", lambda p, q: p * q, x.shape[axis - 1], size)
        g.reshape(x, (*x.shape[: axis - 1], merged, *x.shape[axis + 1 :]))
        return
    need(isinstance(size, int) and len(x.shape) < 5)
    factor = g.rng.choice([n for n in range(1, size + 1) if size % n == 0])
    g.reshape(x, with_size(x.shape, axis, factor, size // factor))


def cut(g):
    x = g.take(min_rank=1)
    step = g.rng.choice([1, 1, 1, 1, 2, 3, -1, -1, -2])
    first, last = g.rng.choice([0, 0, 1, 2, 8, -1, -5]), g.rng.choice([END, END, -1, -2, 1, 4, 16])
    if step < 0:
        first, last = g.rng.choice([-1, -1, END, 3, -2]), g.rng.choice([-END, -END, 0, 2, -9])
    g.slice(x, g.axis_of(x), first, last, step)


def split(g):
    x = g.take(min_rank=1)
    axis = g.axis_of(x)
    size = x.shape[axis]
    need(isinstance(size, int) and size > 1)
    first = g.rng.choice([size // 2, g.rng.randrange(1, size)])
    sizes = [first, size - first]
    names = g.node("Split", x, g.ints(sizes), results=2, axis=axis)
    parts = [
        replace(x, name=name, shape=with_size(x.shape, axis, n))
        for name, n in zip(names, sizes, strict=True)
    ]
    g.values += parts
    if g.chance(0.4):
        g.concat(parts[::-1], axis)


def join(g):
    x = g.take(min_rank=1)
    axis = g.axis_of(x)
    alike = [y for y in g.values if (y.shape, y.dtype) == (x.shape, x.dtype)]
    others = [
        g.rng.choice(alike) if g.chance(0.4) else g.input(with_size(x.shape, axis, size), x.dtype)
        for size in [g.size(), g.size()][: g.rng.choice([1, 1, 2])]
    ]
    g.concat(g.rng.sample([x, *others], len(others) + 1), axis)


def pad(g):
    x = g.take(F32, I64, I32, min_rank=1)
    before, after = ([g.rng.choice([0, 0, 0, 1, 4, 9]) for _ in x.shape] for _ in "ba")
    margins = zip(x.shape, before, after, strict=True)
    shape = [derive("sum", lambda *n: sum(n), n, p + q) if p + q else n for n, p, q in margins]
    fill = [g.constant(np.array(-2, x.dtype))] if g.chance(0.5) else []
    g.op("Pad", x, g.ints(before + after), *fill, shape=shape)


def repeat(g):
    x = g.take(min_rank=1)
    counts = [g.rng.choice([1, 1, 2, 5]) for _ in x.shape]
    if g.chance(0.5):
        pairs = zip(x.shape, counts, strict=True)
        shape = [derive("times", lambda p, q: p * q, n, k) if k > 1 else n for n, k in pairs]
        g.op("Tile", x, g.ints(counts), shape=shape)
        return
    need(len(x.shape) < 5)
    counts = [2, *(k if n == 1 else 1 for n, k in zip(x.shape, counts, strict=True))]
    shape = [k if n == 1 else n for n, k in zip((1, *x.shape), counts, strict=True)]
    g.op("Expand", x, g.ints(counts), shape=shape)


def triangle(g):
    diagonal = g.constant(np.array(g.rng.choice([0, 0, 1, -1, 5, -20]), I64))
    g.op("Trilu", g.take(F32, I64, BOOL, min_rank=2), diagonal, upper=g.rng.randrange(2))


def positions(g):
    x = g.take(F32, min_rank=1)
    axis = g.axis_of(x)
    step = g.rng.choice([1, 1, -2])
    size = g.node("Squeeze", g.size_of(x, axis))
    first, step = (g.constant(np.array(number, I64)) for number in (0, step))
    counted = g.node("Cast", g.node("Range", first, g.node("Mul", size, step), step), to=1)
    if later := list(range(1, len(x.shape) - axis)):
        counted = g.node("Unsqueeze", counted, g.ints(later))
    g.op("Add", x, g.node("Tanh", counted), exact=False)


def gather(g):
    x = g.take(min_rank=1)
    axis = g.rng.randrange(len(x.shape))
    size = x.shape[axis]
    if g.chance(0.3):
        indices = g.indices(with_size(x.shape, axis, 1), size)
        g.op("GatherElements", x, indices, shape=indices.shape, axis=axis)
        return
    shape = [g.size() for _ in range(g.rng.randrange(3 if len(x.shape) < 4 else 2))]
    indices = g.indices(shape, size) if shape or g.chance(0.5) else g.constant(np.int64(-1))
    g.op("Gather", x, indices, shape=with_size(x.shape, axis, *shape), axis=axis)


STEPS = {
    exact_unary: 4,
    smooth_unary: 4,
    steep_unary: 2,
    arithmetic: 10,
    variadic: 1,
    divide: 1,
    clip: 1,
    compare: 3,
    logic: 4,
    select: 3,
    cast: 4,
    batch_norm: 1,
    reduction: 7,
    softmax: 3,
    norm: 3,
    linear: 3,
    loss: 2,
    transpose: 7,
    regroup: 6,
    cut: 5,
    split: 4,
    join: 4,
    pad: 2,
    repeat: 2,
    triangle: 1,
    positions: 1,
    gather: 3,
}


# --- Attention ---


def heads(g, batch, length, count, width, rotates=False):
    if g.chance(0.4):
        x = g.input([batch, count, length, width])
    else:
        x = g.input([batch, length, count * width])
        x = g.op("Add", x, g.weight(count * width)) if g.chance(0.5) else x
        x = g.transpose(g.reshape(x, [batch, length, count, width]), [0, 2, 1, 3])
    if not rotates:
        return x
    low, high = g.slice(x, 3, 0, width // 2), g.slice(x, 3, width // 2, END)
    turned = g.op("Mul", g.concat([g.op("Neg", high), low], 3), g.input([length, width]))
    return g.op("Add", g.op("Mul", x, g.input([length, width])), turned)


def keys_or_values(g, x, past, copies):
    batch, count, _, width = x.shape
    if past:
        x = g.concat([g.input([batch, count, past, width]), x], 2)
        g.outputs += [x] * g.chance(0.5)
    if copies == 1:
        return x
    length = x.shape[2]
    x = g.op("Unsqueeze", x, g.ints([2]), shape=[batch, count, 1, length, width])
    x = g.op("Expand", x, g.ints([copies, 1, 1]), shape=with_size(x.shape, 2, copies))
    return g.reshape(x, [batch, count * copies, length, width])


def masked(g, scores):
    kind = g.rng.choice(["none", "add", "add", "where", "causal", "cap"])
    if kind == "add":
        return g.op("Add", scores, g.partner(scores))
    if kind in {"where", "causal"}:
        fill = g.number(g.rng.choice([-np.inf, -1e4, np.finfo(F32).min]))
        if kind == "causal":
            mask = g.op("Trilu", g.input(scores.shape[2:], BOOL), upper=0)
        else:
            mask = g.partner(scores, BOOL)
        return g.op("Where", mask, scores, fill, shape=scores.shape, dtype=F32)
    if kind == "cap":
        return g.op("Mul", g.op("Tanh", g.op("Div", scores, g.number(5))), g.number(5))
    return scores


def attention(g):
    batch = g.rng.choice([g.symbols[0], g.symbols[0], 1, 2])
    queries = g.rng.choice([g.symbols[1], g.symbols[1], 7, 24, 26])
    keys = g.rng.choice([queries, queries, g.symbols[2], 17])
    count, copies = g.rng.choice([1, 2, 3]), g.rng.choice([1, 1, 2])
    width = g.rng.choice([4, 8, 10, 16, 17, 34])
    past, rotates = g.rng.choice([0, 0, g.symbols[2], 5]), width % 2 == 0 and g.chance(0.3)
    q = heads(g, batch, queries, count * copies, width, rotates)
    k = keys_or_values(g, heads(g, batch, keys, count, width, rotates), past, copies)
    v = heads(g, batch, keys, count, g.rng.choice([width, width, 5, 33]))
    v = keys_or_values(g, v, past, copies)
    shape = (*q.shape[:3], k.shape[2])
    scores = g.op("MatMul", q, g.transpose(k, [0, 1, 3, 2]), shape=shape, exact=False)
    weights = g.op("Softmax", masked(g, g.op("Mul", scores, g.number(width**-0.5))))
    if g.chance(0.3):
        is_nan = g.op("IsNaN", weights, dtype=BOOL)
        weights = g.op("Where", is_nan, g.number(0), weights, shape=shape, dtype=F32)
    y = g.op("MatMul", weights, v, shape=(*q.shape[:3], v.shape[3]))
    if g.chance(0.6):
        g.transpose(y, [0, 2, 1, 3])
    # Inf times a weight that has only just vanished could be either Inf or NaN.
    g.avoid(*HUGE, np.inf, -np.inf)


def chain(g):
    shape = [g.size() for _ in range(g.rng.choice([1, 2, 2, 3, 3, 4]))]
    g.values.append(g.input(shape, g.rng.choice([F32] * 7 + [I64, I32, BOOL])))
    steps_left = g.rng.randint(2, 7)
    while steps_left > 0:
        try:
            g.rng.choices(list(STEPS), list(STEPS.values()))[0](g)
            steps_left -= 1
        except DoesNotFitError:
            continue


def random_group(seed):
    g = Group(seed)
    (attention if seed % 8 == 0 else chain)(g)
    read = {name for node in g.nodes for name in node.input}
    for x in g.values:
        is_wanted = x.name not in read or (seed % 8 and g.chance(0.1))
        if is_wanted and x not in g.given and x not in g.outputs:
            g.outputs.append(x)
    return g


def model_of(groups):
    parts = [group.model_parts() for group in groups]
    graph = helper.make_graph(
        [node for group in groups for node in group.nodes],
        "groups",
        [info for inputs, _ in parts for info in inputs],
        [info for _, outputs in parts for info in outputs],
        [weight for group in groups for weight in group.weights],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)
