#include "fusion/patterns/attention/strides.h"

#include "base/vec.h"

static bool append(fp_traversal *loops, fp_run run)
{
    if (!fp_is_known(run.size) || !fp_is_known(run.stride) ||
        loops->count == (int)FP_COUNT_OF(loops->runs))
        return false;
    if (run.size != FP_ONE)
        loops->runs[loops->count++] = run;
    return true;
}

fp_traversal fp_traversal_of(fp_exprs *x, const fp_type *type)
{
    fp_traversal loops = {0};
    fp_expr dense = FP_ONE;

    for (int axis = type->rank; axis-- > 0; dense = fp_mul(x, dense, type->dims[axis]))
        if (type->dims[axis] != FP_ONE)
            loops.runs[loops.count++] =
                (fp_run){type->dims[axis], type->has_strides ? type->strides[axis] : dense, axis};
    return loops;
}

/* The run at `*next`, with those around it that carry on where it ends. */
static fp_run take_joined(fp_exprs *x, const fp_traversal *loops, int *next)
{
    fp_run run = loops->runs[(*next)++];

    while (*next < loops->count &&
           fp_proves_equal(loops->runs[*next].stride, fp_mul(x, run.size, run.stride)))
        run.size = fp_mul(x, run.size, loops->runs[(*next)++].size);
    return run;
}

bool fp_assign_axes(fp_exprs *x, fp_traversal *loops, const fp_type *shape)
{
    fp_traversal assigned = {0};
    fp_run rest = {.size = FP_ONE};
    int next = 0;

    for (int axis = shape->rank; axis-- > 0;) {
        for (fp_expr missing = shape->dims[axis]; missing != FP_ONE;) {
            if (rest.size == FP_ONE && next == loops->count)
                return false;
            if (rest.size == FP_ONE)
                rest = take_joined(x, loops, &next);

            fp_expr size = fp_is_known(fp_exact_div(x, rest.size, missing)) ? missing : rest.size;

            missing = fp_exact_div(x, missing, size);
            if (!fp_is_known(missing) || !append(&assigned, (fp_run){size, rest.stride, axis}))
                return false;
            rest = (fp_run){fp_exact_div(x, rest.size, size), fp_mul(x, rest.stride, size)};
        }
    }
    if (rest.size != FP_ONE || next < loops->count)
        return false;
    *loops = assigned;
    return true;
}

bool fp_rearrange(fp_exprs *x, fp_traversal *loops, const fp_type *from, const int *sources,
                  const fp_type *to)
{
    fp_traversal moved = {0};

    if (!fp_assign_axes(x, loops, from))
        return false;
    for (int axis = to->rank; axis-- > 0;) {
        fp_expr size = sources[axis] < 0 ? FP_ONE : from->dims[sources[axis]];

        for (int i = 0; i < loops->count; i++)
            if (loops->runs[i].axis == sources[axis] && !append(&moved, loops->runs[i]))
                return false;
        if (!append(&moved, (fp_run){fp_exact_div(x, to->dims[axis], size), FP_NOUGHT}))
            return false;
    }
    *loops = moved;
    return true;
}

bool fp_set_strides(const fp_traversal *loops, fp_type *type)
{
    type->has_strides = true;
    for (int axis = 0; axis < type->rank; axis++)
        type->strides[axis] = FP_NOUGHT;
    for (int i = 0; i < loops->count; i++) {
        if (i > 0 && loops->runs[i].axis == loops->runs[i - 1].axis)
            return false;
        type->strides[loops->runs[i].axis] = loops->runs[i].stride;
    }
    return true;
}

bool fp_is_laid_out(fp_exprs *x, const fp_type *type, const int *order)
{
    fp_expr stride = FP_ONE;

    for (int i = type->rank; i-- > 0;) {
        int axis = order ? order[i] : i;

        if (type->dims[axis] != FP_ONE && !fp_proves_equal(type->strides[axis], stride))
            return false;
        stride = fp_mul(x, stride, type->dims[axis]);
    }
    return true;
}
