"""Attention, its gradients, and the softmax and scales that are left without its kernel."""

import re

from legality import Case
from spelling import graph

NUMBERS = {"scale": 0.3, "cap": 5, "lowest": -3.4028235e38, "never": "-inf"}
SHAPES = {
    "split": (1, 3, 4, 8),
    "merged": (1, 3, 32),
    "grouped": (1, 2, 2, 3, 8),
    "heads": (1, 4, 3, 8),
    "twice": (1, 2, 1, 1),
    "folded": (4, 3, 8),
    "square": (2, 2, 3, 3),
    "flat": (4, 3, 3),
    "crossed": (1, 4, 9, 1),
    "rows": (12, 3),
    "scores": (1, 4, 3, 3),
    "halves": (1, 2, 6, 3),
    "pages": (2, 4, 2, 8),
    "third": (2,),
}
QKV = "float[1,4,3,8] q, float[1,4,3,8] k, float[1,4,3,8] v"
GROUPED = "float[1,4,3,8] q, float[1,2,3,8] k, float[1,2,3,8] v"
CUBES = "float[2,2,2,2] q, float[2,2,2,2] k, float[2,2,2,2] v"
HALVES = {"inputs": QKV.replace("float", "float16"), "result": "float16[1,4,3,8] y"}

SCORES = "t = Transpose<perm=[0,1,3,2]>(k); s = MatMul(q, t); "
SCALED = SCORES + "c = Mul(s, scale); "
GUARD = "n = IsNaN(p); w = Where(n, zero, p); "
TWO_SCALES = "a = Mul(q, scale); b = Div(k, two); y = MatMul(a, b)"


def attend(scores):
    return f"p = Softmax({scores}); y = MatMul(p, v)"


def model(body, inputs=QKV, result="float[1,4,3,8] y", stored="", **options):
    words = re.findall(r"\w+", body)
    shapes = [
        f"int64[{len(dims)}] {name} = {{{', '.join(map(str, dims))}}}"
        for name, dims in SHAPES.items()
        if name in words
    ]
    stored = ", ".join(shapes + [stored] * bool(stored))
    return graph(body, inputs, result, stored=stored, **NUMBERS, **options)


def fuses(name, body, kind="attention", but="", refused=(), kernels=None, **options):
    """All nodes of `body`, but those named, are one fusion."""
    nodes = [node.split("=")[0].strip() for node in body.split(";")]
    fused = ((kind, " ".join(node for node in nodes if node not in but.split())),)
    return Case(name, model(body, **options), fused=fused, refused=refused, kernels=kernels)


def misses(name, reason, body, kind="attention", kernels=None, **options):
    refused = ((reason, "y"),)
    return Case(name, model(body, **options), refused=refused, never=(kind,), kernels=kernels)


def repeated(axis):
    """Attention on each KV head twice: 0,0,1,1 with the new axis third, 0,1,0,1 with it second."""
    repeats = "".join(
        f"{x}1 = Unsqueeze({x}, {axis}); {x}2 = Expand({x}1, grouped); "
        f"{x}3 = Reshape({x}2, heads); "
        for x in "kv"
    )
    return repeats + (SCALED + attend("c")).replace("(k)", "(k3)").replace(" v)", " v3)")


def with_scales(length, dtype="float"):
    return {
        "inputs": f"{dtype}[2,{length},64] q, {dtype}[2,64,{length}] k",
        "result": f"{dtype}[2,{length},{length}] y",
        "dtype": dtype,
        "kernels": {"scale_scores": {}},
    }


