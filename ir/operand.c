#include "ir/operand.h"

#include <math.h>
#include <string.h>

static const fp_values *trusted_values(const fp_tensor *tensor)
{
    return tensor && tensor->role != FP_ROLE_OVERRIDABLE ? tensor->values : NULL;
}

int fp_known_ints(const fp_exprs *x, const fp_tensor *tensor, int64_t *values, int capacity)
{
    const fp_values *known = trusted_values(tensor);

    if (!known || known->count > (uint32_t)capacity || (known->count > 0 && !known->ints))
        return -1;
    for (uint32_t i = 0; i < known->count; i++)
        if (!fp_as_int(x, known->ints[i], &values[i]))
            return -1;
    return (int)known->count;
}

bool fp_known_int(const fp_exprs *x, const fp_tensor *tensor, int64_t *value)
{
    return fp_known_ints(x, tensor, value, 1) == 1;
}

bool fp_known_real(const fp_exprs *x, const fp_tensor *tensor, double *value)
{
    const fp_values *known = trusted_values(tensor);

    return known && known->count == 1 && fp_known_element(x, tensor, 0, value);
}

bool fp_known_element(const fp_exprs *x, const fp_tensor *tensor, uint64_t index, double *value)
{
    const fp_values *known = trusted_values(tensor);
    int64_t whole;

    if (known && index < known->count) {
        if (known->reals)
            *value = known->reals[index];
        else if (known->ints && fp_as_int(x, known->ints[index], &whole))
            *value = (double)whole;
        else
            return false;
        return true;
    }
    if (!tensor || tensor->stage != FP_STAGE_CONSTANT || !tensor->payload ||
        !tensor->payload->bytes)
        return false;
    return index < tensor->payload->size * 8 / fp_dtype_bits(tensor->type->dtype) &&
           fp_dtype_load_real(tensor->type->dtype, tensor->payload->bytes, index, value);
}

bool fp_known_splat(fp_exprs *x, const fp_tensor *tensor, double *value)
{
    uint64_t count;

    if (!tensor || !fp_as_count(x, fp_elements(x, tensor->type), &count) || count == 0 ||
        !fp_known_element(x, tensor, 0, value))
        return false;

    size_t width = fp_dtype_bits(tensor->type->dtype) / 8;

    /* Any number of nodes may ask about one large weight. */
    if (!tensor->values && width > 0 && count <= tensor->payload->size / width) {
        const char *bytes = tensor->payload->bytes;

        return !isnan(*value) && memcmp(bytes, bytes + width, (count - 1) * width) == 0;
    }
    for (uint64_t i = 1; i < count; i++) {
        double other;

        if (!fp_known_element(x, tensor, i, &other) || other != *value ||
            !signbit(other) != !signbit(*value))
            return false;
    }
    return true;
}

static bool listed_axes(const fp_exprs *x, const fp_graph *graph, const fp_node *node, int rank,
                        fp_axes *axes)
{
    const fp_reduce_params *params = node->params;
    const fp_tensor *list = fp_input(graph, node, 1);
    int64_t values[FP_MAX_RANK];
    int count = list ? fp_known_ints(x, list, values, FP_MAX_RANK) : 0;

    *axes = count == 0 && !params->noop_with_empty_axes ? fp_axes_from(0, rank) : 0;
    for (int i = 0; i < count; i++) {
        int axis = fp_resolve_axis(values[i], rank);

        if (axis < 0)
            return false;
        *axes |= 1U << axis;
    }
    return count >= 0;
}

bool fp_reduced_axes(const fp_exprs *x, const fp_graph *graph, const fp_node *node, fp_axes *axes)
{
    const fp_tensor *input = fp_input(graph, node, 0);
    const fp_schema *schema = fp_ops[node->op].schema;
    int rank = input ? input->type->rank : FP_RANK_UNKNOWN;

    if (rank == FP_RANK_UNKNOWN)
        return false;
    if (fp_op_is(node->op, FP_TRAIT_REDUCE))
        return listed_axes(x, graph, node, rank, axes);
    if (schema != &fp_softmax_schema && schema != &fp_norm_schema)
        return false;

    /* Both structs start with the axis. */
    int axis = fp_resolve_axis(*(const int64_t *)node->params, rank);
    bool to_the_end =
        schema == &fp_norm_schema || ((const fp_softmax_params *)node->params)->flatten;

    if (axis < 0)
        return false;
    *axes = to_the_end ? fp_axes_from(axis, rank) : 1U << axis;
    return true;
}

bool fp_permutation(const fp_graph *graph, const fp_node *node, int perm[FP_MAX_RANK])
{
    fp_ints given = ((const fp_transpose_params *)node->params)->perm;
    int rank = fp_input(graph, node, 0)->type->rank;
    fp_axes seen = 0;

    if (rank == FP_RANK_UNKNOWN || (given.count != 0 && given.count != (size_t)rank))
        return false;
    for (int i = 0; i < rank; i++) {
        perm[i] = given.count ? fp_resolve_axis(given.items[i], rank) : rank - 1 - i;
        if (perm[i] < 0)
            return false;
        seen |= 1U << perm[i];
    }
    return seen == fp_axes_from(0, rank);
}

uint32_t fp_mask_slot(fp_op op, uint32_t index)
{
    /* ONNX's Attention has its cache and lengths after the first mask. */
    if (op == FP_OP_FLASH_ATTN)
        return index == 0 ? 3 : 6 + index;
    return (op == FP_OP_PAGED_ATTN ? 5 : 4) + index;
}

bool fp_dropout_is_off(const fp_exprs *x, const fp_graph *graph, const fp_node *node)
{
    const fp_tensor *training = fp_proven(fp_input(graph, node, 2));
    int64_t mode;

    return !training || (fp_known_int(x, training, &mode) && mode == 0);
}

bool fp_has_effect(const fp_exprs *x, const fp_graph *graph, const fp_node *node)
{
    if (node->in_place || fp_op_is(node->op, FP_TRAIT_EFFECT))
        return true;
    if (node->op == FP_OP_DROPOUT)
        return !fp_dropout_is_off(x, graph, node);
    for (uint32_t i = 0; i < fp_body_count(node); i++) {
        const fp_graph *body = node->extra->bodies[i];

        for (uint32_t n = 0; n < body->nodes.count; n++)
            if (fp_has_effect(x, body, &body->nodes.items[n]))
                return true;
    }
    return false;
}
