/* The type that each kind of node gives. test_shape_runtime.py checks more against a runtime. */
#include "shape_support.h"

static const shape_case elementwise_ops_broadcast[] = {
    {"input x: f32[b, 1, 8]\ninput z: f32[s, 1]\ny = add(x, z)", "f32[b, s, 8]"},
    {"input x: f32[s]\ninput z: f32[t]\ny = lt(x, z)", "bool[broadcast(s, t)]"},
    {"input x: f32[s]\ninput z: f32[4]\ny = mul(x, z)", "f32[4]"},
    {"input c: bool[n, 1]\ninput x: f16[3]\ny = where(c, x, x)", "f16[n, 3]"},
    {"input x: f32[2]\ninput z: f32\ny = add(x, z)", "f32"},
    {"input x: f32[n]\ny = cast(x, to=i8)", "i8[n]"},
    {"input x: f32[n]\ny = quantize(x, f32(2.0))", "u8[n]"},
    {"input x: i8[n]\ny = dequantize(x, f16(2.0))", "f16[n]"},
    {"input x: f32[n]\n_, y = dropout(x)", "bool[n]"},
    {"y = random_normal(shape=[2, 3])", "f32[2, 3]"},
};

static const shape_case reductions_and_norms[] = {
    {"input x: f32[b, s, 8]\ny = reduce_sum(x, [-1])", "f32[b, s, 1]"},
    {"input x: f32\ny = reduce_max(x, keepdims=false)", "f32[]"},
    {"input x: f32[b, s]\ny = reduce_sum(x, noop_with_empty_axes=true)", "f32[b, s]"},
    {"input x: f32[1, s]\ninput a: i64[1]\ny = reduce_sum(x, a)", "f32[1, y_dim1]"},
    {"input x: f32[b, s]\ny = arg_max(x, axis=1, keepdims=false, dtype=u32)", "u32[b]"},
    {"input x: f32[b, s]\ny = reduce_sum_to(x, [1, 8])", "f32[1, 8]"},
    {"input x: f16[b, s, 8]\n_, y = layer_norm(x, axis=1)", "f32[b, 1, 1]"},
    {"input x: f32[1, 8]\ninput r: f32[s, 8]\n_, _, _, y = add_rms_norm(x, r, x)", "f32[s, 8]"},
    {"input x: f32[n, 5, d]\n"
     "input t: i64[n, d]\n"
     "y = nll_loss(x, t, reduction=none)",
     "f32[n, d]"},
    {"input x: f32[n, 5]\ninput t: i64[n]\ny = softmax_cross_entropy(x, t)", "f32[]"},
};

static const shape_case views[] = {
    {"input x: f32[b, s, 12]\ny = reshape(x, [0, -1, 3, 4])", "f32[b, s, 3, 4]"},
    {"input x: f32[b, s, 12]\ny = reshape(x, [-1, 4])", "f32[3*b*s, 4]"},
    {"input x: f32[0, 3]\ny = reshape(x, [3, 0], allowzero=true)", "f32[3, 0]"},
    {"input x: f32\ny = reshape(x, [-1, 4])", "f32[y_dim0, 4]"},
    {"input x: f32[b, 6]\ninput n: i64[1]\nt = concat(n, [2])\ny = reshape(x, t)", "f32[3*b, 2]"},
    {"input x: f32[b, s, 8]\ny = flatten(x, axis=3)", "f32[8*b*s, 1]"},
    {"input x: f32[1, n + 2, 1]\ny = squeeze(x)", "f32[n + 2]"},
    /* n might be 1. */
    {"input x: f32[1, n]\ny = squeeze(x)", "f32"},
    {"input x: f32[b, s]\ny = unsqueeze(x, [-1, 0])", "f32[1, b, s, 1]"},
};

