"""Values that escape, cycles, matmul operands and cross-entropy."""

from legality import Case

PRODUCT = "float[2,3] x, float[3,4] w"
LOGITS = "float[3,4] x"


def product_used_by(use, inputs="", outputs="float[2,4] z"):
    return f"""g ({PRODUCT}{inputs}) => (float[2,4] y, {outputs}) {{
        t = MatMul(x, w)  y = Relu(t)  {use} }}"""


def branch(name, nodes):
    return f"{name} () => (float[2,4] {name}_out) {{ {nodes.format(f'{name}_out')} }}"


def either(result, then_nodes, prefix):
    """An If whose other branch reads only y."""
    return (
        f"{result} = If(c) <then_branch = {branch(prefix + 'a', then_nodes)}, "
        f"else_branch = {branch(prefix + 'b', '{} = Neg(y)')}>"
    )


NESTED_IF = (
    "z = If(c) <then_branch = outer () => (float[2,4] o) { "
    + either("o", "{} = Abs(t)", "inner")
    + f" }}, else_branch = {branch('other', '{} = Neg(y)')}>"
)

ESCAPES = {
    "a_graph_output": product_used_by("", outputs="float[2,4] t"),
    "an_outside_consumer": product_used_by(
        "z = MatMul(t, v)", ", float[4,4] v", outputs="float[2,4] z"
    ),
    "a_branch": product_used_by(either("z", "{} = Abs(t)", "only"), ", bool c"),
    "a_branch_two_deep": product_used_by(NESTED_IF, ", bool c"),
    "a_loop_that_returns_it": product_used_by(
        """n = Constant<value = int64 {2}>()
        z = Loop(n, c, y) <body = b (int64 i, bool go, float[2,4] s) => (bool on, float[2,4] o) {
            on = Identity(go)  o = Identity(t) }>""",
        ", bool c",
    ),
}

