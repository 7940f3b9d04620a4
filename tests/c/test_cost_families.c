/* Worked examples of the `kernel` convention, with the numbers that docs/costs.md implies.
 */
#include "costing.h"

#define X "f32[4, 8]"
#define IMAGE "f32[1, 3, 8, 8]"
#define QKV "f32[1, 4, 8, 16], f32[1, 2, 8, 16], f32[1, 2, 8, 16]"
#define CACHES "f32[1, 2, 64, 16], f32[1, 2, 64, 16]"

typedef struct {
    const char *line;
    uint64_t flops, bytes, overhead_ns;
} example;

static void check(const example *examples, size_t count)
{
    for (const example *e = examples; e < examples + count; e++) {
        fp_model *model = load_line(e->line);
        fp_cost cost = last_cost(model, on_cpu(model, FP_CONVENTION_KERNEL));

        assert_count(model, e->line, cost.flops, e->flops);
        assert_count(model, e->line, cost.bytes_moved, e->bytes);
        assert_count(model, e->line, cost.overhead_ns, e->overhead_ns);
        fp_model_release(model);
    }
}

static void elementwise(void **state)
{
    (void)state;
    static const example examples[] = {
        {"relu(" X ")", 32, 256, 50},
        {"relu!(" X ")", 32, 256, 50},
        {"relu(f32[])", 1, 8, 50},
        {"relu(f32[0, 8])", 0, 0, 50},
        {"is_nan(" X ")", 32, 160, 50},
        {"exp(" X ")", 320, 256, 50},
        {"exp(f16[4, 8])", 320, 128, 50},
        {"silu(" X ")", 352, 256, 50},
        {"gelu(" X ")", 448, 256, 50},
        {"gelu_tanh(" X ")", 544, 256, 50},
        {"gelu_tanh(" X ", f32[8])", 576, 288, 50},
        {"add(" X ", " X ")", 32, 384, 50},
        {"add!(" X ", " X ")", 32, 384, 50},
        {"add(" X ", f32[8])", 32, 288, 50},
        {"add(f32[4, 1], f32[8])", 32, 176, 50},
        {"sum(" X ", " X ", " X ")", 64, 512, 50},
        {"mean(" X ", " X ", " X ")", 96, 512, 50},
        {"lt(" X ", " X ")", 32, 288, 50},
        {"where(bool[4, 8], " X ", " X ")", 32, 416, 50},
        {"masked_fill(" X ", bool[4, 8], value=-1)", 0, 288, 50},
        {"affine(" X ", mul=2, add=1)", 64, 256, 50},
        {"clamp(" X ", 0.0, 6.0)", 64, 256, 50},
        {"clamp(" X ", _, f32[])", 64, 260, 50},
        {"powi(" X ", exp=3)", 64, 256, 50},
        {"powi_backward(" X ", " X ")", 128, 384, 50},
        {"batch_norm(" X ", f32[8], f32[8], f32[8], f32[8])", 64, 384, 50},
        {"batch_norm(" X ", f32[8], f32[8], f32[8], f32[8], training_mode=true)", 224, 384, 50},
        {"cast(" X ", to=f16)", 0, 192, 50},
        {"cast(f32[3], to=i4)", 0, 12 + 2, 50},
        {"cast_like(" X ", f16[100])", 0, 192, 50},
        {"input q: ?[4, 8]; y = neg(q)", 32, 256, 50},
        {"random_uniform_like(" X ")", 320, 128, 50},
        {"random_normal_like(" X ")", 640, 128, 50},
        {"dropout(" X ", f32[], bool[])", 384, 256, 50},
    };

    check(examples, FP_COUNT_OF(examples));
}

