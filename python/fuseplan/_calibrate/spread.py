"""Patterns and sizes for a calibration without a model. Any first part of it is a fair spread."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx

from fuseplan._calibrate.pieces import Arrays, Piece, model_like

Sizes = dict[str, int]
Point = list[float]  # In the unit cube.

# Newer opsets have operators of their own for attention and RMS norm.
OPSETS = (18, 23)
CONSTANTS = {
    "half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "root2": 2**0.5, "eps": 1e-5,
    "eighth": 0.125, "cubic": 0.044715, "slope": (2 / math.pi) ** 0.5,
}  # fmt: skip


@dataclass(frozen=True)
class Reach:
    """The largest kernels that are worth a device's time, and their dtypes."""

    flops: int
    elements: int
    dtypes: tuple[str, ...]
    quantised: bool = False


CPU_REACH = Reach(2**28, 2**22, ("float32",))
GPU_REACH = Reach(2**33, 2**25, ("float32", "float16"))


def rounded(size: float) -> int:
    """Keep three significant bits, as real sizes mostly have."""
    step = 2 ** max(0, int(math.log2(size)) - 2)
    return int(max(1, round(size / step)) * step)


def _between(share: float, least: int, most: int) -> int:
    return rounded(least * (most / least) ** share)


def _rows(point: Point, reach: Reach) -> Sizes | None:
    elements = _between(point[0], 2**8, reach.elements)
    length = _between(point[1], 4, min(elements, 2**17))
    return {"R": max(1, elements // length), "C": length}


def _product(point: Point, reach: Reach) -> Sizes | None:
    m, k, n = _between(point[0], 1, 4096), _between(point[1], 8, 4096), _between(point[2], 8, 4096)
    fits = 2 * m * n * k <= reach.flops and max(m * n, k * n, m * k) <= reach.elements
    return {"M": m, "K": k, "N": n} if fits else None


def _layer(point: Point, reach: Reach) -> Sizes | None:
    """Return the sizes of a product as a model's layers have them, where most time goes."""
    return _product([0.3 + 0.7 * share for share in point], reach)


def _attention(point: Point, reach: Reach) -> Sizes | None:
    queries, keys = _between(point[0], 1, 1024), _between(point[1], 16, 4096)
    heads, width = _between(point[2], 2, 32), 32 << int(3 * point[3])
    cache = heads * keys * width
    fits = 4 * queries * cache <= reach.flops and 2 * cache <= reach.elements
    return {"H": heads, "S": queries, "L": keys, "D": width, "E": width // 2} if fits else None


def _cache(point: Point, reach: Reach) -> Sizes | None:
    """Return the sizes of attention in a step of decoding."""
    return _attention([0, 0.3 + 0.6 * point[0], 0.3 + 0.7 * point[1], point[2]], reach)


def _thin(point: Point, reach: Reach) -> Sizes | None:
    """Return the sizes of a decoder's layer, in blocks of 32, and an accuracy level."""
    blocks, n = _between(point[0], 16, 128), _between(point[1], 512, 4096)
    rows, level = _between(point[2] ** 3, 1, 16), 4 * (point[3] > 1 / 3)
    fits = 8 * blocks * n <= reach.elements
    return {"M": rows, "K": 32 * blocks, "N": n, "B": blocks, "A": level} if fits else None


def _image(point: Point, reach: Reach) -> Sizes | None:
    side, channels = _between(point[0], 7, 112), 16 * _between(point[1], 1, 64)
    filters, window = 16 * _between(point[2], 1, 64), 1 + 2 * int(2 * point[3])
    fits = 2 * (side * window) ** 2 * channels * filters <= reach.flops
    return {"S": side, "C": channels, "F": filters, "K": window, "P": window // 2} if fits else None


def _planes(point: Point, reach: Reach) -> Sizes | None:
    side, channels = _between(point[0], 7, 112), 16 * _between(point[1], 1, 64)
    window = 3 + 2 * int(3 * point[2])
    fits = 4 * side**2 * channels <= reach.elements
    return {"S": side, "C": channels, "K": window, "P": window // 2} if fits else None


@dataclass(frozen=True)
class Pattern:
    """Nodes in ONNX's text syntax.

    A weight's name starts with w, and a result's with y. The weights wi and wu are bytes.
    """

    sizes: Callable[[Point, Reach], Sizes | None]
    operands: str
    nodes: str


_NORMALISE = "v = ReduceMean(q, last) e = Add(v, eps) s = Sqrt(e) n = Div(d, s) z = Mul(n, w)"
PATTERNS = (
    Pattern(_product, "x[M,K] w[K,N] wb[N]", "p = MatMul(x, w) q = Add(p, wb) y = Relu(q)"),
    Pattern(
        _rows,
        "x[R,C]",
        "m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)",
    ),
    Pattern(
        _rows,
        "x[R,C] r[R,C] w[C] wb[C]",
        "a = Add(x, r) m = ReduceMean(a, last) d = Sub(a, m) q = Mul(d, d) "
        f"{_NORMALISE} y = Add(z, wb)",
    ),
    Pattern(
        _attention,
        "q[1,H,S,D] k[1,H,L,D] v[1,H,L,D]",
        "t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) z = Mul(s, eighth) p = Softmax(z) "
        "y = MatMul(p, v)",
    ),
    Pattern(
        _rows,
        "a[R,C] wb[C]",
        "x = Add(a, wb) d = Div(x, root2) e = Erf(d) p = Add(e, one) q = Mul(x, p) "
        "y = Mul(q, half)",
    ),
    Pattern(
        _image, "x[1,C,S,S] w[F,C,K,K] wb[F]", "c = Conv<pads=[P,P,P,P]>(x, w, wb) y = Relu(c)"
    ),
    Pattern(_layer, "x[1,M,K] w[K,N] wb[N]", "p = MatMul(x, w) y = Add(p, wb)"),
    Pattern(_rows, "x[R,C] u[R,C]", "s = Sigmoid(x) q = Mul(x, s) y = Mul(q, u)"),
    Pattern(_rows, "d[R,C] w[C]", f"q = Pow(d, two) {_NORMALISE} y = Tanh(z)"),
    Pattern(
        _rows, "x[R,C] labels[R]", "l = LogSoftmax(x) y = NegativeLogLikelihoodLoss(l, labels)"
    ),
    Pattern(
        _planes,
        "x[1,C,S,S] w[C,1,K,K] wb[C]",
        "c = Conv<group=C, pads=[P,P,P,P]>(x, w, wb) h = HardSwish(c) g = GlobalAveragePool(h) "
        "z = Mul(h, g) m = MaxPool<kernel_shape=[3,3], strides=[2,2]>(z) "
        "y = Transpose<perm=[0,2,3,1]>(m)",
    ),
    Pattern(
        _attention,
        "a[1,S,H,D] b[1,L,H,D] c[1,L,H,D]",
        "q = Transpose<perm=[0,2,1,3]>(a) t = Transpose<perm=[0,2,3,1]>(b) "
        "v = Transpose<perm=[0,2,1,3]>(c) s = MatMul(q, t) z = Mul(s, eighth) p = Softmax(z) "
        "o = MatMul(p, v) y = Transpose<perm=[0,2,1,3]>(o)",
    ),
    Pattern(
        _attention,
        "x[1,L,H,D]",
        "t = Transpose<perm=[0,2,1,3]>(x) n = IsNaN(t) g = Where(n, one, t) "
        "a, b = Split<axis=-1>(g, halves) m = Neg(b) y = Concat<axis=-1>(m, a)",
    ),
    Pattern(
        _rows,
        "x[R,C]",
        "c = Pow(x, three) k = Mul(c, cubic) s = Add(x, k) u = Mul(s, slope) t = Tanh(u) "
        "p = Add(t, one) h = Mul(x, half) y = Mul(h, p)",
    ),
    Pattern(
        _cache,
        "q[1,H,1,D] a[1,H,L,D] b[1,H,1,D] c[1,H,L,D] d[1,H,1,D]",
        "yk = Concat<axis=2>(a, b) yv = Concat<axis=2>(c, d) t = Transpose<perm=[0,1,3,2]>(yk) "
        "s = MatMul(q, t) z = Mul(s, eighth) p = Softmax(z) y = MatMul(p, yv)",
    ),
)
QUANTISED = (
    Pattern(
        _thin,
        "x[1,M,K] wu[N,B,16] w[N,B] wb[N]",
        "p = com.microsoft.MatMulNBits<K=K, N=N, bits=4, block_size=32, accuracy_level=A>"
        "(x, wu, w) y = Add(p, wb)",
    ),
    Pattern(
        _thin,
        "x[1,M,K] wi[K,N] wb[N]",
        "q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, wi, z) c = Cast<to=1>(p) "
        "t = Mul(s, eighth) m = Mul(c, t) y = Add(m, wb)",
    ),
)
DTYPES = {"wi": np.int8, "wu": np.uint8}


def _mirrored(index: int, base: int) -> float:
    """Return the index's digits in reverse, as a fraction."""
    return (index % base + _mirrored(index // base, base)) / base if index else 0.0


def _points(offset: int) -> Iterator[Point]:
    """Yield Halton's sequence, which fills the cube evenly."""
    for index in itertools.count(offset + 1):
        yield [_mirrored(index, base) for base in (3, 5, 7, 11)]


def _instantiate(pattern: Pattern, sizes: Sizes, opset: int, noise: np.ndarray) -> Piece:
    def bind(text: str) -> str:
        return re.sub(r"\b[A-Z]\b(?!=)", lambda letter: str(sizes[letter[0]]), text)

    inputs: Arrays = {}
    stored = {name: np.array(value, noise.dtype) for name, value in CONSTANTS.items()}
    stored |= {"last": np.array([-1]), "halves": np.full(2, sizes.get("E", 0))}
    for name, dims in re.findall(r"(\w+)\[(.*?)\]", bind(pattern.operands)):
        shape = [int(size) for size in dims.split(",")]
        array = np.zeros(shape, np.int64) if name == "labels" else np.resize(noise, shape)
        if name in DTYPES:
            array = (16 * array).astype(np.int8).view(DTYPES[name])
        (stored if name.startswith("w") else inputs)[name] = array
    nodes = onnx.parser.parse_graph(f"g () => () {{ {bind(pattern.nodes)} }}").node
    read = {name for node in nodes for name in node.input}
    tensors = [onnx.numpy_helper.from_array(stored[name], name) for name in stored if name in read]
    opsets = [onnx.helper.make_opsetid("", opset)]
    version = onnx.helper.find_min_ir_version_for(opsets)
    opsets += [onnx.helper.make_opsetid(node.domain, 1) for node in nodes if node.domain]
    results = [name for node in nodes for name in node.output if name.startswith("y")]
    like = onnx.helper.make_model(onnx.GraphProto(), opset_imports=opsets, ir_version=version)
    return Piece(model_like(like, nodes, inputs, results, tensors), inputs)


def spread(reach: Reach) -> Iterator[Piece]:
    """Yield each pattern in turn, at ever more sizes."""
    noise = np.random.default_rng(0).standard_normal(65521, np.float32)
    patterns = PATTERNS + QUANTISED * reach.quantised
    # Each starts elsewhere, so that the nodes that patterns share are timed at more sizes.
    streams = [
        filter(None, map(pattern.sizes, _points(1000 * index), itertools.repeat(reach)))
        for index, pattern in enumerate(patterns)
    ]
    for opset, dtype in itertools.cycle(itertools.product(OPSETS, reach.dtypes)):
        for pattern, stream in zip(patterns, streams, strict=True):
            yield _instantiate(pattern, next(stream), opset, noise.astype(dtype))
