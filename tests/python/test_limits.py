"""The limits of docs/limits.md, and files that are small but ask for much, under caps."""

import json
import string

import pytest

import oversized as o
from oversized import node, one_node, text
from support import RELEASE_TOOL, run, with_target

# The time is against a hang: each run takes a fraction of it.
CAPS = "ulimit -v 1048576 && ulimit -t 20 && ulimit -s 256 && ulimit -f 65536"
COMMANDS = ["plan", "cost", "fuse"]
LONGEST_NAME = "n" * 16384
STEPS = "working out its sizes takes more than the limit"
EXPANSION = "functions expand to more than the limit"


@pytest.fixture
def capped(tmp_path):
    """Runs a command of the release tool on these contents. It must not run out of memory."""

    def run_capped(command, contents, *options):
        path = tmp_path / "model"
        path.write_bytes(contents)
        fused = tmp_path / ("fused.fp" if contents.startswith(b"fuseplan") else "fused.onnx")
        options = options or (["-o", fused] if command == "fuse" else ["--format", "json"])
        script = f'{CAPS} && exec "$0" "$@"'
        words = with_target((command, path, *options), "cpu")
        result = run("-c", script, RELEASE_TOOL, *words, tool="/bin/sh")
        assert "out of memory" not in result.stderr
        return result

    return run_capped


def refusal(result):
    """One line, which names the file and gives advice."""
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert "; " in line.partition("/model:")[2]
    return line


# A model of any extent, the limit on that extent, and the refusal.
EDGES = {
    "onnx subgraphs": (o.live_branches, 64, "more than 64 deep"),
    "onnx calls": (lambda n: o.call_tree(n, 1), 64, "more than 64 deep"),
    "onnx imports": (lambda n: one_node(o.RELU, domains=o.names("d", n - 1)), 1024, "1025 opsets"),
    "onnx names": (lambda n: one_node(o.RELU, node("Neg", ["x"], ["n" * n])), 16384, "16385 bytes"),
    "onnx operators": (lambda n: one_node(node("N" * n, ["x"], ["y"])), 16384, "16385 bytes"),
    "text bodies": (o.bodies, 64, "more than 64 deep"),
    "text rank": (lambda n: o.sized(*["1"] * n), 16, "at most 16 axes"),
    "text names": (lambda n: text(f"input {'n' * n}: f32[]"), 16384, "16385 bytes"),
    "text size names": (lambda n: o.sized("n" * n), 255, "at most 255 bytes"),
    "text parentheses": (lambda n: o.sized("(" * n + "n" + ")" * n), 200, "nests too deeply"),
    "text sequences": (o.listed_sequence, 256, "at most 256 items"),
    "text one fill": (lambda n: o.splats(1, n), 2**20, "at most 1048576 elements each"),
    "text all fills": (lambda n: o.splats(n, 2**20), 16, "16777216 in all"),
}


@pytest.mark.parametrize(("make", "limit", "message"), EDGES.values(), ids=EDGES)
def test_a_model_may_reach_a_limit_and_not_pass_it(capped, make, limit, message):
    for command in COMMANDS:
        result = capped(command, make(limit))
        assert result.returncode == 0, result.stderr
    assert message in refusal(capped("plan", make(limit + 1)))


def in_each_call(*nodes):
    return o.call_tree(16, 2, *nodes)


EMPTY_SUBGRAPHS = o.field(1, "bodies") + o.fields(11, [b""] * 20_000)
LONG_LIST = o.field(1, "perm") + o.field(8, bytes(50_000)) + o.field(20, 7)

# The command, the model, and the refusal.
REFUSED = {
    "nodes": ("plan", lambda: o.empty_nodes(10_000_000), "limit of 10000000 nodes"),
    "subgraphs": ("plan", lambda: o.live_branches(1000), "more than 64 deep"),
    "bodies": ("plan", lambda: o.bodies(100_000), "more than 64 deep"),
    "parentheses": ("plan", lambda: o.sized(o.nested_size(100_000)), "nests too deeply"),
    "fill": ("plan", lambda: o.splats(1, "2**60"), "at most 1048576 elements"),
    "overflow": ("cost", lambda: o.sized("2**40", "2**40"), "does not fit 64 bits"),
    "calls": ("plan", lambda: o.call_tree(64, 2), EXPANSION),
    "results in calls": (
        "plan",
        lambda: in_each_call(node("N", [], o.names("r", 9000))),
        EXPANSION,
    ),
    "operands in calls": ("plan", lambda: in_each_call(node("N", ["x"] * 20_000, [])), EXPANSION),
    "names in calls": ("plan", lambda: in_each_call(node("N", [], [LONGEST_NAME])), EXPANSION),
    "graphs in calls": (
        "plan",
        lambda: in_each_call(node("N", [], [], EMPTY_SUBGRAPHS)),
        EXPANSION,
    ),
    "lists in calls": ("plan", lambda: in_each_call(node("N", [], [], LONG_LIST)), EXPANSION),
    "arithmetic": ("plan", lambda: o.sized(o.sum_of("a", 1000) + " + 1" * 50_000), STEPS),
    "loops": ("plan", lambda: o.loops(64, 20, 15_000), STEPS),
    "long sizes": ("cost", lambda: o.doubling_size(12, 3000), STEPS),
    "dead branches": ("fuse", lambda: o.dead_branches(40), "branches that cannot run"),
}


@pytest.mark.parametrize(("command", "make", "message"), REFUSED.values(), ids=REFUSED)
def test_far_past_a_limit(capped, command, make, message):
    assert message in refusal(capped(command, make()))


NOTE = o.field(1, "__note") + o.field(3, 1)