static void reductions_and_rows(void **state)
{
    (void)state;
    static const example examples[] = {
        {"reduce_sum(" X ", [1], keepdims=false)", 32, 144, 50},
        {"global_average_pool(" IMAGE ")", 192, 780, 50},
        {"max_pool(" IMAGE ", kernel_shape=[3, 3])", 972, 1200, 50},
        {"reduce_sum_to(" X ", [1, 8])", 32, 160, 50},
        {"reduce_max_to_backward(" X ", f32[4, 1])", 168, 688, 50},
        {"arg_max(" X ", axis=1, keepdims=false)", 32, 160, 50},
        {"arg_max(" X ", axis=1, keepdims=false, dtype=u32)", 32, 144, 50},
        {"softmax(" X ")", 448, 256, 50},
        {"log_softmax(" X ", axis=0)", 448, 256, 50},
        {"softmax_backward(" X ", " X ")", 128, 384, 50},
        {"log_softmax_backward(" X ", " X ")", 416, 384, 50},
        {"layer_norm(" X ", f32[8], f32[8])", 224, 320, 50},
        {"y, mean = layer_norm(" X ", f32[8], f32[8])", 224, 336, 50},
        {"rms_norm(" X ", f32[8])", 128, 288, 50},
        {"layer_norm_backward(" X ", " X ")", 384, 384, 50},
        {"rms_norm_backward(" X ", " X ")", 224, 384, 50},
        {"instance_norm(" IMAGE ", f32[3], f32[3])", 1344, 1560, 50},
        {"rope(f32[2, 4, 8], " X ", " X ")", 256, 768, 50},
        /* Positions pick 4 of the tables' 100 rows. */
        {"rope(f32[1, 2, 4, 8], f32[100, 4], f32[100, 4], i64[1, 4])", 256, 512 + 128 + 32, 50},
        {"softmax_cross_entropy(" X ", i64[4])", 456, 164, 50},
        {"softmax_cross_entropy(f32[8, 1000], i64[8])", 104080, 32068, 50},
    };

    check(examples, FP_COUNT_OF(examples));
}

static void movement(void **state)
{
    (void)state;
    static const example examples[] = {
        {"concat(" X ", " X ")", 0, 512, 50},
        {"flip(" X ")", 0, 256, 50},
        {"transpose(" X ")", 0, 256, 50},
        {"cumsum(" X ", 1)", 32, 256, 50},
        {"pad(" X ", [0, 1, 0, 1])", 0, 288, 50},
        {"expand(f32[8], [4, 8])", 0, 160, 50},
        {"y, z = split(" X ")", 0, 256, 50},
        {"slice(f32[100, 8], [0], [4])", 0, 256, 50},
        {"write_slice(f32[100, 8], " X ", [0], [4])", 0, 256, 50},
        {"index_select(f32[100, 8], i64[4])", 0, 288, 50},
        {"index_select(f32[2, 8], i64[4])", 0, 224, 50},
        {"gather(f32[8, 1000], i64[8, 1], axis=1)", 0, 128, 50},
        {"index_add(f32[100, 8], i64[4], " X ")", 32, 6560, 50},
        {"index_copy(f32[100, 8], i64[4], " X ")", 0, 288, 50},
        {"scatter_nd(f32[100, 8], i64[4, 1], " X ")", 0, 6560, 50},
        {"scatter_nd(f32[100, 8], i64[4, 1], " X ", reduction=add)", 32, 6560, 50},
        {"nll_loss(f32[8, 1000], i64[8])", 8, 100, 50},
        {"nll_loss(f32[8, 1000], i64[8], reduction=none)", 0, 128, 50},
        {"resize(" IMAGE ", _, [1.0, 1.0, 2.0, 2.0])", 0, 3840, 50},
        {"resize(" IMAGE ", _, [1.0, 1.0, 2.0, 2.0], mode=linear)", 6144, 3840, 50},
        {"split_to_sequence(" X ")", 0, 256, 50},
    };

    check(examples, FP_COUNT_OF(examples));
}