static const shape_case movement[] = {
    {"input x: f32[b, s]\ny = slice(x, [0], [9223372036854775807], [1])", "f32[b, s]"},
    {"input x: f32[s]\ny = slice(x, [-1], [-9223372036854775808], [0], [-1])", "f32[s]"},
    {"input x: f32[s]\ny = slice(x, [0], [-1])", "f32[max(s - 1, 0)]"},
    {"input x: f32[s]\ny = slice(x, [1], [2147483647])", "f32[max(s - 1, 0)]"},
    {"input x: f32[s]\ny = slice(x, [-3], [2147483647])", "f32[min(s, 3)]"},
    {"input x: f32[h - 2]\ny = slice(x, [0], [2147483647])", "f32[h - 2]"},
    {"input x: f32[7]\n_, _, y = split(x, num_outputs=3)", "f32[1]"},
    {"input x: f32[b, p]\ninput z: f32[b, s]\ny = concat(x, z, axis=-1)", "f32[b, p + s]"},
    {"input x: f32[b, s]\ny = pad(x, [2, -1], _, [-1])", "f32[b, s + 1]"},
    {"input x: f32[b, s]\ny = pad_backward(x, [0, 2, 0, 1])", "f32[b, s - 3]"},
    {"input x: f32[b, 2]\ny = tile(x, [3, 2])", "f32[3*b, 4]"},
    {"input x: f32[s, 1]\ny = expand(x, [2, 1, 4])", "f32[2, s, 4]"},
    {"input x: f32[b, 16, h, w]\ny = reorder(x, channels=12, channels_last=true)",
     "f32[b, h, w, 12]"},
    {"input x: f32[b, h, w, 12]\ny = reorder(x, channels_last=true)", "f32[b, y_dim1, h, w]"},
    {"input x: f32[b, 8, h, w]\ny = depth_to_space(x, blocksize=2)", "f32[b, 2, 2*h, 2*w]"},
    {"input x: f32[h, 300*n]\ny = resize(x, _, f32[2]([2.0, 0.00333333341]))", "f32[2*h, n]"},
    {"input x: f32[9, 8]\ninput i: i64[b, s]\ny = index_select(x, i)", "f32[b, s, 8]"},
    {"input x: f32[b, 9, 8]\n"
     "input i: i64[b, n, 1]\n"
     "y = gather_nd(x, i, batch_dims=1)",
     "f32[b, n, 8]"},
    {"input i: i64[n]\ny = one_hot(i, 5, f32[2]([0.0, 1.0]), axis=0)", "f32[5, n]"},
};

static const shape_case contractions[] = {
    {"input x: f32[b, 1, m, 8]\ninput w: f32[h, 8, n]\ny = matmul(x, w)", "f32[b, h, m, n]"},
    {"input x: f32[8]\ninput w: f32[b, 8, n]\ny = matmul(x, w)", "f32[b, n]"},
    {"input x: f32[8, m]\n"
     "input w: f32[n, 8]\n"
     "y = matmul(x, w, trans_a=true, trans_b=true)",
     "f32[m, n]"},
    {"input x: f32[m, b, 8]\n"
     "input w: f32[8, n]\n"
     "y = matmul(x, w, trans_batch_a=true)",
     "f32[b, m, n]"},
    {"input x: u8[m, 8]\ninput w: i8[8]\ny = matmul_integer(x, w)", "i32[m]"},
    {"input x: f32[m, 64]\ninput w: u8[512]\ny = nf4_matmul(x, w, x, k=64, n=16)", "f32[m, 16]"},
    {"input x: f32[b, i, j]\ny = einsum(x, x, equation=\"...ij, ...kj\")", "f32[b, i, i]"},
    {"input x: f32[s, b, 8]\n"
     "input w: f32[2, 64, 8]\n"
     "y = lstm(x, w, w, hidden_size=16, direction=bidirectional)",
     "f32[s, 2, b, 16]"},
    {"input x: f32[b, 4, h]\ninput w: f32[6, 2, 3]\ny = conv(x, w, group=2)", "f32[b, 6, h - 2]"},
    {"input x: f32[b, 4, h]\n"
     "input w: f32[4, 3, 2]\n"
     "y = conv_transpose(x, w, group=2, strides=[2])",
     "f32[b, 6, 2*h]"},
    {"input x: f32[b, 4, 11]\ninput w: f32[4, 1, 4]\ny = causal_conv1d(x, w)", "f32[b, 4, 8]"},
    {"input x: f32[b, 4, 11]\n"
     "input w: f32[4, 1, 4]\n"
     "_, y = causal_conv1d(x, w, padded=false)",
     "f32[b, 4, 3]"},
};

