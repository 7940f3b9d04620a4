#include "fusion/patterns/attention/heads.h"

#include "fusion/patterns/attention/scores.h"
#include "fusion/patterns/attention/strides.h"

enum { MAX_CONCAT_REPEATS = 64 };

static bool is_scale(const fp_node *node)
{
    return node->op == FP_OP_MUL || node->op == FP_OP_DIV;
}

static bool is_repeat(const fp_node *node)
{
    if (node->op != FP_OP_CONCAT || node->operand_count > MAX_CONCAT_REPEATS)
        return node->op == FP_OP_EXPAND || node->op == FP_OP_TILE;
    for (uint32_t slot = 1; slot < node->operand_count; slot++)
        if (node->inputs[slot] != node->inputs[0])
            return false;
    return true;
}

static uint32_t source_of(const fp_match *m, const fp_node *step)
{
    return step->inputs[fp_scaled_slot(m, step)];
}

/* 0 when the node is not a scale. It leaves the constant unabsorbed. */
static double peek_scale(fp_match *m, const fp_node *node)
{
    fp_match_counts counts = m->counts;
    double scale = 0;
    bool scales = fp_read_scale(m, node, fp_scaled_slot(m, node), &scale).reason == FP_ACCEPTED;

    m->counts = counts;
    return scales ? scale : 0;
}

static void collect_steps(fp_match *m, uint32_t tensor, unsigned takes, fp_heads *heads)
{
    while (heads->step_count < FP_MAX_HEAD_STEPS && m->flow->tensors[tensor].uses == 1 &&
           fp_tensor_at(m, tensor)->producer != FP_NONE) {
        const fp_node *node = &m->graph->nodes.items[fp_tensor_at(m, tensor)->producer];
        bool fits = is_scale(node) ? takes & FP_TAKE_SCALES && peek_scale(m, node) != 0
                                   : node->op == FP_OP_RESHAPE || node->op == FP_OP_TRANSPOSE ||
                                         is_repeat(node);

        if (!fits || !fp_has_shape(fp_tensor_at(m, source_of(m, node))->type))
            return;
        heads->steps[heads->step_count++] = node;
        tensor = source_of(m, node);
    }
}

static void align_right(const fp_type *from, const fp_type *to, int *sources)
{
    for (int axis = 0; axis < to->rank; axis++)
        sources[axis] =
            axis < to->rank - from->rank ? FP_NO_SOURCE_AXIS : axis - (to->rank - from->rank);
}

static bool apply_step(const fp_match *m, const fp_node *step, fp_traversal *loops)
{
    const fp_type *from = fp_input(m->graph, step, 0)->type;
    const fp_type *to = fp_output(m->graph, step, 0)->type;
    int sources[FP_MAX_RANK];

    if (step->op == FP_OP_RESHAPE || is_scale(step))
        return true;
    if (step->op != FP_OP_TRANSPOSE)
        align_right(from, to, sources);
    else if (!fp_permutation(m->graph, step, sources))
        return false;
    return fp_rearrange(m->x, loops, from, sources, to);
}

/* From loops over the tensor of `matrices` to ones assigned to the axes of `type`. */
static bool enter_frame(const fp_match *m, const fp_matrices *matrices, const fp_type *frame,
                        fp_traversal *loops, fp_type *type)
{
    *type = fp_tensor_type(matrices->shape.dtype, frame->rank, frame->dims);
    for (int i = 1; i <= 2; i++)
        type->dims[type->rank - i] = fp_dim(&matrices->shape, -i);
    return fp_rearrange(m->x, loops, fp_tensor_at(m, matrices->tensor)->type, matrices->axes,
                        &matrices->shape) &&
           fp_assign_axes(m->x, loops, type);
}

/* The run of the head axis that is `depth` from its innermost, if it only repeats. */
static fp_run *repeat_of_heads(fp_traversal *loops, const fp_type *type, int depth)
{
    for (int i = 0; i < loops->count; i++)
        if (loops->runs[i].axis == type->rank - 3 && depth-- == 0)
            return loops->runs[i].stride == FP_NOUGHT ? &loops->runs[i] : NULL;
    return NULL;
}

