#include "fusion/patterns/statistic.h"

static fp_expr row_length(const fp_match *m, const fp_rows *rows)
{
    fp_expr length = FP_ONE;

    for (int axis = 0; axis < rows->whole->rank; axis++)
        if (rows->axes >> axis & 1)
            length = fp_mul(m->x, length, rows->whole->dims[axis]);
    return length;
}

fp_refusal fp_check_row_length(fp_match *m, uint32_t tensor, const fp_rows *rows, bool inverse)
{
    const fp_tensor *given = fp_tensor_at(m, tensor);
    const fp_values *values = given->stage == FP_STAGE_SIZE ? given->values : NULL;
    fp_expr length = row_length(m, rows);
    uint64_t count;

    if (!inverse && values && values->count == 1 && values->ints && values->ints[0] == length) {
        fp_absorb(m, tensor);
        return FP_ACCEPT;
    }
    if (!fp_as_count(m->x, length, &count) || count == 0)
        return FP_REFUSE(UNPROVEN_DIM, tensor, "is not provably the length of a row");

    fp_refusal refusal = inverse ? fp_check_roughly(m, tensor, 1 / (double)count)
                                 : fp_check_exactly(m, tensor, (double)count);

    if (refusal.reason == FP_REJECT_CONSTANT)
        refusal.detail = "does not divide by the length of a row, as a mean does";
    return refusal;
}

static fp_refusal check_division(fp_match *m, int role, const fp_rows *rows)
{
    if (rows->whole->dtype == FP_DTYPE_F16)
        return FP_REFUSE(NUMERICS, m->values[role + FP_SUM],
                         "may overflow, where the kernel's mean does not");
    return fp_check_row_length(m, m->values[role + FP_DIVISOR], rows,
                               m->nodes[role + FP_REDUCED]->op == FP_OP_MUL);
}

static bool keeps_axes(const fp_type *statistic, const fp_rows *rows)
{
    fp_type kept = *rows->whole;

    for (int axis = 0; axis < kept.rank; axis++)
        if (rows->axes >> axis & 1)
            kept.dims[axis] = FP_ONE;
    return fp_same_shape(statistic, &kept);
}

fp_refusal fp_check_statistic(fp_match *m, int role, fp_rows *rows)
{
    if (!fp_has(m, role + FP_REDUCED))
        return FP_ACCEPT;

    bool divides = !fp_op_is(m->nodes[role + FP_REDUCED]->op, FP_TRAIT_REDUCE);
    const fp_node *reduction = m->nodes[(divides ? role + FP_SUM : role) + FP_REDUCED];
    fp_axes axes;

    FP_REQUIRE(fp_read_axes(m, reduction, &axes));
    FP_REQUIRE(fp_check_same_shape(m, reduction->inputs[0], rows->whole));
    if (rows->axes && axes != rows->axes)
        return FP_REFUSE(AXES, reduction->outputs[0], "reduces other axes than the one before it");
    rows->axes = axes;
    if (divides)
        FP_REQUIRE(check_division(m, role, rows));
    if (keeps_axes(fp_role_type(m, role), rows))
        return FP_ACCEPT;
    if (!m->nodes[role] && !((const fp_reduce_params *)reduction->params)->keepdims)
        return FP_REFUSE(AXES, reduction->outputs[0],
                         "drops the axes that it reduces: keepdims is 0");
    return FP_REFUSE(BROADCAST, m->values[role], "does not line up with the rows that it is of");
}

int fp_trailing_axis(const fp_rows *rows)
{
    int first = __builtin_ctz(rows->axes);

    return rows->axes == fp_axes_from(first, rows->whole->rank) ? first : -1;
}

fp_refusal fp_read_softmax_axis(const fp_rows *rows, uint32_t statistic, fp_softmax_params *params)
{
    params->axis = __builtin_ctz(rows->axes) - rows->whole->rank;
    params->flatten = __builtin_popcount(rows->axes) > 1;
    if (params->flatten && fp_trailing_axis(rows) < 0)
        return FP_REFUSE(AXES, statistic, "reduces several axes that are not the last ones");
    return FP_ACCEPT;
}
