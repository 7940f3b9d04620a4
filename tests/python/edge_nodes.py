"""Random single nodes with arguments at the edges of what ONNX Runtime runs.

Each maker draws its node from `rng`, and the shapes of its inputs from `size`, so that one node can
be tried at several sizes. In the node's text, `x0`, `x1`... are those inputs, `y` is the result,
and a literal such as `int64[1]{3}` stands for a Constant node.

A few operators are spared the inputs, mostly empty ones, on which the runtime crashes.
"""

from dataclasses import dataclass

FAR = 2**63 - 1
MAKERS = []


@dataclass
class Node:
    text: str
    shapes: list
    opset: int = 19
    dtypes: tuple = ()  # of the first inputs; the others are floats


def maker(function):
    MAKERS.append(function)
    return function


def ints(values, dtype="int64"):
    return f"{dtype}[{len(values)}]{{{', '.join(map(str, values))}}}"


def some(rng, **attributes):
    """About half of the attributes, as text."""
    return [f"{name} = {value}" for name, value in attributes.items() if rng.random() < 0.5]


def call(operator, attributes, *operands):
    listed = f"<{', '.join(attributes)}>" if attributes else ""
    return f"y = {operator}{listed}({', '.join(operands)})"


def window(rng, kernel, **more):
    rank = len(kernel)
    padding = rng.choice(["", "pads", "pads", "VALID", "SAME_UPPER", "SAME_LOWER"])
    attributes = some(
        rng,
        strides=[rng.randint(1, 4) for _ in kernel],
        dilations=[rng.randint(1, 3) for _ in kernel],
        **more,
    )
    if padding == "pads" or rng.random() < 0.1:
        attributes.append(f"pads = {[rng.randint(0, kernel[i % rank]) for i in range(2 * rank)]}")
    if padding.isupper():
        attributes.append(f'auto_pad = "{padding}"')
    return attributes


def kernel_of(rng):
    return [rng.randint(1, 4) for _ in range(rng.choice([1, 1, 2]))]


@maker
def pool(rng, size):
    kernel = kernel_of(rng)
    attributes = [f"kernel_shape = {kernel}", *window(rng, kernel, ceil_mode=1)]
    operator = rng.choice(["MaxPool", "AveragePool", "LpPool"])
    return Node(call(operator, attributes, "x0"), [[size(2), 1, *(size() for _ in kernel)]])