/* Query head h reads head h / group, so the kernel needs each of them once (L22). */
static void drop_group(fp_exprs *x, fp_traversal *loops, fp_type *type)
{
    fp_run *group = repeat_of_heads(loops, type, 0);

    if (!group)
        return;
    type->dims[group->axis] = fp_exact_div(x, type->dims[group->axis], group->size);
    for (loops->count--; group < loops->runs + loops->count; group++)
        group[0] = group[1];
}

static bool see_through_steps(const fp_match *m, const fp_matrices *operand, const fp_type *frame,
                              unsigned takes, fp_heads *heads)
{
    uint32_t count = heads->step_count;

    heads->tensor = count ? source_of(m, heads->steps[count - 1]) : operand->tensor;

    fp_traversal loops = fp_traversal_of(m->x, fp_tensor_at(m, heads->tensor)->type);

    for (uint32_t i = count; i-- > 0;)
        if (!apply_step(m, heads->steps[i], &loops))
            return false;
    if (!enter_frame(m, operand, frame, &loops, &heads->type))
        return false;
    if (repeat_of_heads(&loops, &heads->type, 1))
        heads->tiled_count = count;
    if (takes & FP_TAKE_GROUPS)
        drop_group(m->x, &loops, &heads->type);
    return fp_set_strides(&loops, &heads->type);
}

fp_refusal fp_trace_heads(fp_match *m, const fp_matrices *operand, const fp_type *frame,
                          unsigned takes, fp_heads *heads)
{
    *heads = (fp_heads){.scale = 1};
    if (!(takes & FP_TAKE_NO_NODE))
        collect_steps(m, operand->tensor, takes, heads);
    for (; !see_through_steps(m, operand, frame, takes, heads); heads->step_count--)
        if (heads->step_count == 0)
            return FP_REFUSE(UNPROVEN_DIM, operand->tensor,
                             "does not provably have the batch and heads of the scores");
    for (uint32_t i = 0; i < heads->step_count; i++)
        if (is_scale(heads->steps[i]))
            heads->scale *= peek_scale(m, heads->steps[i]);
    return FP_ACCEPT;
}

void fp_take_heads(fp_match *m, const fp_heads *heads)
{
    for (uint32_t i = 0; i < heads->step_count; i++) {
        const fp_node *step = heads->steps[i];

        fp_include_node(m, step);
        if (is_scale(step))
            fp_absorb(m, step->inputs[!fp_scaled_slot(m, step)]);
    }
}

static bool undo_transpose(const fp_match *m, const fp_node *transpose, fp_traversal *loops)
{
    const fp_type *after = fp_output(m->graph, transpose, 0)->type;
    int perm[FP_MAX_RANK], inverse[FP_MAX_RANK];

    if (!fp_has_shape(after) || !fp_permutation(m->graph, transpose, perm))
        return false;
    for (int axis = 0; axis < after->rank; axis++)
        inverse[perm[axis]] = axis;
    return fp_rearrange(m->x, loops, after, inverse, fp_input(m->graph, transpose, 0)->type);
}

fp_refusal fp_place_result(const fp_match *m, const fp_matrices *result, const fp_node *transpose,
                           const fp_type *frame, fp_type *type)
{
    const fp_tensor *written = fp_output(m->graph, &m->graph->nodes.items[m->members[0]], 0);
    fp_traversal loops = fp_traversal_of(m->x, written->type);

    if ((!transpose || undo_transpose(m, transpose, &loops)) &&
        enter_frame(m, result, frame, &loops, type) && fp_set_strides(&loops, type))
        return FP_ACCEPT;
    return FP_IGNORE;
}

bool fp_broadcast_in_frame(const fp_match *m, uint32_t tensor, const fp_type *scores,
                           const fp_type *frame, fp_type *type)
{
    const fp_type *own = fp_tensor_at(m, tensor)->type;
    fp_matrices matrices = {tensor, fp_tensor_type(own->dtype, scores->rank, scores->dims)};
    fp_traversal loops = fp_traversal_of(m->x, own);

    align_right(own, scores, matrices.axes);
    for (int i = 1; i <= 2; i++)
        matrices.shape.dims[scores->rank - i] = i <= own->rank ? fp_dim(own, -i) : FP_ONE;
    return enter_frame(m, &matrices, frame, &loops, type) && fp_set_strides(&loops, type);
}
