#include "cost/families/work.h"

#include <string.h>

/* The axis of the left operand that is summed over. */
static int depth_axis(const fp_node_view *n)
{
    if (fp_ops[n->op].schema != &fp_matmul_schema)
        return -1;

    const fp_matmul_params *params = n->params;

    if (!params->trans_a || fp_view_input(n, 0)->rank == 1)
        return -1;
    /* A transposed batch has its rows on the first axis. */
    return params->trans_batch_a ? 0 : -2;
}

/* The result holds the broadcast batch, and lacks the axis that a 1-D operand lacks. */
fp_expr fp_matmul_flops(fp_exprs *x, const fp_node_view *n)
{
    return fp_mul(x, fp_per_result(x, n, 2), fp_input_dim(n, 0, depth_axis(n)));
}

fp_expr fp_quantised_weights(fp_exprs *x, const fp_node_view *n)
{
    return fp_mul(x, fp_dim(fp_view_result(n), -1), fp_input_dim(n, 0, -1));
}

/* One filter meets each output element, or each input element when transposed. */
fp_expr fp_conv_flops(fp_exprs *x, const fp_node_view *n)
{
    const fp_type *weights = fp_view_input(n, 1);
    fp_expr each = n->op == FP_OP_CONV_TRANSPOSE ? fp_per_input(x, n, 2) : fp_per_result(x, n, 2);

    return fp_mul(x, each, fp_dims_product(x, weights, 1, weights->rank));
}

fp_expr fp_pool_flops(fp_exprs *x, const fp_node_view *n)
{
    fp_ints window = ((const fp_window_params *)n->params)->kernel_shape;
    fp_expr flops = fp_per_result(x, n, 1);

    for (size_t i = 0; i < window.count; i++)
        flops = fp_scale(x, window.items[i], flops);
    return flops;
}

/* Each step meets every input and recurrent weight, of every gate and direction. */
fp_expr fp_rnn_flops(fp_exprs *x, const fp_node_view *n)
{
    fp_expr weights = fp_add(x, fp_input_elements(x, n, 1), fp_input_elements(x, n, 2));

    return fp_mul(x, fp_scale(x, 2, fp_row_count(x, fp_view_input(n, 0))), weights);
}

/* An einsum's indices: the letters, then the axes under an ellipsis, counted from the last. */
enum { LETTER_COUNT = 'z' - 'A' + 1, INDEX_COUNT = LETTER_COUNT + FP_MAX_RANK };

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Broadcasts an operand's sizes into those of the indices that `term` gives it. */
static bool measure_indices(fp_exprs *x, const char *term, size_t length, const fp_type *type,
                            fp_expr *sizes)
{
    int unnamed = type->rank, axis = 0;

    for (size_t i = 0; i < length; i++)
        unnamed -= is_letter(term[i]);
    if (unnamed < 0)
        return false;
    for (size_t i = 0; i < length; i++) {
        if (is_letter(term[i]))
            sizes[term[i] - 'A'] = fp_broadcast(x, sizes[term[i] - 'A'], type->dims[axis++]);
        for (; term[i] == '.' && unnamed > 0; unnamed--) {
            fp_expr *size = &sizes[LETTER_COUNT + unnamed - 1];

            *size = fp_broadcast(x, *size, type->dims[axis++]);
        }
    }
    return axis == type->rank;
}

fp_expr fp_einsum_flops(fp_exprs *x, const fp_node_view *n)
{
    const char *term = ((const fp_einsum_params *)n->params)->equation;
    fp_expr sizes[INDEX_COUNT], flops = FP_SMALL(2);

    if (n->input_count < 2)
        return fp_per_input(x, n, 1);
    for (int i = 0; i < INDEX_COUNT; i++)
        sizes[i] = FP_ONE;
    for (uint32_t slot = 0; slot < n->input_count; slot++) {
        size_t length = strcspn(term, ",-");

        if (!measure_indices(x, term, length, fp_view_input(n, slot), sizes))
            return FP_UNKNOWN;
        term += length + (term[length] == ',');
    }
    for (int i = 0; i < INDEX_COUNT; i++)
        flops = fp_mul(x, flops, sizes[i]);
    return flops;
}