@maker
def global_pool(rng, size):
    operator = rng.choice(["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
    return Node(call(operator, [], "x0"), [[size(3) for _ in range(rng.randint(2, 4))]])


@maker
def convolution(rng, size):
    kernel = kernel_of(rng)
    attributes = window(rng, kernel, kernel_shape=kernel)
    shapes = [[size(2), size(2), *(size() for _ in kernel)], [size(2), size(2), *kernel]]
    return Node(call("Conv", attributes, "x0", "x1"), shapes)


@maker
def transposed_convolution(rng, size):
    kernel = kernel_of(rng)
    attributes = window(rng, kernel, output_padding=[rng.randint(0, 2) for _ in kernel])
    if rng.random() < 0.3:
        wanted = [1, 1][: rng.choice([0, 0, 2])] + [rng.randint(0, 12) for _ in kernel]
        attributes.append(f"output_shape = {wanted}")
    shapes = [[size(2), 1, *(size() for _ in kernel)], [1, 1, *kernel]]
    return Node(call("ConvTranspose", attributes, "x0", "x1"), shapes)


@maker
def unpool(rng, size):
    kernel = rng.randint(1, 3)
    attributes = some(rng, strides=[rng.randint(1, 3)], pads=[rng.randint(0, 1), rng.randint(0, 1)])
    wanted = [ints([1, 1, rng.randint(0, 20)])] if rng.random() < 0.4 else []
    shape = [1, 1, size()]
    text = call("MaxUnpool", [f"kernel_shape = [{kernel}]", *attributes], "x1", "x0", *wanted)
    return Node(text, [shape, shape], dtypes=("int64",))


def bound(rng):
    far = [FAR, FAR - 1, -FAR, -FAR - 1, 2**31 - 1, 2**31, -(2**31), 2**31 - 2]
    return rng.choice(far) if rng.random() < 0.4 else rng.randint(-7, 7)


@maker
def slicing(rng, size):
    step = rng.choice([1, 2, 3, -1, -1, -2, -3, FAR, -FAR, 2**31])
    start, end = (rng.choice([ints([bound(rng)])] * 4 + ["n", "minus"]) for _ in range(2))
    node = call("Slice", [], "x0", start, end, ints([rng.choice([0, -2])]), ints([step]))
    return Node(f"n = Shape(x1) minus = Neg(n) {node}", [[size(), size(2)], [size()]])


@maker
def old_slicing(rng, size):
    attributes = [f"starts = [{bound(rng)}]", f"ends = [{bound(rng)}]"]
    return Node(call("Slice", attributes, "x0"), [[size(), size(2)]], 9)


@maker
def resize(rng, size):
    scale = rng.choice([0.1, 0.3, 0.5, 0.6, 0.7, 1 / 3, 1, 1.1, 1.5, 1.7, 2, 2.3, 3])
    mode = rng.choice(["half_pixel", "align_corners", "tf_crop_and_resize"])
    attributes = [f'coordinate_transformation_mode = "{mode}"']
    region = ints([0, 0.25, 1, 0.75], "float") if "crop" in mode else '""'
    if rng.random() < 0.6:
        operands = [ints([1, scale], "float")]
    else:
        operands = ['""', ints([rng.randint(0, 5), rng.randint(0, 9)])]
        policy = rng.choice(["stretch", "not_larger", "not_smaller"])
        attributes.append(f'keep_aspect_ratio_policy = "{policy}"')
    return Node(call("Resize", attributes, "x0", region, *operands), [[size(3), size(40)]])


@maker
def scaled_size(rng, size):
    operator = rng.choice(["Mul", "Div"])
    factor = rng.choice([0.1, 0.3, 0.6, 0.7, 1 / 3, 1.1, 1.5, 3, 7, 49])
    text = f"""n = Shape(x0) real = Cast<to = 1>(n) scaled = {operator}(real, float{{{factor}}})
               rounded = {rng.choice(["Floor", "Ceil", "Identity"])}(scaled)
               whole = Cast<to = 7>(rounded) y = ConstantOfShape(whole)"""
    return Node(text, [[size(100)]])


@maker
def split(rng, size):
    parts, opset = rng.randint(1, 4), rng.choice([13, 18])
    results = ["y" if i == parts - 1 else f"part{i}" for i in range(parts)]
    rng.shuffle(results)
    listed = f", {ints([rng.randint(0, 3) for _ in results])}" if rng.random() < 0.3 else ""
    count = f"<num_outputs = {parts}>" if opset == 18 and not listed else ""
    return Node(f"{', '.join(results)} = Split{count}(x0{listed})", [[size(), size(2)]], opset)


@maker
def sequence(rng, size):
    cuts = [[], [f"int64{{{rng.randint(1, 4)}}}"], [ints([rng.randint(0, 3), rng.randint(0, 3)])]]
    cut = call("SplitToSequence", some(rng, keepdims=0), "x0", *rng.choice(cuts))
    made = rng.choice([cut, cut, "y = SequenceConstruct(x0, x1)"]).replace("y =", "items =")
    used = rng.choice(
        [
            call("SequenceAt", [], "items", f"int64{{{rng.choice([0, 1, -1])}}}"),
            call("ConcatFromSequence", ["axis = 0", *some(rng, new_axis=1)], "items"),
        ]
    )
    return Node(f"{made} {used}", [[size(), size(2)], [size(2), size(2)]])


@maker
def counting(rng, size):
    dtype = rng.choice(["int64", "int32", "float", "double"])
    steps = [1, 2, 3, -1, -2] + ([0.1, 0.3, -0.7, 0.25] if dtype in ("float", "double") else [])
    to = {"int64": 7, "int32": 6, "float": 1, "double": 11}[dtype]
    ends = [rng.choice([f"{dtype}{{{rng.randint(-6, 9)}}}", "n"]) for _ in range(2)]
    node = call("Range", [], *ends, f"{dtype}{{{rng.choice(steps)}}}")
    return Node(f"count = Size(x0) n = Cast<to = {to}>(count) {node}", [[size()]])


@maker
def pad(rng, size):
    mode = rng.choice(["constant", "constant", "edge", "reflect", "wrap"])
    pads = ints([rng.randint(-3, 3) for _ in range(4)])
    return Node(call("Pad", [f'mode = "{mode}"'], "x0", pads), [[size(4), size()]])


@maker
def reshape(rng, size):
    """To the input's own sizes in another order or grouping, and to numbers."""
    factors, joined = rng.sample("abc", 3), ""
    if rng.random() < 0.5:
        joined = f"joined = Mul({factors[0]}, {factors[1]})"
        factors = rng.sample(["joined", factors[2]], 2)
    target = [rng.choice([name] * 5 + [ints([-1]), ints([0]), ints([2])]) for name in factors]
    if rng.random() < 0.2:
        target.insert(rng.randint(0, 2), ints([1]))
    text = f"""a = Shape<end = 1>(x0) b = Shape<start = 1, end = 2>(x0) c = Shape<start = 2>(x0)
               {joined} target = Concat<axis = 0>({", ".join(target)})
               {call("Reshape", some(rng, allowzero=1), "x0", "target")}"""
    return Node(text, [[size(3), size(3), size(3)]])


@maker
def view(rng, size):
    text = rng.choice(
        [
            call("Flatten", [f"axis = {rng.randint(-3, 3)}"], "x0"),
            call("Squeeze", [], "x0"),
            call("Squeeze", [], "x0", ints(rng.sample(range(-3, 3), rng.randint(0, 2)))),
            call("Unsqueeze", [], "x0", ints(rng.sample(range(-4, 4), rng.randint(0, 2)))),
            call("Shape", some(rng, start=rng.randint(-5, 5), end=rng.randint(-5, 5)), "x0"),
        ]
    )
    return Node(text, [[size(2), size(2), size(2)]])


@maker
def concat(rng, size):
    count = rng.randint(1, 3)
    operands = [f"x{i}" for i in range(count)]
    text = call("Concat", [f"axis = {rng.randint(0, 1)}"], *operands)
    return Node(text, [[size(2), size(2)] for _ in operands])


@maker
def stretch(rng, size):
    numbers = ints([rng.randint(0, 3) for _ in range(rng.randint(0, 3))])
    text = call(rng.choice(["Expand", "Tile"]), [], "x0", rng.choice(["n", numbers]))
    return Node(f"n = Shape(x1) {text}", [[size(2), size(2)], [size(2), size(2)]])


@maker
def broadcast(rng, size):
    shapes = [[size(2) for _ in range(rng.randint(0, 2))] for _ in range(3)]
    text = rng.choice(
        [
            call(rng.choice(["Add", "Pow", "Less", "PRelu"]), [], "x0", "x1"),
            call(rng.choice(["Sum", "Max", "Mean"]), [], "x0", "x1", "x2"),
            "test = IsNaN(x0) y = Where(test, x1, x2)",
        ]
    )
    return Node(text, shapes)


@maker
def reduction(rng, size):
    names = ["Sum", "Mean", "Max", "Prod", "L2", "LogSumExp"]
    axes = [ints(rng.choices(range(-3, 3), k=rng.randint(0, 2)))] if rng.random() < 0.8 else []
    attributes = some(rng, keepdims=0, noop_with_empty_axes=1)
    text = rng.choice(
        [
            *[call(f"Reduce{rng.choice(names)}", attributes, "x0", *axes)] * 3,
            call("ArgMax", some(rng, keepdims=0, axis=rng.randint(-3, 2)), "x0"),
        ]
    )
    return Node(text, [[size(2), size(2), size(2)]])


@maker
def product(rng, size):
    left, right = ([size(2) for _ in range(rng.randint(1, 3))] for _ in range(2))
    equation = rng.choice(["ij,jk", "ij,ij->i", "...i,...i", "ii,i->i", "bij,bjk->bik", "i,j"])
    flips = some(rng, transA=1, transB=1)
    text = rng.choice(
        [
            call("MatMul", [], "x0", "x1"),
            call("Gemm", flips, "x0", "x1", "x2"),
            call("com.microsoft.FusedMatMul", flips, "x0", "x1"),
            call("Einsum", [f'equation = "{equation}"'], "x0", "x1"),
        ]
    )
    return Node(text, [left, right, [size(2)]])


@maker
def indexing(rng, size):
    axis = [f"axis = {rng.randint(-2, 1)}"]
    text = rng.choice(
        [
            call("Gather", axis, "x1", "x0"),
            call("GatherElements", axis, "x1", "x0"),
            call("GatherND", some(rng, batch_dims=1), "x1", "x0"),
            call("ScatterElements", axis, "x1", "x0", "x2"),
            call("OneHot", axis, "x0", f"float{{{rng.choice([1, 2.7, 3])}}}", "float[2]{0, 1}"),
            call(
                "Compress", axis[: rng.randint(0, 1)], "x1", ints(rng.choices([0, 1], k=2), "bool")
            ),
            f"y, places = TopK<{axis[0]}>(x1, {ints([rng.randint(0, 2)])})",
            "y = NonZero(x1)",
        ]
    )
    indices = [size(2), size(2)]
    return Node(text, [indices, [size(2), size(2)], indices], dtypes=("int64",))


@maker
def loss(rng, size):
    operator = rng.choice(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
    text = call(operator, some(rng, reduction='"none"'), "x1", "x0")
    extra = rng.randint(0, 1)
    shapes = [[size(2) for _ in range(1 + extra)], [size(2), 2, *[size(2)] * extra]]
    return Node(text, shapes, dtypes=("int64",))


@maker
def norm(rng, size):
    text = rng.choice(
        [
            f"y = LayerNormalization<axis = {rng.randint(-2, 2)}>(x0, x1)",
            f"z, y = LayerNormalization<axis = {rng.randint(-2, 2)}>(x0, x1)",
            f"y = SimplifiedLayerNormalization<axis = {rng.randint(-2, 2)}>(x0, x1)",
            "y = BatchNormalization(x0, x1, x1, x1, x1)",
            "y = InstanceNormalization(x0, x1, x1)",
            "y = com.microsoft.SkipLayerNormalization(x0, x2, x1)",
            "z, y = com.microsoft.SkipLayerNormalization(x0, x2, x1)",
            "y = com.microsoft.BiasGelu(x0, x1)",
            "y = com.microsoft.FastGelu(x0, x1)",
        ]
    )
    return Node(text, [[size(2) for _ in range(3)], [size(2)], [size(2) or 1 for _ in range(3)]])


@maker
def image(rng, size):
    block = rng.randint(1, 2)
    text = rng.choice(
        [
            f"y = DepthToSpace<blocksize = {block}>(x0)",
            f"y = SpaceToDepth<blocksize = {block}>(x0)",
            f"y = CenterCropPad<axes = [2, -1]>(x0, {ints([rng.randint(0, 5), 2])})",
            "y = GridSample(x0, x1)",
            "y = Det(x0)",
            f"y = Trilu(x0, int64{{{rng.randint(-3, 3)}}})",
        ]
    )
    return Node(text, [[size(2), size(4), size(4), size(4)], [size(2), size(2), size(2), 2]])


@maker
def fourier(rng, size):
    length = [f"int64{{{rng.randint(1, 6)}}}"][: rng.randint(0, 1)]
    step = f"int64{{{rng.randint(1, 3)}}}"
    text = rng.choice(
        [
            call("DFT", some(rng, onesided=1, inverse=1), "x0", *length),
            call("STFT", some(rng, onesided=0), "x0", step, rng.choice(["x1", '""']), *length),
            "n = Size(x0) y = HannWindow(n)",
        ]
    )
    return Node(text, [[size(2), size(), rng.randint(1, 2)], [1 + size(3)]])


@maker
def recurrent(rng, size):
    operator, gates = rng.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    results = rng.choice(["y", "all, y"])
    text = f'{results} = {operator}<hidden_size = 2>(x0, x1, x2, "", "", x3)'
    width = 1 + size(2)
    shapes = [[1 + size(2), 1 + size(2), width], [1, 2 * gates, width], [1, 2 * gates, 2]]
    return Node(text, [*shapes, [1, 1 + size(2), 2]])


@maker
def loop(rng, size):
    step = rng.choice(["Identity(carried)", "Concat<axis = 0>(carried, x0)", "Add(carried, x1)"])
    going = rng.choice(["Identity(going)", "Not(going)"])
    each = rng.choice(["each", "float[?] each"])
    text = f"""n = Size(x1) {rng.choice(["y, all", "last, y"])} =
        Loop(n, {rng.choice(["bool{1}", "bool{0}", '""'])}, x0) <
        body = step (int64 i, bool going, carried) => (again, next, {each}) {{
            again = {going} next = {step} each = Identity(x0) }}>"""
    return Node(text, [[size(2)], [size(3)]])


@maker
def scan(rng, size):
    text = f"""{rng.choice(["y, all", "last, y"])} =
        Scan(x0, x1) <num_scan_inputs = 1, scan_output_axes = [{rng.randint(0, 1)}],
        body = step (carried, item) => (next, each) {{
            next = Add(carried, item) each = Identity(item) }}>"""
    return Node(text, [[1 + size(2)], [1 + size(2), 1 + size(2)]])


@maker
def attention(rng, size):
    widths = [[size(2), size(2), 4] for _ in range(3)]
    heads = [[size(2), size(2), size(2), 2] for _ in range(3)]
    results = rng.choice(["y", "z, y, v"])
    text, shapes = rng.choice(
        [
            (f"{results} = Attention(x0, x1, x2)", heads),
            (f"{results} = Attention<q_num_heads = 2, kv_num_heads = 2>(x0, x1, x2)", widths),
            (f"{results} = com.microsoft.MultiHeadAttention<num_heads = 2>(x0, x1, x2)", widths),
        ]
    )
    return Node(text, shapes, 23)


@maker
def classifier(rng, size):
    labels, rows = rng.randint(1, 3), rng.randint(1, 3)
    ones = [1.0] * rows
    linear = f"coefficients = {ones * 2}, intercepts = {ones}"
    text = rng.choice(
        [
            f"""{rng.choice(["z, y", "y, z"])} = ai.onnx.ml.LinearClassifier<
                classlabels_ints = {list(range(labels))}, {linear}>(x0)""",
            f"y = ai.onnx.ml.LinearRegressor<targets = {rows}, {linear}>(x0)",
            f"y = ai.onnx.ml.ArrayFeatureExtractor(x0, {ints([0] * labels)})",
            f"y = ai.onnx.ml.OneHotEncoder<cats_int64s = {list(range(labels))}>(x0)",
            f"""z, y = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s = {list(range(labels))},
                nodes_treeids = [0], nodes_nodeids = [0], nodes_featureids = [0],
                nodes_modes = ["LEAF"], nodes_values = [0.0], nodes_truenodeids = [0],
                nodes_falsenodeids = [0], class_treeids = [0], class_nodeids = [0],
                class_ids = [0], class_weights = [1.0]>(x0)""",
        ]
    )
    return Node(text, [[size(2), 2][-rng.randint(1, 2) :]])
