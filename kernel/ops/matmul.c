/* Matrix products. */
#include "kernel/builder.h"

static const fp_array *transposed_if(fp_kernel *k, const fp_array *array, bool wanted)
{
    int perm[FP_MAX_RANK], rank = array->shape.rank;

    if (!wanted || rank < 2)
        return array;
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return fp_permute(k, array, perm);
}

const fp_array *fp_build_matmul(fp_op_builder *b)
{
    const fp_matmul_params *params = b->node->params;
    fp_kernel *k = b->k;

    /* With a beta of 0, runtimes do not read the bias, so its NaN does not spread. */
    if ((b->node->op != FP_OP_MATMUL && b->node->op != FP_OP_FUSED_LINEAR) ||
        params->trans_batch_a || params->trans_batch_b || params->activation != FP_OP_OPAQUE ||
        params->beta == 0)
        return NULL;

    const fp_array *left = transposed_if(k, fp_array_at(b, 0), params->trans_a);
    const fp_array *right = transposed_if(k, fp_array_at(b, 1), params->trans_b);
    const fp_array *result = fp_scaled(k, fp_matmul(k, left, right, &b->shape), params->alpha);

    if (fp_operand_tensor(b, 2))
        result = FP_MAP2(k, ADD, result, fp_scaled(k, fp_expanded(b, 2), params->beta));
    return fp_operand_tensor(b, 3) ? FP_MAP2(k, ADD, result, fp_expanded(b, 3)) : result;
}