static void free_nodes(void **state)
{
    (void)state;
    static const example examples[] = {
        {"reshape(" X ", [2, 16])"},
        {"flatten(" X ")"},
        {"identity(" X ")"},
        {"input anything; y = identity(anything)"},
        {"shape(" X ")"},
        {"dropout(" X ")"},
        {"weight off: bool[] = [0]; y = dropout(" X ", f32[], off)"},
        {"s = shape(f32[m, n]); y = mul(s, s)"},
        {"weight w: f32[64, 64]; y = transpose(w)"},
        /* These two do run. */
        {"overridable w: f32[4, 8]; y = transpose(w)", 0, 256, 50},
        {"weight w: i8[4, 8]; weight s: f32[] = [0.5]; y = dequantize(w, s)", 64, 164, 50},
    };

    check(examples, FP_COUNT_OF(examples));
}

static void products(void **state)
{
    (void)state;
    static const example examples[] = {
        {"matmul(" X ", f32[8, 16])", 1024, 896, 100},
        {"matmul(f32[8, 4], f32[16, 8], trans_a=true, trans_b=true)", 1024, 896, 100},
        {"matmul(" X ", f32[8, 16], alpha=0.5)", 1088, 896, 100},
        /* L30: 120 multiply-adds, and the broadcast operand read once. */
        {"matmul(f32[2, 3], f32[4, 3, 5])", 240, (6 + 60 + 40) * 4, 100},
        {"matmul(f32[8], f32[8])", 16, 68, 100},
        {"matmul_integer(u8[4, 8], i8[8, 16], u8[], i8[])", 1024, 32 + 128 + 2 + 256, 100},
        {"fused_linear(" X ", f32[8, 16], f32[16])", 1088, 960, 100},
        {"fused_linear(" X ", f32[8, 16], f32[16], beta=2)", 1152, 960, 100},
        {"fused_linear(" X ", f32[8, 16], activation=relu)", 1088, 896, 100},
        {"fused_linear(" X ", f32[8, 16], f32[16], activation=gelu)", 1088 + 14 * 64, 960, 100},
        {"fused_linear(" X ", f32[8, 16], _, f32[4, 16])", 1088, 1152, 100},
        {"fused_linear(f32[64, 128], f32[128, 256], f32[256])", 4210688, 230400, 100},
        {"qmatmul(f32[1, 2, 64], u8[16, 2, 16], f32[32], k=64, n=16, block_size=32)", 6144, 1280,
         100},
        {"nf4_matmul(f32[1, 2, 64], u8[512], f32[16], k=64, n=16, block_size=64)", 5120, 1216, 100},
        {"einsum(" X ", f32[8, 16], equation=\"ik,kj\")", 1024, 896, 100},
        {"einsum(f32[1, 4, 8], f32[3, 8, 16], equation=\"...ik, ...kj -> ...ij\")", 3072, 2432,
         100},
        {"einsum(" X ", equation=\"ij->i\")", 32, 144, 50},
        {"lstm(f32[5, 2, 8], f32[1, 64, 8], f32[1, 64, 16], hidden_size=16)", 30720,
         (80 + 512 + 1024 + 160) * 4, 100},
    };

    check(examples, FP_COUNT_OF(examples));
}

