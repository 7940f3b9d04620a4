"""Rotary embeddings: halves or neighbours, of a whole row or of its start."""

import re

from legality import Case
from spelling import graph

LISTS = {
    **{f"at{index}": (index,) for index in (0, 1, 2, 4, 8)},
    "fours": (4, 4),
    "pairs": (1, 2, 3, 4, 2),
    "rows": (1, 2, 3, 8),
    "row": (3, 8),
}
X = "float[1,2,3,8] x"
ANGLES = X + ", float[3,4] f"
NARROW = X + ", float[3,4] cos, float[3,4] sin"

TABLES = "cos = Cos(e); sin = Sin(e); "
TWICE = "e = Concat<axis=-1>(f, f); " + TABLES
EACH_TWICE = "u = Unsqueeze(f, last); r = Concat<axis=-1>(u, u); e = Reshape(r, row); " + TABLES

HALVES = "a = Slice(x, at0, at4, last); b = Slice(x, at4, at8, last); "
NEIGHBOURS = "a = Slice(x, at0, at8, last, at2); b = Slice(x, at1, at8, last, at2); "
PICKED = "v = Reshape(x, pairs); a = Gather<axis=-1>(v, i0); b = Gather<axis=-1>(v, i1); "

JOIN = "{y} = Concat<axis=-1>({a}, {b})"
STACK = (
    "{a}1 = Unsqueeze({a}, last); {b}1 = Unsqueeze({b}, last); j = Concat<axis=-1>({a}1, {b}1); "
    "{y} = Reshape(j, rows)"
)
PRODUCTS = (
    "ac = Mul(a, cos); bs = Mul(sin, b); bc = Mul(b, cos); as = Mul(a, sin); "
    "p = Sub(ac, bs); q = Add(as, bc); "
)


def turned(join, negation="n = Neg(b)", a="n", b="a"):
    joined = join.format(y="t", a=a, b=b)
    return f"{negation}; {joined}; p = Mul(x, cos); q = Mul(sin, t); y = Add(p, q)"


def stored_tables(rows):
    values = ", ".join(str(value) for row in rows for value in row)
    return f"float[3,8] cos = {{{values}}}, float[3,8] sin = {{{values}}}"


def model(body, inputs, stored=""):
    words = re.findall(r"\w+", body)
    used = [
        f"int64[{len(values)}] {name} = {{{', '.join(map(str, values))}}}"
        for name, values in LISTS.items()
        if name in words
    ]
    used += [f"int64 i{index} = {{{index}}}" for index in (0, 1) if f"i{index}" in words]
    stored = ", ".join(used + [stored] * bool(stored))
    return graph(body, inputs, "float[1,2,3,8] y", stored=stored, minus_one=-1)


def fuses(name, tables, body, inputs=ANGLES, stored="", but="", kernels=None):
    nodes = {re.match(r"\s*(\w+)", node)[1] for node in body.split(";")} - set(but.split())
    fused = (("rope", " ".join(sorted(nodes))),)
    return Case(f"L23_{name}", model(tables + body, inputs, stored), fused=fused, kernels=kernels)


def misses(name, body, inputs=ANGLES, stored=""):
    refused = (("rope", "y"),)
    return Case(f"L23_{name}", model(body, inputs, stored), refused=refused, never=("rope",))


EQUAL = [[row + 0.5, -1, 2, 0.25] * 2 for row in range(3)]
UNEQUAL = [*EQUAL[:2], [*EQUAL[2][:7], 0.75]]
PARTIAL = (
    "z = Slice(x, at0, at4, last); a = Slice(z, at0, at2, last); b = Slice(z, at2, at4, last); "
    "n = Neg(b); t = Concat<axis=-1>(n, a); p = Mul(z, cos); q = Mul(t, sin); o = Add(p, q); "
    "rest = Slice(x, {}); y = Concat<axis=-1>(o, rest)"
)

CASES = [
    fuses("halves", TWICE, HALVES + turned(JOIN)),
    fuses("halves_by_split", TWICE, "a, b = Split<axis=-1>(x, fours); " + turned(JOIN)),
    fuses("negated_by_mul", TWICE, HALVES + turned(JOIN, "n = Mul(b, minus_one)")),
    fuses("stored_tables", "", HALVES + turned(JOIN), X, stored_tables(EQUAL)),
    fuses(
        "folded_tables",
        TWICE,
        HALVES + turned(JOIN),
        X,
        "float[3,4] f = {0, 0, 0, 0, 1, 0.5, 0.25, 0.125, 2, 1, 0.5, 0.25}",
    ),
    fuses("neighbours", EACH_TWICE, NEIGHBOURS + turned(STACK)),
    fuses("neighbours_by_gather", EACH_TWICE, PICKED + turned(STACK), kernels={"rope": {}}),
    fuses("joined_halves", "", HALVES + PRODUCTS + JOIN.format(y="y", a="p", b="q"), NARROW),
    fuses(
        "joined_neighbours",
        "",
        PICKED + PRODUCTS + STACK.format(y="y", a="p", b="q"),
        NARROW,
        but="y",
    ),
    fuses("partial", TWICE, PARTIAL.format("at4, at8, last"), X + ", float[3,2] f"),
    Case(
        "L23_partial_with_another_rest",
        model(TWICE + PARTIAL.format("at1, at8, last, at2"), X + ", float[3,2] f"),
        refused=(("rope", "rest y"),),
    ),
    misses("unequal_halves", HALVES + turned(JOIN), X, stored_tables(UNEQUAL)),
    misses("unknown_tables", HALVES + turned(JOIN), NARROW.replace("3,4", "3,8")),
    misses("halves_with_tables_for_neighbours", EACH_TWICE + HALVES + turned(JOIN)),
    misses("neighbours_with_tables_for_halves", TWICE + NEIGHBOURS + turned(STACK)),
    misses("cut_as_neighbours_joined_as_halves", TWICE + NEIGHBOURS + turned(JOIN)),
    misses("cut_as_halves_joined_as_neighbours", EACH_TWICE + HALVES + turned(STACK)),
    misses("the_other_sign", TWICE + HALVES + turned(JOIN, "n = Neg(a)", "b", "n")),
    misses("halves_not_swapped", TWICE + HALVES + turned(JOIN, "n = Neg(a)", "n", "b")),
    misses(
        "sines_of_other_positions",
        HALVES + PRODUCTS + JOIN.format(y="y", a="p", b="q"),
        X + ", float[3,4] cos, float[2,1,4] sin",
    ),
]
