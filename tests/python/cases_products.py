"""Sibling matmuls, and matmuls with quantised weights."""

from cases_conv import graph, weight
from legality import Case

MATRIX = "float[?,?] y"
QKV = ", ".join(weight(name, 8, 4) for name in ("wq", "wk", "wv"))

SIBLINGS = [
    Case(
        "L1_siblings_write_every_result",
        graph(
            "float[2,3,8] x",
            f"{QKV}, {weight('bq', 4)}, {weight('bv', 1, 4)}",
            """a = MatMul(x, wq) q = Add(bq, a) k = MatMul(x, wk)
            c = MatMul(x, wv) v = Add(c, bv)""",
            "float[2,3,4] q, float[2,3,4] k, float[2,3,4] v",
        ),
        fused=(("sibling_matmuls", "a q k c v"),),
    ),
    Case(
        "L1_a_sibling_that_is_needed_without_its_bias",
        graph(
            "float[3,8] x",
            f"{QKV}, {weight('bq', 4)}",
            "a = MatMul(x, wq) q = Add(a, bq) k = MatMul(x, wk)",
            "float[3,4] a, float[3,4] q, float[3,4] k",
        ),
        fused=(("sibling_matmuls", "a k"),),
    ),
    Case(
        "L2_a_sibling_needs_the_other_result",
        graph(
            "float[8,8] x",
            f"{weight('w', 8, 8)}, int64 axis = {{0}}",
            "a = MatMul(x, w) t = CumSum(a, axis) y = MatMul(x, t)",
            MATRIX,
        ),
        refused=(("cycle", "a y"),),
        never=("sibling_matmuls",),
    ),
    Case(
        "L2_a_sibling_is_the_other_weights",
        graph("float[8,8] x", weight("w", 8, 8), "a = MatMul(x, w) y = MatMul(x, a)", MATRIX),
        refused=(("operand", "a y"),),
        never=("sibling_matmuls",),
    ),
    Case(
        "L32_a_wide_fan_is_cut_into_runs",
        graph(
            "float[3,8] x",
            ", ".join(weight(f"w{i}", 8, 2 + i) for i in range(19)),
            " ".join(f"p{i} = MatMul(x, w{i})" for i in range(19)),
            ", ".join(f"float[3,{2 + i}] p{i}" for i in range(19)),
        ),
        fused=tuple(
            ("sibling_matmuls", " ".join(f"p{i}" for i in run))
            for run in (range(8), range(8, 16), range(16, 19))
        ),
    ),
    Case(
        "L9_a_batched_or_transposed_product_is_no_sibling",
        graph(
            "float[8,8] x",
            f"{QKV}, {weight('stack', 2, 8, 4)}",
            "q = MatMul(x, wq) k = Gemm <transA = 1> (x, wk) v = MatMul(x, stack)",
            "float[8,4] q, float[8,4] k, float[2,8,4] v",
        ),
        never=("sibling_matmuls",),
    ),
]


def integers(dtype, name, *shape, count):
    values = ",".join(str(37 * i % 127) for i in range(count))
    return f"{dtype}[{','.join(map(str, shape))}] {name} = {{{values}}}"


INT8 = f"{integers('int8', 'q', 8, 8, count=64)}, {weight('s', 8, low=0.01)}"

DEQUANTISED = [
    Case(
        "L9_dequantised_through_a_transpose",
        graph(
            "float[2,3,8] x",
            f"{INT8}, {weight('b', 8)}",
            """w = DequantizeLinear <axis = 0> (q, s) t = Transpose(w)
            p = MatMul(x, t) y = Add(p, b)""",
            "float[2,3,8] y",
        ),
        fused=(("dequantize_matmul", "w t p y"),),
    ),
    Case(
        "L9_dequantised_in_blocks",
        graph(
            "float[3,8] x",
            f"{integers('int8', 'q', 8, 8, count=64)}, {weight('s', 2, 8, low=0.01)}",
            "w = DequantizeLinear <axis = 0, block_size = 4> (q, s) y = MatMul(x, w)",
            MATRIX,
        ),
        opset=21,
        fused=(("dequantize_matmul", "w y"),),
    ),
    Case(
        "L8_dequantised_gemm_adds_a_column",
        graph(
            "float[3,8] x",
            f"{INT8}, {weight('c', 3, 1)}",
            "w = DequantizeLinear(q, s) y = Gemm(x, w, c)",
            MATRIX,
        ),
        refused=(("broadcast", "w y"),),
        never=("dequantize_matmul",),
    ),
    Case(
        "L1_dequantised_weights_are_an_output",
        graph(
            "float[3,8] x",
            INT8,
            "w = DequantizeLinear(q, s) y = MatMul(x, w)",
            f"{MATRIX}, float[8,8] w",
        ),
        refused=(("escapes", "w y"),),
        never=("dequantize_matmul",),
    ),
]

NF4_CODES = """-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
    -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534,
    0.16093020141124725, 0.24611230194568634, 0.33791524171829224, 0.44070982933044434,
    0.5626170039176941, 0.7229568362236023, 1.0"""
NF4_NODES = "high low pairs indices levels blocks scaled w t y"


def nf4(name, reason=None, *, depth=32, halves="high, low", axis=1, codes=NF4_CODES, high=None):
    text = graph(
        f"float[2,{depth}] x, uint8[64,1] packed, float[8,1] absmax",
        f"""float[16] codes = {{{codes}}}, uint8 four = {{4}}, uint8 sixteen = {{16}},
        int64[2] rows = {{8,16}}, int64[2] matrix = {{-1,{depth}}}""",
        f"""high = {high or 'BitShift <direction = "RIGHT"> (packed, four)'}
        low = Mod(packed, sixteen)
        pairs = Concat <axis = {axis}> ({halves})
        indices = Cast <to = 7> (pairs)
        levels = Gather(codes, indices)
        blocks = Reshape(levels, rows)
        scaled = Mul(blocks, absmax)
        w = Reshape(scaled, matrix)
        t = Transpose(w)
        y = MatMul(x, t)""",
        MATRIX,
    )
    if reason:
        return Case(name, text, refused=((reason, NF4_NODES),), never=("nf4_matmul",))
    return Case(name, text, fused=(("nf4_matmul", NF4_NODES),))


NF4 = [
    nf4("L7_nf4_codes"),
    nf4("L7_nf4_unpacked_by_division", high="Div(packed, sixteen)"),
    nf4("L7_nf4_with_another_code", "constant", codes=NF4_CODES.replace("0.56", "0.57")),
    nf4("L10_nf4_low_half_first", "layout", halves="low, high"),
    nf4("L10_nf4_halves_not_interleaved", "layout", axis=0),
    nf4("L11_nf4_blocks_cross_rows", "infeasible", depth=8),
]

CASES = SIBLINGS + DEQUANTISED + NF4