CASES = [
    *(
        Case(f"L1_{name}", graph, refused=[("escapes", "t y")], never=["matmul_relu"])
        for name, graph in ESCAPES.items()
    ),
    Case(
        "L1_a_generic_group_writes_it_too",
        "g (float[2,4] x) => (float[2,4] t, float[2,4] y) { t = Exp(x)  y = Relu(t) }",
        fused=[("generic", "t y")],
    ),
    Case(
        "L2_a_path_leaves_and_returns",
        """g (float[4,4] x, float[4,4] w) => (float[4,4] y) {
            a = Relu(x)  p = MatMul(a, w)  y = Add(a, p) }""",
        refused=[("cycle", "a y")],
        never=["generic"],
    ),
    Case(
        "L2_a_path_through_a_capture",
        f"""g (float[2,4] x, bool c) => (float[2,4] out) {{
            y = Relu(x)  {either("z", "{} = Abs(y)", "only")}  out = Add(y, z) }}""",
        refused=[("cycle", "y out")],
        never=["generic"],
    ),
    Case(
        "L8_a_bias_enlarges_the_product",
        """g (float[3,2] x, float[2,1] w, float[1,4] b) => (float[3,4] y) {
            p = MatMul(x, w)  y = Add(p, b) }""",
        refused=[("broadcast", "p y")],
        never=["matmul_bias", "matmul_residual"],
    ),
    Case(
        "L8_a_bias_along_the_rows",
        """g (float[4,2] x, float[2,4] w, float[4,1] b) => (float[4,4] y) {
            p = MatMul(x, w)  y = Add(p, b) }""",
        refused=[("broadcast", "p y")],
        never=["matmul_bias", "matmul_residual"],
    ),
    Case(
        "L9_a_vector_times_a_matrix",
        """g (float[3] x, float[3,4] w, float[4] b) => (float[4] y) {
            p = MatMul(x, w)  y = Add(p, b) }""",
        fused=[("matmul_bias", "p y")],
    ),
    Case(
        "L9_a_batch_is_no_bare_gemm",
        """g (float[2,5,3] x, float[3,4] w, float[4] b) => (float[2,5,4] y) {
            p = MatMul(x, w)  y = Add(p, b) }""",
        fused=[("matmul_bias", "p y")],
    ),
    Case(
        "L9_a_matrix_times_a_vector_has_no_columns",
        """g (float[4,3] x, float[3] w, float[4] b) => (float[4] y) {
            p = MatMul(x, w)  y = Add(p, b) }""",
        fused=[("matmul_residual", "p y")],
        never=["matmul_bias"],
    ),
    Case(
        "L9_an_identity_perm_sets_no_flag",
        """g (float[4,4] x, float[4,4] w) => (float[4,4] y) {
            t = Transpose<perm=[0,1]>(w)  y = MatMul(x, t) }""",
        never=["transposed_matmul"],
    ),
    Case(
        "L9_a_transpose_of_the_batch",
        """g (float[2,2,2] x, float[2,2,2] w) => (float[2,2,2] y) {
            t = Transpose<perm=[1,0,2]>(w)  y = MatMul(x, t) }""",
        refused=[("rank", "t y")],
        never=["transposed_matmul"],
    ),
    Case(
        "L9_both_operands_transposed",
        """g (float[2,3,5] x, float[2,4,3] w) => (float[2,5,4] y) {
            s = Transpose<perm=[0,2,1]>(x)  t = Transpose<perm=[0,2,1]>(w)  y = MatMul(s, t) }""",
        fused=[("transposed_matmul", "s t y")],
    ),
    Case(
        "L10_a_product_added_to_itself",
        f"g ({PRODUCT}) => (float[2,4] y) {{ p = MatMul(x, w)  y = Add(p, p) }}",
        refused=[("operand", "p y")],
        never=["matmul_residual"],
    ),
    Case(
        "L11_a_residual_of_another_length",
        """g (float[S,3] x, float[3,4] w, float[T,4] r) => (float[?,4] y) {
            p = MatMul(x, w)  y = Add(p, r) }""",
        refused=[("unproven_dim", "p y")],
        never=["matmul_residual"],
    ),
    Case(
        "L24_a_mean_that_counts_ignored_labels",
        f"""g ({LOGITS}) => (float y) <int64[3] t = {{0, -100, 2}}> {{
            l = LogSoftmax<axis=1>(x)
            each = NegativeLogLikelihoodLoss<reduction="none", ignore_index=-100>(l, t)
            y = ReduceMean<keepdims=0>(each) }}""",
        refused=[("loss", "l each y")],
        fused=[("softmax_cross_entropy", "l each")],
    ),
    Case(
        "L24_a_sum_may_skip_ignored_labels",
        f"""g ({LOGITS}) => (float y) <int64[3] t = {{0, -100, 2}}, float[4] w = {{1, 2, 3, 4}}> {{
            l = LogSoftmax<axis=1>(x)
            each = NegativeLogLikelihoodLoss<reduction="none", ignore_index=-100>(l, t, w)
            y = ReduceSum<keepdims=0>(each) }}""",
        fused=[("softmax_cross_entropy", "l each y")],
    ),
    Case(
        "L24_a_gather_reads_a_negative_label_from_the_end",
        f"""g ({LOGITS}) => (float y) <int64[3,1] t = {{0, -1, 2}}> {{
            l = LogSoftmax<axis=1>(x)  picked = GatherElements<axis=1>(l, t)  n = Neg(picked)
            y = ReduceMean<keepdims=0>(n) }}""",
        fused=[("softmax_cross_entropy", "l picked n y")],
    ),
    Case(
        "L24_a_softmax_over_the_batch",
        """g (float[4,4] x) => (float y) <int64[4] t = {0, 3, 2, 1}> {
            l = LogSoftmax<axis=0>(x)  y = NegativeLogLikelihoodLoss(l, t) }""",
        refused=[("loss", "l y")],
        never=["softmax_cross_entropy"],
    ),
    Case(
        "L24_classes_on_axis_one_of_an_image",
        """g (float[1,3,2,2] x) => (float y) <int64[1,2,2] t = {0, 1, 2, 1}> {
            s = Softmax<axis=1>(x)  l = Log(s)  y = NegativeLogLikelihoodLoss(l, t) }""",
        fused=[("softmax_cross_entropy", "s l y")],
    ),
    Case(
        "L32_a_product_with_two_readers_is_computed_once",
        """g (float[8,8] x, float[8,8] w) => (float[8,8] a, float[8,8] b) {
            p = MatMul(x, w)  a = Relu(p)  b = Tanh(p) }""",
        refused=[("escapes", "p a"), ("escapes", "p b")],
        never=["matmul_relu", "matmul_tanh"],
    ),
]