MASKS = [
    fuses(
        "L21_a_square_mask_is_per_query",
        SCORES + "m = Add(s, mask); " + attend("m"),
        inputs=CUBES + ", float[2,2] mask",
        result="float[2,2,2,2] y",
    ),
    *(
        fuses(
            f"L21_a_fully_masked_row_{name}",
            SCORES + f"m = Add(s, mask); p = Softmax(m); {ending}",
            inputs=CUBES,
            result="float[2,2,2,2] y",
            stored=f"float[2,2] mask = {{0, {fill}, {fill}, {fill}}}",
        )
        for name, fill, ending in [
            ("gives_nan", "-inf", "y = MatMul(p, v)"),
            ("gives_zero", "-inf", GUARD + "y = MatMul(w, v)"),
            ("gives_the_mean", "-3.4028235e38", "y = MatMul(p, v)"),
        ]
    ),
    *(
        fuses(f"L21_{name}", SCALED + f"{masks}; " + attend("m"), inputs=f"{QKV}, {inputs}")
        for name, masks, inputs in [
            ("true_keeps", "m = Where(mask, c, never)", "bool[3,3] mask"),
            ("true_hides", "m = Where(mask, lowest, c)", "bool[1,1,1,3] mask"),
            ("subtracted_mask", "m = Sub(c, mask)", "float[3] mask"),
            ("floor", "a = Add(c, mask); m = Max(a, lowest)", "float[3,3] mask"),
            (
                "bias_and_mask",
                "a = Add(bias, c); m = Where(mask, a, lowest)",
                "float[1,4,3,3] bias, bool[3,3] mask",
            ),
        ]
    ),
    fuses(
        "L21_heads_folded_into_the_batch",
        "a = Reshape(q, folded); t = Transpose<perm=[0,2,1]>(k); s = MatMul(a, t); "
        "u = Reshape(s, square); m = Add(u, mask); f = Reshape(m, flat); " + attend("f"),
        inputs="float[2,2,3,8] q, float[4,3,8] k, float[4,3,8] v, float[2,1,3,3] mask",
        result="float[4,3,8] y",
    ),
    misses(
        "L21_the_mask_enlarges_the_scores",
        "mask",
        SCALED + "m = Add(c, mask); " + attend("m"),
        inputs=QKV + ", float[2,1,3,3] mask",
        result="float[2,4,3,8] y",
    ),
    misses(
        "L21_the_fill_is_data",
        "mask",
        SCALED + "m = Where(mask, c, fill); " + attend("m"),
        inputs=QKV + ", bool[3,3] mask, float[3,3] fill",
    ),
    misses(
        "L21_masked_before_the_softcap",
        "mask",
        SCALED + "m = Add(c, mask); h = Tanh(m); " + attend("h"),
        inputs=QKV + ", float[3,3] mask",
    ),
    misses(
        "L21_too_many_masks",
        "mask",
        SCALED + "a = Add(c, x); b = Add(a, x); d = Add(b, x); m = Add(d, x); " + attend("m"),
        inputs=QKV + ", float[3,3] x",
    ),
    misses(
        "L21_the_guard_gives_one",
        "constant",
        SCALED + "p = Softmax(c); " + GUARD.replace("zero", "one") + "y = MatMul(w, v)",
    ),
    misses(
        "L11_the_mask_may_enlarge_the_batch",
        "unproven_dim",
        SCALED + "m = Add(c, mask); " + attend("m"),
        inputs=QKV.replace("[1,", "[B,") + ", float[N,1,3,3] mask",
        result="float[?,4,3,8] y",
    ),
    fuses(
        "L21_masked_softmax",
        "c = Div(x, eight); m = Add(c, mask); p = Softmax(m); n = IsNaN(p); y = Where(n, zero, p)",
        kind="masked_softmax",
        inputs="float[1,4,3,8] x, float[3,8] mask",
    ),
]

