#include "cost/families/work.h"

#include "ir/equation.h"

const fp_type *fp_second_factor(const fp_node_view *n)
{
    bool follows_scale =
        n->op == FP_OP_QLINEAR_MATMUL || n->op == FP_OP_QLINEAR_GEMM || n->op == FP_OP_QLINEAR_CONV;

    return fp_view_input(n, follows_scale ? 3 : 1);
}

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
    const fp_type *weights = fp_second_factor(n);
    fp_expr each = n->op == FP_OP_CONV_TRANSPOSE ? fp_per_input(x, n, 2) : fp_per_result(x, n, 2);

    return fp_mul(x, each, fp_dims_product(x, weights, 1, weights->rank));
}

fp_expr fp_pool_flops(fp_exprs *x, const fp_node_view *n)
{
    fp_ints window = ((const fp_window_params *)n->params)->kernel_shape;
    fp_expr flops = fp_per_result(x, n, 1);

    /* A global pool may be spelled with a window far larger than its input. */
    for (size_t i = 0; i < window.count; i++) {
        fp_expr taps = fp_int(x, window.items[i]), size = fp_input_dim(n, 0, 2 + (int)i);

        flops = fp_mul(x, fp_proves_lt(x, size, taps) ? size : taps, flops);
    }
    return flops;
}

/* Each step meets every input and recurrent weight, of every gate and direction. */
fp_expr fp_rnn_flops(fp_exprs *x, const fp_node_view *n)
{
    fp_expr weights = fp_add(x, fp_input_elements(x, n, 1), fp_input_elements(x, n, 2));

    return fp_mul(x, fp_scale(x, 2, fp_row_count(x, fp_view_input(n, 0))), weights);
}

/* An einsum's indices: the labels, then the axes under an ellipsis, counted from the last. */
enum { INDEX_COUNT = FP_LABEL_COUNT + FP_MAX_RANK };

/* Broadcasts an operand's sizes into those of the indices that `term` gives it. */
static bool measure_indices(fp_exprs *x, const fp_einsum_term *term, const fp_type *type,
                            fp_expr *sizes)
{
    int unnamed = type->rank - term->count, label = 0;

    if (unnamed < 0 || (unnamed > 0 && term->ellipsis == FP_NO_ELLIPSIS))
        return false;
    for (int axis = 0; axis < type->rank; axis++) {
        bool is_named = unnamed == 0 || label < term->ellipsis;
        int index = is_named ? term->labels[label++] : FP_LABEL_COUNT + --unnamed;

        sizes[index] = fp_broadcast(x, sizes[index], type->dims[axis]);
    }
    return true;
}

fp_expr fp_einsum_flops(fp_exprs *x, const fp_node_view *n)
{
    const char *at = ((const fp_einsum_params *)n->params)->equation;
    fp_expr sizes[INDEX_COUNT], flops = FP_SMALL(2);
    fp_einsum_term term;

    if (n->input_count < 2)
        return fp_per_input(x, n, 1);
    for (int i = 0; i < INDEX_COUNT; i++)
        sizes[i] = FP_ONE;
    for (uint32_t slot = 0; slot < n->input_count; slot++) {
        at = fp_read_einsum_term(at + (*at == ','), &term);
        if (!at || !measure_indices(x, &term, fp_view_input(n, slot), sizes))
            return FP_UNKNOWN;
    }
    for (int i = 0; i < INDEX_COUNT; i++)
        flops = fp_mul(x, flops, sizes[i]);
    return flops;
}
