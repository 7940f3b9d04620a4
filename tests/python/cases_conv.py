"""Convolutions with their padding and epilogue, and padding before a pooling."""

import math

from legality import Case


def weight(name, *shape, low=-1.0):
    """An initializer whose elements all differ and lie above `low`."""
    values = [low + (7 * i + sum(map(ord, name))) % 199 / 100 for i in range(math.prod(shape))]
    return f"float[{','.join(map(str, shape))}] {name} = {{{','.join(f'{v:.2f}' for v in values)}}}"


def statistics(channels):
    scale, variance = (weight(name, channels, low=0.5) for name in ("scale", "variance"))
    return f"{scale}, {weight('shift', channels)}, {weight('mean', channels)}, {variance}"


def graph(inputs, constants, body, outputs="float[?,?,?,?] y"):
    return f"g ({inputs}) => ({outputs}) <{constants}> {{ {body} }}"


X = "float[1,2,4,4] x"
W = weight("w", 2, 2, 1, 1)
W_BN = f"{W}, {statistics(2)}"
STATISTICS = "scale, shift, mean, variance"
CONV_BN = f"c = Conv(x, w) y = BatchNormalization(c, {STATISTICS})"
W3 = weight("w", 2, 2, 3, 3)
AROUND = "int64[8] pads = {0,0,1,1,0,0,1,1}"


def pad_conv(name, constants, pad="Pad(x, pads)", conv="Conv", inputs=X, reason=None):
    text = graph(inputs, f"{W3}, {constants}", f"p = {pad} y = {conv}(p, w)")
    if reason:
        return Case(name, text, refused=((reason, "p y"),), never=("conv_pad",))
    return Case(name, text, fused=(("conv_pad", "p y"),))


def pad_pool(name, fill="-inf", options="", results="y", outputs="float[?,?,?,?] y", legal=False):
    # The pooling sees negative numbers only, so a padding of 0 would win.
    text = graph(
        "float[1,1,4,4] x",
        f"{AROUND}, float fill = {{{fill}}}, int64 axis = {{3}}",
        f"""e = Exp(x) n = Neg(e) t = CumSum(n, axis) p = Pad(t, pads, fill)
        {results} = MaxPool <kernel_shape = [2, 2] {options}> (p)""",
        outputs,
    )
    if legal:
        return Case(name, text, fused=(("pad_pool", "p y"),))
    return Case(name, text, refused=(("pad", "p y"),), never=("pad_pool",))


def mamba_conv(name, pads="3, 3", start=0, end=8, activation="", **expected):
    text = graph(
        "float[1,4,8] x",
        f"""{weight("w", 4, 1, 4)}, {weight("b", 4)}, int64[1] start = {{{start}}},
        int64[1] end = {{{end}}}, int64[1] time = {{2}}""",
        f"""c = Conv <group = 4, pads = [{pads}]> (x, w, b)
        {"s" if activation else "y"} = Slice(c, start, end, time) {activation}""",
        "float[?,?,?] y",
    )
    return Case(name, text, **expected)


CONSTANTS = [
    Case(
        "L4_a_body_owns_the_names_that_folding_would_take",
        graph(
            f"{X}, bool flag",
            W_BN,
            f"""{CONV_BN}
            z = If(flag) <
                then_branch = a () => (float[1,2,4,4] y_bias) {{
                    w_folded = Neg(x) shift_folded = Abs(w_folded) y_bias = Exp(shift_folded)
                }},
                else_branch = b () => (float[1,2,4,4] c_bias) {{
                    y_weights = Abs(x) w_bias = Neg(y_weights) c_bias = Exp(w_bias)
                }}>""",
            "float[1,2,4,4] y, float[1,2,4,4] z",
        ),
        fused=(("conv_bn", "c y"),),
    ),
    Case(
        "L5_overridable_conv_weights",
        graph(f"{X}, float[2,2,1,1] w", W_BN, CONV_BN),
        refused=(("overridable", "c y"),),
        never=("conv_bn",),
    ),
    Case(
        "L5_overridable_variance",
        graph(f"{X}, float[2] variance", W_BN, CONV_BN),
        refused=(("overridable", "c y"),),
        never=("conv_bn",),
    ),
    Case(
        "L5_inputs_with_initializers_are_constant_before_ir_4",
        '<ir_version: 3, opset_import: ["" : 8]>'
        + graph(
            f"{X}, float[2,2,1,1] w, float[2] scale, float[2] shift, float[2] mean, "
            "float[2] variance",
            W_BN,
            CONV_BN,
        ),
        fused=(("conv_bn", "c y"),),
    ),
    Case(
        "L5_an_activation_folds_nothing",
        graph(f"{X}, float[2,2,1,1] w", W, "c = Conv(x, w) y = Relu(c)"),
        fused=(("conv_relu", "c y"),),
    ),
    Case(
        "L5_weights_that_are_data_take_a_batch_norm_unfolded",
        graph(f"{X}, float[2,2,1,1] w", statistics(2), CONV_BN),
        fused=(("conv_bn", "c y"),),
    ),
    Case(
        "L6_shared_weights_leave_the_other_conv_alone",
        graph(
            f"{X}, float[1,2,4,4] other",
            W_BN,
            f"{CONV_BN} z = Conv(other, w)",
            "float[1,2,4,4] y, float[1,2,4,4] z",
        ),
        fused=(("conv_bn", "c y"),),
    ),
]