static const shape_case attention[] = {
    {"input q: f32[b, 4, s, 8]\n"
     "input k: f32[b, 2, t, 8]\n"
     "input v: f32[b, 2, t, 6]\n"
     "y = flash_attn(q, k, v)",
     "f32[b, 4, s, 6]"},
    {"input q: f32[b, s, 32]\n"
     "input k: f32[b, t, 16]\n"
     "input p: f32[b, 2, past, 8]\n"
     "_, y = flash_attn(q, k, k, _, p, p, q_num_heads=4, kv_num_heads=2)",
     "f32[b, 2, past + t, 8]"},
    {"input q: f32[b, 4, s, 8]\n"
     "input k: f32[b, 2, t, 8]\n"
     "y = flash_attn_backward_k(q, k, k, q)",
     "f32[b, 2, t, 8]"},
    {"input q: f32[b, 4, 1, 8]\n"
     "input c: f32[9, 16, 2, 8]\n"
     "input t: u32[b, 4]\n"
     "y = paged_attn(q, c, c, t)",
     "f32[b, 4, 1, 8]"},
    {"input q: f32[b, s, 4, 3, 8]\ny = multi_head_attention(q, q_num_heads=4)", "f32[b, s, 32]"},
    {"input q: f32[b, s, 64]\n"
     "y = group_query_attention(q, q_num_heads=4, kv_num_heads=2)",
     "f32[b, s, 32]"},
    {"input q: f32[n, 64]\n"
     "y = packed_paged_attention(q, q_num_heads=4, kv_num_heads=2)",
     "f32[n, 32]"},
    {"input x: f32[b, s, 8]\n"
     "input w: f32[8, 48]\n"
     "_, y = projected_attention(x, w, q_num_heads=2)",
     "f32[2, b, 2, s, 8]"},
    {"input x: f32[b, s, 8]\n"
     "input w: f32[8, 48]\n"
     "input past: f32[2, b, 2, room, 8]\n"
     "_, y = projected_attention(x, w, _, _, past, q_num_heads=2, past_present_share_buffer=true)",
     "f32[2, b, 2, room, 8]"},
};

static const shape_case sequences[] = {
    {"input x: f32[a, 2]\n"
     "input z: f32[b, 2]\n"
     "l = sequence_construct(x, z)\n"
     "y = concat_from_sequence(l)",
     "f32[a + b, 2]"},
    {"input x: f32[a]\n"
     "input z: f32[b]\n"
     "l = sequence_construct(x, x)\n"
     "m = sequence_insert(l, z, -1)\n"
     "n = sequence_erase(m, 0)\n"
     "y = sequence_at(n, 0)",
     "f32[b]"},
    {"input x: f32[7, n]\nl = split_to_sequence(x, 3)\ny = sequence_at(l, -1)", "f32[1, n]"},
    {"input x: f32[n, 8]\n"
     "l = split_to_sequence(x, keepdims=false)\n"
     "y = concat_from_sequence(l, axis=1, new_axis=true)",
     "f32[8, n]"},
    {"input x: f32[7, n]\n"
     "input i: i64[]\n"
     "l = split_to_sequence(x, 3)\n"
     "y = sequence_at(l, i)",
     "f32[y_dim0, n]"},
};

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_of_types(elementwise_ops_broadcast),
        test_of_types(reductions_and_norms),
        test_of_types(views),
        test_of_types(movement),
        test_of_types(contractions),
        test_of_types(attention),
        test_of_types(sequences),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