# Each takes time or memory quadratic in its size, or worse, if it is handled naively.
TAKEN = {
    "operands": lambda: one_node(node("Sum", ["x"] * 100_000, ["y"])),
    "attributes": lambda: one_node(node("Relu", ["x"], ["y"], *[NOTE] * 100_000)),
    "calls": lambda: o.call_tree(14, 2),
    "symbols": lambda: o.many_symbols(1500),
    "split": lambda: o.split_by_unknown_sizes(10_000),
    "imports": lambda: o.distinct_fusions_and_imports(500, 1000),
    "dead branches": lambda: o.dead_branches(8),
    "large constants": lambda: o.gelus_of_large_constants(100),
    "large tensors": lambda: o.sized("2**25", "2**25"),
    "long sequence": lambda: text("input x: f32[2**40]", "y = split_to_sequence(x)", "output y"),
    "many terms": lambda: o.sized(o.sum_of("a", 32), o.sum_of("b", 32)),
    "deep size in deep bodies": lambda: o.bodies(64, f"y: f32[{o.nested_size(100)}] = opaque(x)"),
}


@pytest.mark.parametrize("make", TAKEN.values(), ids=TAKEN)
def test_within_the_limits(capped, make):
    contents = make()
    for command in COMMANDS:
        result = capped(command, contents)
        assert result.returncode == 0, result.stderr


WIDTH = 30_000
EACH = o.names("v", WIDTH)


def split_and_read():
    readers = [node("Relu", [name], [f"{name}r"]) for name in EACH]
    outputs = [f"{name}r" for name in EACH]
    return o.model(
        o.graph([node("Split", ["x"], EACH), *readers], outputs, [o.value("x", [WIDTH])])
    )


def ordered_after_all():
    last = f"y = neg(x) after {', '.join(map(str, range(WIDTH)))}"
    return text("input x: f32[4]", *(f"{name} = relu(x)" for name in EACH), last, "output y")


@pytest.mark.parametrize("make", [split_and_read, ordered_after_all])
def test_the_page_tries_a_wide_node_with_only_some_neighbours(capped, make):
    result = capped("plan", make(), "--format", "html")
    assert result.returncode == 0, result.stderr
    assert "Why not" in result.stdout
    assert result.stdout.count('"abridged"') > WIDTH // 2


def summed():
    inputs = [o.value(name, [4]) for name in EACH]
    nodes = [node("Sum", EACH, ["x"]), o.RELU]
    return o.model(o.graph(nodes, ["y"], inputs))


@pytest.mark.parametrize("make", [summed, split_and_read])
def test_no_kernel_is_generated_for_a_wide_node(capped, make):
    result = capped("plan", make(), "--kernels", "kernels.so", "--format", "json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["fusions"] == []


def last_result(result):
    return json.loads(result.stdout)["nodes"][-1]["outputs"][0]


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        (o.sum_of("a", 1024), o.sum_of("a", 1025)),
        ("a**32", "a**33"),
        (o.nested_size(100), o.nested_size(101)),
    ],
    ids=["terms", "degree", "depth"],
)
def test_a_size_that_is_too_complex_becomes_a_symbol(capped, kept, dropped):
    assert last_result(capped("cost", o.sized(kept)))["shape"] != ["x_dim0"]
    assert last_result(capped("cost", o.sized(dropped)))["shape"] == ["x_dim0"]


def test_a_size_whose_text_keeps_doubling_becomes_a_symbol(capped):
    assert last_result(capped("cost", o.doubling_size(60, 1)))["shape"] == [
        "s60_value0",
        "s60_value1",
    ]


def test_long_names_give_short_and_distinct_symbols(capped):
    first, second = "€" * 5000 + "a", "€" * 5000 + "b"
    nodes = f"{first} = non_zero(x); {second} = non_zero(x); y = concat({first}, {second}, axis=1)"
    (_, size) = last_result(capped("cost", text("input x: f32[4]", nodes, "output y")))["shape"]
    assert len(size) < 255
    assert len(set(size.split(" + "))) == 2


def outer_product(rank):
    equation = ",".join(string.ascii_lowercase[:rank])
    return text("input x: f32[1]", f'y = einsum({"x, " * rank}equation="{equation}")')


def annotated(rank):
    return o.model(o.graph([node("Magic", [], ["y"])], []) + o.field(12, o.value("y", [1] * rank)))


@pytest.mark.parametrize(
    ("make", "culprit"),
    [
        (lambda n: one_node(o.RELU, x=o.value("x", [1] * n)), "x"),
        (
            lambda n: o.model(o.graph([o.RELU], ["y"], [], [o.weight("x", [1] * n, 1, bytes(4))])),
            "x",
        ),
        (lambda n: text("input x: f32[]", f"y = unsqueeze(x, {[*range(n)]})", "output y"), "y"),
        (lambda n: text("input x: f32[]", f"y = reshape(x, {[1] * n})", "output y"), "y"),
        (lambda n: text("input x: f32[]", f"y = expand(x, {[1] * n})", "output y"), "y"),
        (lambda n: text(f"input x: i64{[1] * (n - 1)}", "y = one_hot(x, 2, [0, 1])"), "y"),
        (outer_product, "y"),
        (annotated, "y"),
    ],
    ids=["input", "weight", "unsqueeze", "reshape", "expand", "one_hot", "einsum", "annotation"],
)
def test_past_the_rank_the_shape_is_unknown_with_a_warning(capped, make, culprit):
    within, past = capped("cost", make(16)), capped("cost", make(17))
    assert (within.stderr, len(last_result(within)["shape"])) == ("", 16)
    assert last_result(past)["shape"] is None
    assert f"'{culprit}' has more than the limit of 16 axes" in past.stderr
