#include "fusion/patterns/rope/part.h"

enum { STARTS = 1, ENDS, AXES, STEPS };
enum { MAX_SPLIT_OUTPUTS = 8 };

int64_t fp_width_of(const fp_exprs *x, const fp_type *type)
{
    int64_t width;

    return fp_has_shape(type) && fp_as_int(x, fp_dim(type, -1), &width) ? width : 0;
}

uint32_t fp_take_view(fp_match *m, uint32_t tensor)
{
    const fp_node *view = fp_made_by(m, tensor, FP_OP_RESHAPE);

    if (!view)
        return tensor;
    fp_include_node(m, view);
    return view->inputs[0];
}

/* Exporters may list axes that they leave whole. */
static bool read_slice(const fp_match *m, const fp_node *slice, fp_part *part)
{
    const fp_type *whole = fp_input(m->graph, slice, 0)->type;
    const fp_type *cut = fp_output(m->graph, slice, 0)->type;
    const fp_tensor *axes_given = fp_input(m->graph, slice, AXES);
    const fp_tensor *steps_given = fp_input(m->graph, slice, STEPS);
    int64_t starts[FP_MAX_RANK], axes[FP_MAX_RANK], steps[FP_MAX_RANK];
    int count = fp_known_ints(m->x, fp_input(m->graph, slice, STARTS), starts, FP_MAX_RANK);

    if (count < 0 || (axes_given && fp_known_ints(m->x, axes_given, axes, FP_MAX_RANK) != count) ||
        (steps_given && fp_known_ints(m->x, steps_given, steps, FP_MAX_RANK) != count))
        return false;
    for (int i = 0; i < count; i++) {
        int axis = fp_resolve_axis(axes_given ? axes[i] : i, whole->rank);
        int64_t step = steps_given ? steps[i] : 1;

        if (axis < 0 || step < 1)
            return false;
        if (axis == whole->rank - 1) {
            part->start = starts[i] < 0 ? starts[i] + part->width : starts[i];
            part->step = step;
        } else if (cut->dims[axis] != whole->dims[axis]) {
            return false;
        }
    }
    return true;
}

static bool read_split(const fp_match *m, const fp_node *split, uint32_t tensor, fp_part *part)
{
    int rank = fp_input(m->graph, split, 0)->type->rank;

    if (fp_resolve_axis(((const fp_split_params *)split->params)->axis, rank) != rank - 1 ||
        split->output_count > MAX_SPLIT_OUTPUTS)
        return false;
    for (uint32_t slot = 0; split->outputs[slot] != tensor; slot++) {
        const fp_tensor *before = fp_output(m->graph, split, slot);

        if (!before || !fp_width_of(m->x, before->type))
            return false;
        part->start += fp_width_of(m->x, before->type);
    }
    return true;
}

static bool read_pick(const fp_match *m, const fp_node *gather, fp_part *part)
{
    int rank = fp_input(m->graph, gather, 0)->type->rank;

    if (fp_resolve_axis(((const fp_axis_params *)gather->params)->axis, rank) != rank - 1 ||
        !fp_known_int(m->x, fp_input(m->graph, gather, 1), &part->start))
        return false;
    part->start += part->start < 0 ? part->width : 0;
    part->count = 1;
    return true;
}

static bool take_cut(fp_match *m, uint32_t tensor, fp_part *part)
{
    const fp_tensor *cut = fp_tensor_at(m, tensor);
    const fp_node *node = cut->producer == FP_NONE ? NULL : &m->graph->nodes.items[cut->producer];

    if (!node ||
        (node->op != FP_OP_SLICE && node->op != FP_OP_SPLIT && node->op != FP_OP_INDEX_SELECT))
        return false;
    *part = (fp_part){.source = node->inputs[0],
                      .width = fp_width_of(m->x, fp_input(m->graph, node, 0)->type),
                      .step = 1,
                      .count = fp_width_of(m->x, cut->type)};
    fp_include_node(m, node);
    if (part->width == 0 || part->count == 0)
        return false;
    if (node->op == FP_OP_INDEX_SELECT)
        return read_pick(m, node, part);
    return node->op == FP_OP_SLICE ? read_slice(m, node, part) : read_split(m, node, tensor, part);
}

bool fp_take_part(fp_match *m, uint32_t tensor, fp_part *part)
{
    if (!take_cut(m, fp_take_view(m, tensor), part))
        return false;

    const fp_type *source = fp_tensor_at(m, part->source)->type;
    int64_t pairs;

    /* Rows of two are the pairs of a longer row, which the axis before them runs along. */
    if (part->width == 2 && part->count == 1 && fp_made_by(m, part->source, FP_OP_RESHAPE) &&
        fp_as_int(m->x, fp_dim(source, -2), &pairs) && pairs > 0 && pairs < INT32_MAX)
        *part = (fp_part){fp_take_view(m, part->source), 2 * pairs, part->start, 2, pairs};
    return true;
}