SCALES_AND_HEADS = [
    fuses("L22_the_scale_is_kept", SCALED + attend("c")),
    fuses(
        "L22_scales_on_queries_and_keys",
        "a = Mul(scale, q); b = Div(k, two); t = Transpose<perm=[0,1,3,2]>(b); s = MatMul(a, t); "
        + attend("s"),
    ),
    fuses(
        "L22_a_scale_after_the_mask",
        SCORES + "m = Add(s, mask); c = Mul(m, scale); " + attend("c"),
        inputs=QKV + ", float[3,3] mask",
    ),
    fuses("L22_softcap", SCALED + "d = Div(c, cap); h = Tanh(d); e = Mul(h, cap); " + attend("e")),
    fuses(
        "L22_softmax_spelled_out",
        SCALED + "m = ReduceMax(c, last); d = Sub(c, m); e = Exp(d); r = ReduceSum(e, last); "
        "p = Div(e, r); y = MatMul(p, v)",
    ),
    fuses(
        "L22_heads_split_and_merged",
        "".join(f"{x}1 = Reshape({x}, split); " for x in "qkv")
        + "a = Transpose<perm=[0,2,1,3]>(q1); t = Transpose<perm=[0,2,3,1]>(k1); "
        "b = Transpose<perm=[0,2,1,3]>(v1); s = MatMul(a, t); p = Softmax(s); o = MatMul(p, b); "
        "u = Transpose<perm=[0,2,1,3]>(o); y = Reshape(u, merged)",
        inputs=QKV.replace("1,4,3,8", "1,3,32"),
        result="float[1,3,32] y",
    ),
    fuses(
        "L22_one_head_and_no_batch",
        "t = Transpose(k); s = MatMul(q, t); " + attend("s"),
        inputs="float[3,8] q, float[5,8] k, float[5,4] v",
        result="float[3,4] y",
    ),
    fuses(
        "L22_einsum",
        's = Einsum<equation="bqhd,bkhd->bhqk">(q, k); c = Mul(s, scale); p = Softmax(c); '
        'y = Einsum<equation="bhqk,bkhd->bqhd">(p, v)',
    ),
    fuses(
        "L22_einsum_with_the_keys_first",
        's = Einsum<equation="aecd,abcd->acbe">(k, q); p = Softmax(s); '
        'y = Einsum<equation="acbe,aecd->abcd">(p, v)',
    ),
    fuses(
        "L22_positions_last",
        "t = Transpose<perm=[0,2,1]>(q); s = MatMul(t, k); p = Softmax(s); "
        "f = Transpose<perm=[0,2,1]>(p); y = MatMul(v, f)",
        inputs="float[2,8,3] q, float[2,8,5] k, float[2,8,5] v",
        result="float[2,8,3] y",
    ),
    misses(
        "L22_einsum_sums_over_the_heads",
        "attention",
        's = Einsum<equation="bhqd,bhkd->bqk">(q, k); p = Softmax(s); y = MatMul(p, v)',
    ),
    fuses("L22_grouped_heads", repeated("third"), inputs=GROUPED),
    fuses(
        "L22_one_kv_head",
        SCALED + attend("c"),
        inputs=GROUPED.replace("[1,2,", "[1,1,"),
    ),
    fuses(
        "L22_heads_repeated_0101",
        repeated("second"),
        but="k1 k2 v1 v2",
        refused=(("heads", "k2 v2 y"),),
        inputs=GROUPED,
    ),
    fuses(
        "L22_heads_tiled",
        "a = Tile(k, twice); b = Concat<axis=1>(v, v); t = Transpose<perm=[0,1,3,2]>(a); "
        "s = MatMul(q, t); p = Softmax(s); y = MatMul(p, b)",
        but="a b",
        refused=(("heads", "a b y"),),
        inputs=GROUPED,
    ),
    misses(
        "L22_softmax_over_the_queries",
        "attention",
        SCALED + "p = Softmax<axis=2>(c); y = MatMul(p, v)",
    ),
    misses(
        "L22_the_scale_is_data",
        "attention",
        SCORES + "c = Mul(s, x); " + attend("c"),
        inputs=QKV + ", float[4,1,1] x",
    ),
    misses(
        "L22_the_scores_are_regrouped",
        "attention",
        SCORES + "r = Reshape(s, crossed); " + attend("r"),
        inputs="float[1,4,3,8] q, float[1,4,3,8] k, float[1,4,1,8] v",
        result="float[1,4,9,8] y",
    ),
    fuses(
        "L22_the_scores_are_flattened_for_the_softmax",
        SCALED + "f = Flatten<axis=3>(c); p = Softmax(f); r = Reshape(p, scores); y = MatMul(r, v)",
    ),
    fuses(
        "L22_flattened_scores_are_masked_and_guarded",
        SCALED + "m = Add(c, mask); f = Reshape(m, rows); p = Softmax(f); "
        f"{GUARD} r = Reshape(w, scores); y = MatMul(r, v)",
        inputs=QKV + ", float[3,3] mask",
    ),
    misses(
        "L22_the_softmax_takes_whole_heads",
        "attention",
        SCALED + "f = Flatten<axis=2>(c); p = Softmax(f); r = Reshape(p, scores); y = MatMul(r, v)",
    ),
    misses(
        "L22_flattened_scores_come_back_in_other_groups",
        "attention",
        SCALED + "f = Reshape(c, rows); p = Softmax(f); r = Reshape(p, halves); y = MatMul(r, v)",
        inputs="float[1,4,3,8] q, float[1,4,3,8] k, float[1,2,3,8] v",
        result="float[1,2,6,8] y",
    ),
    fuses("L22_scales_move_to_short_scores", TWO_SCALES, "scale_scores", **with_scales(64)),
    misses(
        "L22_scales_stay_off_long_scores", "no_gain", TWO_SCALES, "scale_scores", **with_scales(256)
    ),
    misses(
        "L22_scales_stay_before_an_f16_matmul",
        "numerics",
        "s = Cast<to=10>(scale); a = Mul(q, s); b = Mul(k, s); y = MatMul(a, b)",
        "scale_scores",
        **{**with_scales(64, "float16"), "dtype": "float"},
    ),
]

