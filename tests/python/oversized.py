"""Small files that ask for much. ONNX is written field by field: protobuf refuses the deep ones."""

import struct

FLOAT, INT64, BOOL = 1, 7, 9


def varint(number):
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def fields(number, values):
    return b"".join(field(number, value) for value in values)


def node(op, inputs, outputs, *attributes):
    """An operator in lower case is a local function."""
    domain = field(7, "local" if op.islower() else "")
    return fields(1, inputs) + fields(2, outputs) + field(4, op) + fields(5, attributes) + domain


def value(name, dims, dtype=FLOAT):
    sizes = fields(1, [field(1 if isinstance(dim, int) else 2, dim) for dim in dims])
    return field(1, name) + field(2, field(1, field(1, dtype) + field(2, sizes)))


def weight(name, dims, dtype, raw):
    return fields(1, dims) + field(2, dtype) + field(8, name) + field(9, raw)


def graph(nodes, outputs, inputs=(), weights=()):
    named = [field(1, name) for name in outputs]
    return fields(1, nodes) + fields(5, weights) + fields(11, inputs) + fields(12, named)


def model(main, functions=(), domains=("local",)):
    imports = [field(2, 17), *(field(1, domain) + field(2, 1) for domain in domains)]
    return field(1, 8) + field(7, main) + fields(8, imports) + fields(25, functions)


def text(*statements):
    return "\n".join(["fuseplan 1", *statements, ""]).encode()


X = value("x", ["n", 4])
RELU = node("Relu", ["x"], ["y"])


def names(prefix, count):
    return [f"{prefix}{i}" for i in range(count)]


def chain(count, step, start="x"):
    """Statements that apply `step`, in which {x} is the operand and {i} the position."""
    operands = [start, *names("v", count)]
    steps = (f"v{i} = {step.format(x=operands[i], i=i)}" for i in range(count))
    return "\n".join([*steps, f"output {operands[-1]}"])


def sum_of(prefix, count):
    return f"({' + '.join(names(prefix, count))})"


# ---- Nesting -------------------------------------------------------------------------------------


def call_tree(depth, calls_each, *extra_nodes):
    """Functions `depth` deep. The innermost has a Relu and the extra nodes."""

    def function(level, nodes):
        head = field(1, f"f{level}") + field(10, "local") + field(4, "x") + field(5, "y")
        return head + fields(7, nodes)

    def calls(level):
        edges = ["x", *names("v", calls_each - 1), "y"]
        return [node(f"f{level}", [edges[i]], [edges[i + 1]]) for i in range(calls_each)]

    outer = [function(level, calls(level + 1)) for level in range(1, depth)]
    main = graph([node("f1", ["x"], ["y"])], ["y"], [X])
    return model(main, [*outer, function(depth, [RELU, *extra_nodes])])


def branches(depth, otherwise):
    """Ifs in each other's first branch, which is taken. `otherwise` makes the `e` of the second."""
    nodes = [RELU]
    for _ in range(depth):
        bodies = {"then_branch": graph(nodes, ["y"]), "else_branch": graph([otherwise], ["e"])}
        nodes = [
            node("If", ["true"], ["y"], *(field(1, k) + field(6, g) for k, g in bodies.items()))
        ]
    weights = [weight("true", [], BOOL, b"\1"), weight("one", [1], INT64, struct.pack("<q", 1))]
    return model(graph(nodes, ["y"], [X], weights))


def live_branches(depth):
    return branches(depth, node("Neg", ["x"], ["e"]))


def dead_branches(depth):
    return branches(depth, node("Squeeze", ["x", "one"], ["e"]))


def bodies(depth, innermost="y = relu(x)"):
    return text(
        "input x: f32[n]", "y = call() {" * depth, innermost, "output y }\n" * depth, "output y"
    )


def loops(depth, carried, width):
    """Each loop learns that one more of its values grows on each pass over its body."""
    values = names("c", carried)
    head = f"{', '.join(names('r', carried))} = loop(trips, _{', x' * carried}) {{"
    head += "".join(f"input {name}\n" for name in ["i", "go", *values])
    tail = f"grown = concat(c0, c0)\noutput go, {', '.join(values[1:])}, grown }}\n"
    innermost = "\n".join(f"q{i} = sum(c0{', c0' * 9})" for i in range(width))
    return text("input x: f32[2]; input trips: i64[]", head * depth, innermost, tail * depth)


# ---- Sizes ---------------------------------------------------------------------------------------


def sized(*sizes):
    return text(f"input x: f32[{', '.join(sizes)}]", chain(2, "relu({x})"))


def nested_size(depth):
    return "(a + b//" * depth + "c" + ")" * depth


def doubling_size(steps, length):
    """Each step uses both earlier sizes, so their text doubles. Then a chain of that length."""
    step = "t{0} = index_select(s{0}, [1, 0]); p{0} = add(t{0}, [1, 2]); s{1} = div(s{0}, p{0})"
    return text(
        "input x: f32[n, m]; s0 = shape(x)",
        *(step.format(i, i + 1) for i in range(steps)),
        f"y = full(s{steps})",
        chain(length, "relu({x})", "y"),
    )


def many_symbols(count):
    return model(graph([], ["x0"], [value(name, [""] * 16) for name in names("x", count)]))


def split_by_unknown_sizes(count):
    nodes = [
        node("Concat", ["k"] * count, ["sizes"], field(1, "axis") + field(3, 0)),
        node("Split", ["x", "sizes"], names("part", count)),
    ]
    return model(graph(nodes, ["part0"], [X, value("k", [1], INT64)]))


# ---- Counts --------------------------------------------------------------------------------------


def one_node(*nodes, x=X, **options):
    return model(graph(nodes, ["y"], [x]), **options)


def empty_nodes(count):
    return model(graph([RELU], ["y"], [X]) + field(1, b"") * count)


def splats(count, elements):
    return text(*(f"weight w{i}: u8[{elements}] = 1" for i in range(count)), "output w0")


def gelus_of_large_constants(count):
    constants = {"root": 2**0.5, "half": 0.5, "one": 1}
    step = "mul(m{i}, half); d{i} = div({x}, root); e{i} = erf(d{i}); a{i} = add(e{i}, one)"
    return text(
        "input x: f32[2**20]",
        *(f"weight {name}: f32[2**20] = {number}" for name, number in constants.items()),
        chain(count, step + "; m{i} = mul({x}, a{i})"),
    )


def listed_sequence(count):
    return text(f"input x: sequence({'f32[n], ' * count}) of f32[n]", "output x")


def distinct_fusions_and_imports(fusions, imports):
    nodes = []
    for i in range(fusions):
        alpha = field(1, "alpha") + b"\x15" + struct.pack("<f", i + 2)
        nodes.append(node("LeakyRelu", [f"d{i - 1}" if i else "x"], [f"a{i}"], alpha))
        nodes += [node("Neg", [f"a{i}"], [f"b{i}"]), node("Trilu", [f"b{i}"], [f"t{i}"])]
        nodes.append(node("CumSum", [f"t{i}", "axis"], [f"d{i}"]))
    inputs = [value("x", [64, 64]), value("axis", [], INT64)]
    return model(graph(nodes, [f"d{fusions - 1}"], inputs), domains=names("d" * 300, imports))