static void convolutions_and_scans(void **state)
{
    (void)state;
    static const example examples[] = {
        {"conv(" IMAGE ", f32[4, 3, 3, 3])", 7776, 1776, 100},
        {"conv(" IMAGE ", f32[4, 3, 3, 3], f32[4])", 7920, 1792, 100},
        {"conv(" IMAGE ", f32[4, 3, 3, 3], f32[4], f32[1, 4, 6, 6], activation=hard_swish)",
         7776 + 5 * 144, 2368, 100},
        {"conv(f32[1, 3, 8], f32[4, 3, 3])", 432, 336, 100},
        {"conv_integer(u8[1, 3, 8, 8], u8[4, 3, 3, 3], u8[], u8[])", 7776, 302 + 576, 100},
        {"conv_transpose(f32[1, 3, 4, 4], f32[3, 2, 3, 3], strides=[2, 2])", 1728, 1056, 100},
        /* L30: 1,296 and 192 multiply-adds. */
        {"conv(f32[1, 4, 8, 8], f32[4, 1, 3, 3], group=4)", 2592, 1744, 100},
        {"conv_transpose(f32[1, 4, 2, 2], f32[4, 3, 2, 2], strides=[2, 2])", 384, 448, 100},
        {"causal_conv1d(f32[1, 4, 11], f32[4, 1, 4], f32[4])", 288, 384, 100},
        {"causal_conv1d(f32[1, 4, 11], f32[4, 1, 4], f32[4], use_silu=true)", 640, 384, 100},
        {"selective_scan(f32[1, 8, 4], f32[1, 8, 4], f32[4, 16], f32[1, 8, 16], f32[1, 8, 16])",
         8192, 1664, 50},
        {"ssd_chunk_scan(f32[1, 8, 2, 4], f32[1, 8, 2], f32[2], f32[1, 8, 2, 16], f32[1, 8, 2, "
         "16])",
         8192, 2632, 50},
    };

    check(examples, FP_COUNT_OF(examples));
}

/* Most of these have 256 scores, and heads 16 wide. */
static void attention(void **state)
{
    (void)state;
    static const example examples[] = {
        {"flash_attn(" QKV ")", 20224, 6144, 200},
        {"flash_attn(" QKV ", is_causal=true, window=2)", 20224, 6144, 200},
        {"flash_attn(" QKV ", bool[8, 8])", 256 * 80, 6208, 200},
        {"flash_attn(" QKV ", softcap=30)", 256 * 91, 6144, 200},
        {"flash_attn(f32[1, 4, 8, 16], f32[1, 2, 8, 16], f32[1, 2, 8, 8])", 256 * 63, 4608, 200},
        {"flash_attn(f32[1, 8, 64], f32[1, 8, 32], f32[1, 8, 32], q_num_heads=4, kv_num_heads=2)",
         20224, 6144, 200},
        {"flash_attn(" QKV ", _, f32[1, 2, 8, 16], f32[1, 2, 8, 16])", 2 * 20224, 8192, 200},
        {"flash_attn_backward_q(" QKV ", f32[1, 4, 8, 16])", 256 * 116, 6144 + 2048, 200},
        {"flash_attn_backward_k(" QKV ", f32[1, 4, 8, 16])", 256 * 116, 6144 + 1024, 200},
        {"flash_attn_backward_v(" QKV ", f32[1, 4, 8, 16])", 20224, 6144 + 1024, 200},
        {"flash_decoding(f32[1, 4, 1, 16], " CACHES ", k_len=32)", 10112, 8704, 200},
        {"flash_decoding(f32[1, 4, 1, 16], " CACHES ", k_len=0)", 4 * 79, 768, 200},
        {"paged_attn(f32[1, 4, 1, 16], f32[4, 8, 2, 16], f32[4, 8, 2, 16], u32[1, 4], u32[1])",
         10112, 8724, 200},
        {"multi_head_attention(f32[1, 8, 64], f32[1, 8, 64], f32[1, 8, 64], q_num_heads=4)", 20224,
         8192, 200},
        {"multi_head_attention(f32[1, 8, 4, 3, 16], q_num_heads=4)", 20224, 8192, 200},
        {"multi_head_attention(f32[1, 1, 64], f32[1, 4, 64, 16], f32[1, 4, 64, 16], q_num_heads=4)",
         20224, 33280, 200},
        {"group_query_attention(f32[1, 8, 128], q_num_heads=4, kv_num_heads=2)", 20224, 6144, 200},
        {"projected_attention(f32[1, 8, 10], f32[10, 192], f32[192], q_num_heads=4)",
         30720 + 1536 + 20224, (80 + 1920 + 192 + 512) * 4, 200},
        {"packed_paged_attention(f32[1, 128], _, _, f32[4, 8, 2, 16], f32[4, 8, 2, 16], "
         "q_num_heads=4, kv_num_heads=2)",
         10112, 512 + 8192 + 256, 200},
    };

    check(examples, FP_COUNT_OF(examples));
}

