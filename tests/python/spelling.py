"""A short way to write the cases for patterns that are spelled out in small ops."""

from legality import Case

CONSTANTS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "six": 6,
    "zero": 0,
    "root2": 1.4142135,
    "root_half": 0.70710677,
    "slope": 0.7978846,
    "weight": 0.044715,
    "both": 0.035677408,
    "eight": 8,
    "eighth": 0.125,
    "minus_half": -0.5,
    "eps": 0.01,
    "sixth": 0.16666667,
}
AXES = {"first": 0, "second": 1, "last": -1}


def graph(body, inputs="float[2,8] x", result="float[2,8] y", dtype="float", stored="", **changed):
    """`body` has a `;` between nodes, and may read the constants and axes above."""
    words = body.replace("(", " ").replace(")", " ").replace(",", " ").split()
    numbers = {**CONSTANTS, **changed}.items()
    used = [f"{dtype} {name} = {{{value}}}" for name, value in numbers if name in words]
    used += [f"int64[1] {name} = {{{axis}}}" for name, axis in AXES.items() if name in words]
    initializers = ", ".join(used + [stored] * bool(stored))
    nodes = body.replace(";", "\n")
    return f"g ({inputs}) => ({result}) {f'<{initializers}>' * bool(initializers)} {{ {nodes} }}"


def whole(name, kind, body, **options):
    """All nodes of `body` are one fusion of `kind`."""
    nodes = " ".join(node.split("=")[0] for node in body.split(";"))
    return Case(name, graph(body, **options), fused=((kind, nodes),))


def near_miss(name, kind, reason, body, **options):
    """There is no `kind`, and a refusal of the last node says why."""
    return Case(name, graph(body, **options), refused=((reason, "y"),), never=(kind,))
