#include "fusion/generic/fit.h"

#include "fusion/generated.h"
#include "ir/operand.h"

enum {
    REDUCES = FP_TRAIT_REDUCE | FP_TRAIT_ROWS,
    FUSABLE = FP_TRAIT_MAP | FP_TRAIT_MOVE | FP_TRAIT_VIEW | REDUCES,
};

/* The axes that it keeps, if a kernel can reduce the others. */
static bool find_kept_axes(const fp_planner *planner, const fp_node *node, fp_axes *kept)
{
    int rank = fp_input(planner->graph, node, 0)->type->rank;
    fp_axes axes;

    if (!fp_reduced_axes(planner->x, planner->graph, node, &axes))
        return false;
    *kept = fp_axes_from(0, rank) & ~axes;
    return axes == fp_axes_from(rank - __builtin_popcount(axes), rank) ||
           (planner->backend && planner->backend->prices_schedules);
}

static bool may_train(const fp_planner *planner, const fp_node *node)
{
    if (node->op == FP_OP_DROPOUT)
        return !fp_dropout_is_off(planner->x, planner->graph, node);
    if (node->op != FP_OP_BATCH_NORM)
        return false;
    for (uint32_t i = 1; i < node->output_count; i++)
        if (node->outputs[i] != FP_NONE)
            return true;
    return ((const fp_batch_norm_params *)node->params)->training_mode;
}

fp_refusal fp_check_fusable(const fp_planner *planner, uint32_t id)
{
    const fp_node *node = &planner->graph->nodes.items[id];
    uint32_t result = fp_result_of(planner, id);

    if (node->op == FP_OP_OPAQUE)
        return FP_REFUSE(UNKNOWN, result, "comes from an operator that fuseplan does not know");
    if (may_train(planner, node))
        return FP_REFUSE(TRAINING, result, "comes from an op that may be in training mode");
    if (fp_op_is(node->op, FP_TRAIT_EFFECT))
        return FP_REFUSE(RANDOM, result, "is random, and is never moved, merged or copied");
    if (!fp_op_is(node->op, FUSABLE) || result == FP_NONE)
        return FP_REFUSE(UNSUPPORTED, result,
                         "comes from an op that needs its own kernel: it is no elementwise, row "
                         "or movement op, and no named fusion fits");
    if (!fp_signature_of(&planner->pricing, id)->counted)
        return FP_REFUSE(UNKNOWN, result, "has no cost estimate, so nothing shows a gain");
    if (node->in_place)
        return FP_REFUSE(ESCAPES, result, "is written in place, where others may read it");
    for (uint32_t slot = fp_ops[node->op].data_operands; slot < node->operand_count; slot++) {
        const fp_tensor *operand = fp_input(planner->graph, node, slot);

        if (operand && operand->stage == FP_STAGE_DATA && node->op != FP_OP_CAST_LIKE)
            return FP_REFUSE(UNPROVEN_DIM, node->inputs[slot],
                             "sets a shape or axes, and is known only at run time");
    }
    if (fp_op_is(node->op, REDUCES) && !find_kept_axes(planner, node, &(fp_axes){0}))
        return FP_REFUSE(AXES, result, "reduces other axes than the last ones");
    return fp_may_generate(planner, id);
}

/* Whether `operand` is `result` with nothing but trailing axes broadcast. */
static bool stays_in_row(const fp_type *operand, const fp_type *result)
{
    int axis = 0;

    if (operand == result || operand->rank == 0)
        return true;
    if (operand->rank != result->rank)
        return false;
    while (axis < result->rank && operand->dims[axis] == result->dims[axis])
        axis++;
    while (axis < result->rank && operand->dims[axis] == FP_ONE)
        axis++;
    return axis == result->rank;
}

uint32_t fp_operand_frame(const fp_planner *planner, uint32_t id, uint32_t slot, uint32_t frame)
{
    const fp_node *node = &planner->graph->nodes.items[id];

    if (frame == FP_FRAME_MIXED)
        return frame;
    if (fp_op_is(node->op, FP_TRAIT_VIEW) || node->op == FP_OP_TRANSPOSE)
        return id;
    if (fp_op_is(node->op, FP_TRAIT_MOVE))
        return FP_FRAME_MIXED;
    if (fp_op_is(node->op, FP_TRAIT_REDUCE))
        return frame;
    return stays_in_row(fp_input(planner->graph, node, slot)->type,
                        fp_output(planner->graph, node, 0)->type)
               ? frame
               : FP_FRAME_MIXED;
}

fp_refusal fp_join_rows(const fp_planner *planner, uint32_t id, uint32_t frame, fp_group_rows *rows)
{
    const fp_node *node = &planner->graph->nodes.items[id];

    if (!fp_op_is(node->op, REDUCES))
        return FP_ACCEPT;

    fp_group_rows own = {fp_input(planner->graph, node, 0)->type, 0, frame};

    (void)find_kept_axes(planner, node, &own.kept);

    bool same = !rows->type || (own.frame == rows->frame && own.kept == rows->kept);

    if (frame == FP_FRAME_MIXED)
        return FP_REFUSE(AXES, node->outputs[0],
                         "is reduced row by row, and then read across the rows");
    for (int axis = 0; same && rows->type && axis < own.type->rank; axis++)
        same = !(own.kept >> axis & 1) || own.type->dims[axis] == rows->type->dims[axis];
    if (!same)
        return FP_REFUSE(AXES, node->outputs[0],
                         "is reduced over other rows than the rest of the group");
    *rows = own;
    return FP_ACCEPT;
}
