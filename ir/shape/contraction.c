/* Rules for matrix products and recurrent layers. */
#include "ir/shape/rule.h"

/* An operand as a stack of matrices, after the transpositions that the node asks for. */
typedef struct {
    fp_type batch;
    fp_expr rows, columns;
} matrices;

static matrices as_matrices(const fp_type *type, bool transposed, bool batch_transposed)
{
    if (type->rank == 1)
        return (matrices){.rows = type->dims[0], .columns = type->dims[0]};

    /* With the batch transposed, the rows are the first axis. */
    int row_axis = batch_transposed ? 0 : type->rank - 2;
    fp_expr rows = type->dims[row_axis], columns = type->dims[type->rank - 1];
    matrices stack = {
        .batch = fp_tensor_type(type->dtype, type->rank - 1, type->dims),
        .rows = transposed ? columns : rows,
        .columns = transposed ? rows : columns,
    };

    fp_remove_dim(&stack.batch, row_axis);
    return stack;
}

void fp_yield_product(fp_site *s, uint32_t right_slot, fp_dtype dtype)
{
    const fp_matmul_params *params = s->node->params;
    const fp_type *a = fp_in(s, 0), *b = fp_in(s, right_slot);

    fp_yield_dtype(s, 0, dtype);
    if (!fp_in_rank(s, 0, 1, FP_MAX_RANK) || !fp_in_rank(s, right_slot, 1, FP_MAX_RANK))
        return;

    matrices left = as_matrices(a, params->trans_a, params->trans_batch_a);
    matrices right = as_matrices(b, params->trans_b, params->trans_batch_b);
    fp_type result = fp_like(&left.batch, dtype);

    fp_agree(s, left.columns, right.rows, "inner sizes");
    fp_broadcast_into(s, &result, &right.batch);
    if (a->rank > 1)
        fp_append_dim(&result, left.rows);
    if (b->rank > 1)
        fp_append_dim(&result, right.columns);
    fp_yield(s, 0, &result);
}

void fp_shape_matmul(fp_site *s)
{
    fp_dtype dtype = fp_dtype_or(fp_in(s, 0)->dtype, fp_in(s, 1)->dtype);

    fp_yield_product(s, 1, s->node->op == FP_OP_MATMUL_INTEGER ? FP_DTYPE_I32 : dtype);
}

void fp_shape_det(fp_site *s)
{
    const fp_type *input = fp_first_operand(s, 2);

    if (!input)
        return;

    fp_type result = fp_tensor_type(input->dtype, input->rank - 2, input->dims);

    fp_agree(s, fp_dim(input, -2), fp_dim(input, -1), "sides of the matrices");
    fp_yield(s, 0, &result);
}

void fp_shape_qmatmul(fp_site *s)
{
    const fp_qmatmul_params *params = s->node->params;
    const fp_type *input = fp_first_operand(s, 1);

    if (!input)
        return;

    fp_type result = fp_like(input, input->dtype);

    if (params->k > 0)
        fp_agree(s, fp_dim(input, -1), fp_int(s->x, params->k), "inner sizes");
    /* Packed weights keep a row for each column of the result. */
    result.dims[result.rank - 1] = params->n > 0            ? fp_int(s->x, params->n)
                                   : fp_in(s, 1)->rank >= 2 ? fp_dim(fp_in(s, 1), 0)
                                                            : FP_UNKNOWN;
    fp_yield(s, 0, &result);
}

void fp_shape_rnn(fp_site *s)
{
    enum { WEIGHTS = 1, RECURRENCE, INITIAL_STATE = 5 };
    const fp_rnn_params *params = s->node->params;
    const fp_type *input = fp_in(s, 0), *state = fp_in(s, INITIAL_STATE);
    bool batch_first = params->layout != 0;
    fp_expr directions = FP_SMALL(params->direction == FP_RNN_BIDIRECTIONAL ? 2 : 1);
    fp_expr steps = fp_dim(input, batch_first), batch = fp_dim(input, !batch_first);
    fp_expr hidden = params->hidden_size > 0 ? fp_int(s->x, params->hidden_size)
                                             : fp_dim(fp_in(s, RECURRENCE), 2);

    fp_in_rank(s, 0, 3, 3);
    fp_agree(s, fp_dim(input, 2), fp_dim(fp_in(s, WEIGHTS), 2), "input sizes");
    batch = fp_agree(s, batch, fp_dim(state, !batch_first), "batch sizes");
    if (batch_first)
        fp_yield_dims(s, 0, input->dtype, batch, steps, directions, hidden);
    else
        fp_yield_dims(s, 0, input->dtype, steps, directions, batch, hidden);
    for (uint32_t i = 1; i < s->node->output_count; i++)
        fp_yield_dims(s, i, input->dtype, batch_first ? batch : directions,
                      batch_first ? directions : batch, hidden);
}

void fp_shape_recurrence(fp_site *s)
{
    enum { INPUT_PROJECTION = 3 };
    const fp_recurrence_params *params = s->node->params;
    const fp_type *input = fp_first_operand(s, 3);

    if (!input)
        return;

    fp_type result = fp_like(input, input->dtype), state = result;

    result.dims[params->time_major_result] = input->dims[params->time_major];
    result.dims[!params->time_major_result] = input->dims[!params->time_major];
    fp_yield(s, 0, &result);
    fp_remove_dim(&state, !params->time_major);
    fp_append_dim(&state, fp_dim(fp_in(s, INPUT_PROJECTION), -1));
    fp_yield(s, 1, &state);
}
