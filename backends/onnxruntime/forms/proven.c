/* A pattern and its form are found on the sizes that are expected. What they conclude holds on
 * every run if the proven sizes are alike wherever the expected ones are. */
#include "backends/onnxruntime/forms/finder.h"

enum { MAX_SIZES = 64 };

typedef struct {
    const fp_form_finder *f;
    fp_expr expected[MAX_SIZES], proven[MAX_SIZES];
    uint32_t count;
} size_pairs;

static bool corresponds(size_pairs *pairs, fp_expr expected, fp_expr proven)
{
    uint32_t seen = fp_find_id((fp_ids){pairs->expected, pairs->count}, expected);
    fp_exprs *x = pairs->f->x;
    int64_t number;

    if (!fp_is_known(expected) || fp_proves_equal(proven, pairs->f->any_size))
        return true;
    if (fp_as_int(x, expected, &number))
        return proven == expected;
    if (seen != FP_NONE)
        return proven == pairs->proven[seen] || pairs->f->broadcasts_alike;
    if (pairs->count == MAX_SIZES || !fp_is_known(proven) ||
        (fp_proves_le(x, FP_ONE, expected) && !fp_proves_le(x, FP_ONE, proven)))
        return false;
    pairs->expected[pairs->count] = expected;
    pairs->proven[pairs->count++] = proven;
    return true;
}

static bool values_correspond(size_pairs *pairs, const fp_values *expected, const fp_values *proven)
{
    if (!expected)
        return true;
    if (!proven || proven->count != expected->count || (expected->reals && !proven->reals))
        return false;
    for (uint32_t i = 0; expected->ints && i < expected->count; i++)
        if (!corresponds(pairs, expected->ints[i], proven->ints ? proven->ints[i] : FP_UNKNOWN))
            return false;
    return true;
}

static bool is_as_expected(size_pairs *pairs, const fp_tensor *tensor)
{
    const fp_tensor *proven = tensor->proven;

    if (!proven)
        return true;
    if (proven->type->rank != tensor->type->rank)
        return false;
    for (int axis = 0; axis < tensor->type->rank; axis++)
        if (!corresponds(pairs, tensor->type->dims[axis], proven->type->dims[axis]))
            return false;
    return values_correspond(pairs, tensor->values, proven->values);
}

fp_refusal fp_check_proven(const fp_form_finder *f)
{
    const fp_candidate *candidate = f->query->candidate;
    size_pairs pairs = {f};

    for (uint32_t m = 0; m < candidate->member_count; m++) {
        const fp_node *node = &f->graph->nodes.items[candidate->members[m]];

        for (uint32_t i = 0; i < node->operand_count + node->output_count; i++) {
            uint32_t tensor =
                i < node->operand_count ? node->inputs[i] : node->outputs[i - node->operand_count];

            if (tensor != FP_NONE && !is_as_expected(&pairs, &f->graph->tensors.items[tensor]))
                return FP_REFUSE(UNPROVEN_DIM, tensor,
                                 "has a size that only a name or an annotation vouches for, and "
                                 "the operator relies on it");
        }
    }
    return FP_ACCEPT;
}