X4 = "float[1,4,4,4] x"
W4 = weight("w", 4, 4, 1, 1)

SHAPES = [
    Case(
        "L1_the_conv_result_is_an_output",
        graph(X, W_BN, CONV_BN, "float[1,2,4,4] y, float[1,2,4,4] c"),
        refused=(("escapes", "c y"),),
        never=("conv_bn",),
    ),
    Case(
        "L8_conv_bias_along_the_width",
        graph(X4, f"{W4}, {weight('b', 4)}", "c = Conv(x, w) y = Add(c, b)"),
        refused=(("broadcast", "c y"),),
        never=("conv_bias", "conv_residual"),
    ),
    Case(
        "L8_conv_bias_along_the_channels",
        graph(X4, f"{W4}, {weight('b', 4, 1, 1)}", "c = Conv(x, w) y = Add(b, c)"),
        fused=(("conv_bias", "c y"),),
    ),
    Case(
        "L8_conv_scale_along_the_height",
        graph(X4, f"{W4}, {weight('s', 4, 1)}", "c = Conv(x, w) y = Mul(c, s)"),
        refused=(("broadcast", "c y"),),
        never=("conv_bn",),
    ),
    Case(
        "L8_conv_residual_enlarges_the_batch",
        graph(f"{X4}, float[3,4,4,4] r", W4, "c = Conv(x, w) y = Add(c, r)"),
        refused=(("broadcast", "c y"),),
        never=("conv_residual",),
    ),
    Case(
        "L8_batch_norm_spelled_out_after_a_bias",
        graph(
            X4,
            f"{W4}, {weight('b', 4)}, {weight('s', 1, 4, 1, 1)}, {weight('t', 4, 1, 1)}",
            "c = Conv(x, w, b) m = Mul(s, c) a = Add(m, t) y = Relu(a)",
        ),
        fused=(("conv_bn_relu", "c m a y"),),
    ),
    Case(
        "L10_a_batch_norm_after_the_activation_stays_there",
        graph(X, W_BN, f"c = Conv(x, w) r = Relu(c) y = BatchNormalization(r, {STATISTICS})"),
        fused=(("conv_relu", "c r"),),
        never=("conv_bn_relu",),
    ),
    Case(
        "L10_residual_before_the_activation",
        graph(
            X,
            W_BN,
            f"c = Conv(x, w) n = BatchNormalization(c, {STATISTICS}) s = Add(x, n) y = Relu(s)",
        ),
        fused=(("conv_bn_residual_relu", "c n s y"),),
    ),
    Case(
        "L10_residual_after_the_activation",
        graph(X, W, "c = Conv(x, w) r = Relu(c) y = Add(r, x)"),
        fused=(("conv_relu_residual", "c r y"),),
    ),
    Case(
        "L11_conv_residual_of_another_batch",
        graph("float[B,4,4,4] x, float[C,4,4,4] r", W4, "c = Conv(x, w) y = Add(c, r)"),
        refused=(("unproven_dim", "c y"),),
        never=("conv_residual",),
    ),
    Case(
        "L18_grouped_conv_transpose",
        graph(
            X4,
            f"{weight('w', 4, 2, 1, 1)}, {statistics(4)}",
            f"c = ConvTranspose <group = 2> (x, w) y = BatchNormalization(c, {STATISTICS})",
        ),
        fused=(("conv_bn", "c y"),),
    ),
    Case(
        "L18_grouped_conv",
        graph(
            X4,
            f"{weight('w', 6, 2, 1, 1)}, {weight('b', 6)}, {statistics(6)}",
            f"c = Conv <group = 2> (x, w, b) y = BatchNormalization(c, {STATISTICS})",
        ),
        fused=(("conv_bn", "c y"),),
    ),
    Case(
        "L18_a_batch_norm_for_each_position",
        graph(
            X,
            ", ".join([W] + [weight(name, 2, 4, 4, low=0.5) for name in STATISTICS.split(", ")]),
            f"c = Conv(x, w) y = BatchNormalization <spatial = 0> (c, {STATISTICS})",
        ),
        opset=7,
        refused=(("layout", "c y"),),
        never=("conv_bn",),
    ),
]

BATCH = "float[2,2,4,4] x"