static void infeasible_cases_are_flagged(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "flash_decoding(f32[1, 4, 2, 16], " CACHES ")",
        "flash_decoding(f32[1, 4, 1, 129], f32[1, 2, 8, 129], f32[1, 2, 8, 129])",
        "flash_decoding(f32[1, 4, 1, 0], f32[1, 2, 8, 0], f32[1, 2, 8, 0])",
        "nf4_matmul(f32[2, 96], u8[768], f32[24], k=96, n=16, block_size=64)",
    };

    for (size_t i = 0; i < FP_COUNT_OF(lines); i++) {
        fp_model *model = load_line(lines[i]);
        fp_cost cost = last_cost(model, on_cpu(model, FP_CONVENTION_KERNEL));

        assert_int_equal(cost.status, FP_INFEASIBLE);
        assert_true(cost.flops == FP_UNKNOWN && !cost.timed && *cost.reason);
        fp_model_release(model);
    }
}

/* A composite kind does the arithmetic of its parts. */
static void composites_sum_their_parts(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"hard_swish(" X ")", "a = hard_sigmoid(" X "); y = mul(a, a)"},
        {"mish(" X ")", "a = softplus(" X "); b = tanh(a); y = mul(a, b)"},
        {"softsign(" X ")", "a = abs(" X "); b = add(a, 1.0); y = div(a, b)"},
        {"quick_gelu(" X ")", "a = mul(" X ", 1.7); b = sigmoid(a); y = mul(a, b)"},
        {"bias_gelu(" X ", f32[8])", "a = add(" X ", f32[8]); y = gelu(a)"},
        {"swiglu(" X ", " X ")", "a = silu(" X "); y = mul(a, " X ")"},
        {"reduce_l1(" X ", [1])", "a = abs(" X "); y = reduce_sum(a, [1])"},
        {"reduce_l2(" X ", [1])", "a = sqr(" X "); b = reduce_sum(a, [1]); y = sqrt(b)"},
        {"reduce_sum_square(" X ")", "a = sqr(" X "); y = reduce_sum(a)"},
        {"reduce_log_sum(" X ", [1])", "a = reduce_sum(" X ", [1]); y = log(a)"},
        {"reduce_log_sum_exp(" X ", [1])", "a = exp(" X "); b = reduce_sum(a, [1]); y = log(b)"},
        {"dynamic_quantize(" X ")",
         "a = reduce_min(" X "); b = reduce_max(" X "); y = quantize(" X ", f32[])"},
        {"add_layer_norm(" X ", " X ", f32[8])", "a = add(" X ", " X "); y = layer_norm(a)"},
        {"add_rms_norm(" X ", " X ", f32[8], f32[8])",
         "a = sum(" X ", " X ", f32[8]); y = rms_norm(a)"},
    };

    for (size_t i = 0; i < FP_COUNT_OF(pairs); i++) {
        fp_model *whole = load_line(pairs[i][0]), *parts = load_line(pairs[i][1]);
        fp_total sum = annotate(parts, on_cpu(parts, FP_CONVENTION_KERNEL)).total;
        uint64_t flops = 0;

        assert_true(fp_as_count(parts->exprs, sum.cost.flops, &flops));
        assert_count(whole, pairs[i][0],
                     last_cost(whole, on_cpu(whole, FP_CONVENTION_KERNEL)).flops, flops);
        fp_model_release(whole);
        fp_model_release(parts);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise),
        cmocka_unit_test(reductions_and_rows),
        cmocka_unit_test(movement),
        cmocka_unit_test(free_nodes),
        cmocka_unit_test(products),
        cmocka_unit_test(convolutions_and_scans),
        cmocka_unit_test(attention),
        cmocka_unit_test(infeasible_cases_are_flagged),
        cmocka_unit_test(composites_sum_their_parts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