PAST = "float[1,4,1,8] q, float[1,4,1,8] a, float[1,4,1,8] b, float[1,4,5,8] c, float[1,4,5,8] d"
PAGED = (
    "a = Gather(keys, table); b = Gather(values, {}); c = Reshape(a, pages); "
    "d = Reshape(b, pages); t = Transpose<perm=[0,2,3,1]>(c); v = Transpose<perm=[0,2,1,3]>(d); "
    "s = MatMul(q, t); m = Add(s, mask); " + attend("m")
)
POOLS = {
    "inputs": "float[2,2,1,8] q, float[4,2,2,8] keys, float[4,2,2,8] values, float[2,1,1,4] mask",
    "result": "float[2,2,1,8] y",
    "stored": "int64[2,2] table = {3, 0, 1, 2}, int64[2,2] other = {0, 1, 2, 3}",
}

NEIGHBOURS = [
    misses(
        "L1_the_weights_are_an_output",
        "escapes",
        SCALED + attend("c"),
        result="float[1,4,3,8] y, float[1,4,3,3] p",
    ),
    fuses(
        "L1_the_transposed_keys_are_an_output",
        SCALED + attend("c"),
        but="t",
        result="float[1,4,3,8] y, float[1,4,8,3] t",
    ),
    fuses(
        "L1_the_cache_is_an_output",
        "k = Concat<axis=2>(c, a); v = Concat<axis=2>(d, b); " + SCORES + attend("s"),
        inputs=PAST,
        result="float[1,4,1,8] y, float[1,4,6,8] k, float[1,4,6,8] v",
    ),
    fuses("L22_paged", PAGED.format("table"), "paged_attention", **POOLS),
    Case(
        "L10_paged_by_two_tables",
        model(PAGED.format("other"), **POOLS),
        refused=(("operand", "a b y"),),
        never=("paged_attention",),
    ),
    fuses(
        "L15_softmax_in_f32",
        SCORES + "f = Cast<to=1>(s); p = Softmax(f); h = Cast<to=10>(p); y = MatMul(h, v)",
        **HALVES,
    ),
    misses(
        "L15_softmax_in_f16",
        "cast",
        SCORES + "f = Cast<to=10>(s); p = Softmax(f); h = Cast<to=1>(p); y = MatMul(h, v)",
    ),
    misses(
        "L15_weights_rounded_on_the_way",
        "cast",
        SCORES + "p = Softmax(s); f = Cast<to=10>(p); h = Cast<to=1>(f); y = MatMul(h, v)",
    ),
]

FORWARD = SCALED + "p = Softmax(c); "
OF_SCORES = (
    "u = Transpose<perm=[0,1,3,2]>(v); dp = MatMul(g, u); w = Mul(dp, p); r = ReduceSum(w, last); "
    "e = Sub(dp, r); ds = Mul(p, e); d = Mul(ds, scale); "
)
OF_KEYS = "f = Transpose<perm=[0,1,3,2]>(d); y = MatMul(f, q)"
BACKWARD = {"kind": "attention_backward", "inputs": QKV + ", float[1,4,3,8] g"}

GRADIENTS = [
    fuses("L22_gradient_of_queries", FORWARD + OF_SCORES + "y = MatMul(d, k)", **BACKWARD),
    fuses("L22_gradient_of_keys", FORWARD + OF_SCORES + OF_KEYS, **BACKWARD),
    fuses(
        "L22_gradient_of_values",
        FORWARD + "f = Transpose<perm=[0,1,3,2]>(p); y = MatMul(f, g)",
        **BACKWARD,
    ),
    fuses(
        "L22_gradients_from_stored_weights",
        OF_SCORES + "dq = MatMul(d, k); " + OF_KEYS,
        kind="attention_backward",
        inputs=BACKWARD["inputs"] + ", float[1,4,3,3] p",
        result="float[1,4,3,8] dq, float[1,4,3,8] y",
    ),
    *(
        Case(name, model(FORWARD + body, BACKWARD["inputs"]), refused=((reason, "s y"),))
        for name, reason, body in [
            (
                "L22_gradient_with_another_scale",
                "attention",
                OF_SCORES.replace("scale", "half") + "y = MatMul(d, k)",
            ),
            ("L10_gradient_with_other_keys", "operand", OF_SCORES + "y = MatMul(d, q)"),
        ]
    ),
]

CASES = MASKS + SCALES_AND_HEADS + NEIGHBOURS + GRADIENTS