TRAINING = [
    Case(
        "L17_batch_norm_in_training_mode",
        graph(
            BATCH,
            W_BN,
            f"c = Conv(x, w) y, m, v = BatchNormalization <training_mode = 1> (c, {STATISTICS})",
        ),
        refused=(("training", "c y"),),
        never=("conv_bn",),
    ),
    Case(
        "L17_batch_norm_with_statistics_outputs",
        graph(BATCH, W_BN, f"c = Conv(x, w) y, m, v, a, b = BatchNormalization(c, {STATISTICS})"),
        opset=12,
        refused=(("training", "c y"),),
        never=("conv_bn",),
    ),
    Case(
        "L17_dropout_whose_mode_is_an_input",
        graph(
            f"{BATCH}, bool mode",
            f"{W}, float ratio = {{0.5}}",
            "c = Conv(x, w) d = Dropout <seed = 1> (c, ratio, mode) y = Relu(d)",
        ),
        never=("conv_relu", "generic"),
    ),
    Case(
        "L17_dropout_that_is_off",
        graph(
            BATCH,
            f"{W}, float ratio = {{0.5}}, bool mode = {{0}}",
            "c = Conv(x, w) d = Dropout(c, ratio, mode) y = Relu(d)",
        ),
        fused=(("conv_relu", "c y"),),
    ),
    # Were the two draws merged, the two convolutions would be too, and one Relu would be gone.
    Case(
        "L17_two_random_tensors_stay_two",
        graph(
            BATCH,
            W,
            """a = RandomUniformLike <seed = 1.0> (x) b = RandomUniformLike <seed = 1.0> (x)
            c = Conv(a, w) d = Conv(b, w) y = Relu(c) z = Relu(d)""",
            "float[2,2,4,4] y, float[2,2,4,4] z",
        ),
        fused=(("conv_relu", "c y"), ("conv_relu", "d z")),
    ),
]

PADDING = [
    pad_conv("L19_zero_pad_then_conv", AROUND, conv="Conv <pads = [1, 0, 0, 2]>"),
    pad_conv(
        "L19_pad_of_listed_axes",
        "int64[2] pads = {2,1}, int64[1] axes = {-1}",
        'Pad(x, pads, "", axes)',
    ),
    pad_conv("L19_reflect_pad", AROUND, 'Pad <mode = "reflect"> (x, pads)', reason="pad"),
    pad_conv(
        "L19_pad_with_ones", f"{AROUND}, float one = {{1}}", "Pad(x, pads, one)", reason="pad"
    ),
    pad_conv("L19_negative_pad", "int64[8] pads = {0,0,-1,1,0,0,1,1}", reason="pad"),
    pad_conv("L19_pad_of_the_batch", "int64[8] pads = {1,0,1,1,0,0,1,1}", reason="pad"),
    pad_conv("L19_auto_pad", AROUND, conv='Conv <auto_pad = "SAME_UPPER">', reason="pad"),
    pad_conv(
        "L19_pad_value_is_data", AROUND, "Pad(x, pads, v)", inputs=f"{X}, float v", reason="pad"
    ),
    pad_conv(
        "L19_conv_transpose_crops_the_pad_away",
        AROUND,
        conv="ConvTranspose <strides = [2, 1], pads = [2, 1, 2, 2]>",
    ),
    pad_conv(
        "L19_conv_transpose_crops_too_little",
        AROUND,
        conv="ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]>",
        reason="pad",
    ),
    Case(
        "L19_pad_attributes_of_opset_10",
        graph(X, W3, "p = Pad <pads = [0,0,1,1,0,0,1,1]> (x) c = Conv(p, w) y = Relu(c)"),
        opset=10,
        fused=(("conv_pad_relu", "p c y"),),
    ),
    pad_pool("L19_infinite_pad_then_max_pool", legal=True),
    pad_pool("L19_zero_pad_then_max_pool", fill="0"),
    pad_pool("L19_pool_rounds_up", options=", ceil_mode = 1"),
    pad_pool("L19_pads_as_large_as_the_kernel", options=", pads = [1, 0, 0, 0]"),
    pad_pool("L19_dilated_pool", options=", dilations = [5, 1]"),
    pad_pool("L19_pool_indices", results="y, i", outputs="float[1,1,5,5] y, int64[1,1,5,5] i"),
    mamba_conv("L19_causal_conv_cut_to_length", fused=(("causal_conv1d", "c y"),)),
    mamba_conv(
        "L19_causal_conv_cut_too_late",
        start=1,
        end=9,
        refused=(("pad", "c y"),),
        never=("causal_conv1d",),
    ),
    mamba_conv("L19_conv_that_looks_ahead", pads="2, 2", never=("causal_conv1d",)),
    mamba_conv(
        "L19_causal_conv_with_silu_spelled_out",
        activation="gate = Sigmoid(s) y = Mul(s, gate)",
        fused=(("causal_conv1d", "c s gate y"),),
    ),
]

BANS = [
    Case(
        "L32_a_ban_names_one_combination",
        graph(X, W, "c = Conv(x, w) r = LeakyRelu(c) y = Add(r, x)"),
        options=("--ban", "conv_leaky_relu_residual"),
        refused=(("banned", "c r y"),),
        never=("conv_leaky_relu_residual",),
    ),
]

CASES = CONSTANTS + SHAPES + TRAINING + PADDING + BANS
