/* Proves where a position lies, or asks for loops under which that can be proven. */
#include "kernel/lower/lowering.h"

bool fp_ask(fp_lowering *l, fp_request request)
{
    if (l->kernel->variables.items[request.variable].role == FP_VARIABLE_GATHERED)
        return fp_obstruct(l->kernel, "it gathers from a reshape or a concatenation");
    l->request = request;
    return false;
}

bool fp_is_one_row(fp_lowering *l, const fp_index_tuple *index, int rank)
{
    fp_variables uses = 0;

    for (int axis = 0; axis < rank; axis++)
        uses |= fp_position_uses(l, index->at[axis]);
    for (uint32_t id = 0; id < l->kernel->variables.count; id++)
        if ((uses >> id & 1) && l->kernel->variables.items[id].role == FP_VARIABLE_INNER)
            return fp_ask(l, (fp_request){FP_ASK_PROMOTE, id});
    return true;
}

static fp_expr extent_of(const fp_lowering *l, fp_stride stride)
{
    return l->kernel->variables.items[stride.variable].extent;
}

/* The least value and the greatest; unknown when a step's sign is. */
static void find_bounds(const fp_lowering *l, const fp_affine *position, fp_expr bounds[2])
{
    fp_exprs *x = l->x;

    bounds[0] = bounds[1] = position->first;
    for (uint32_t i = 0; i < position->count; i++) {
        fp_stride stride = position->strides[i];
        fp_expr span = fp_mul(x, stride.step, fp_sub(x, extent_of(l, stride), FP_ONE));

        if (fp_proves_le(x, FP_NOUGHT, stride.step))
            bounds[1] = fp_add(x, bounds[1], span);
        else if (fp_proves_le(x, stride.step, FP_NOUGHT))
            bounds[0] = fp_add(x, bounds[0], span);
        else
            bounds[0] = bounds[1] = FP_UNKNOWN;
    }
}

/* Asks to split a loop of the remainder that runs past the divisor. */
static bool ask_to_split(fp_lowering *l, const fp_affine *remainder, fp_expr divisor)
{
    for (uint32_t i = 0; i < remainder->count; i++) {
        fp_stride stride = remainder->strides[i];
        fp_expr inner = fp_exact_div(l->x, divisor, stride.step);
        fp_expr outer = fp_exact_div(l->x, extent_of(l, stride), inner);

        if (fp_is_known(outer) && outer != FP_ONE && inner != FP_ONE &&
            fp_proves_le(l->x, FP_NOUGHT, inner))
            return fp_ask(l, (fp_request){FP_ASK_SPLIT, stride.variable, inner});
    }
    return fp_obstruct(l->kernel, "it reshapes across axes that do not divide one another");
}

/* Leaves the quotient in `position`. */
static bool divide(fp_lowering *l, fp_affine *position, fp_expr divisor, fp_affine *remainder)
{
    fp_exprs *x = l->x;
    fp_affine quotient = {fp_exact_div(x, position->first, divisor)};
    fp_expr bounds[2];
    int64_t number;

    if (!fp_is_known(quotient.first))
        quotient.first = fp_as_int(x, position->first, &number) && fp_as_int(x, divisor, &number)
                             ? fp_floordiv(x, position->first, divisor)
                             : FP_NOUGHT;
    *remainder = (fp_affine){fp_sub(x, position->first, fp_mul(x, quotient.first, divisor))};
    for (uint32_t i = 0; i < position->count; i++) {
        fp_stride stride = position->strides[i];
        fp_expr step = fp_exact_div(x, stride.step, divisor);

        if (fp_is_known(step))
            fp_affine_step(x, &quotient, stride.variable, step);
        else
            fp_affine_step(x, remainder, stride.variable, stride.step);
    }
    find_bounds(l, remainder, bounds);
    *position = quotient;
    return (fp_proves_le(x, FP_NOUGHT, bounds[0]) && fp_proves_lt(x, bounds[1], divisor)) ||
           ask_to_split(l, remainder, divisor);
}

/* From the last axis on, it gathers axes of the result until they hold one of the part's. */
bool fp_unreshape(fp_lowering *l, const fp_array *reshape, const fp_index_tuple *index,
                  fp_index_tuple *source)
{
    const fp_extents *from = &reshape->parts[0]->shape;
    fp_affine gathered = {FP_NOUGHT};
    fp_expr extent = FP_ONE;
    int next = reshape->shape.rank;

    for (int axis = from->rank; axis-- > 0;) {
        fp_expr size = from->dims[axis];
        fp_affine own = {FP_NOUGHT};

        while (next > 0 && !fp_is_known(fp_exact_div(l->x, extent, size))) {
            fp_affine_add(l->x, &gathered, index->at[--next], extent);
            extent = fp_mul(l->x, extent, reshape->shape.dims[next]);
        }
        if (extent == size) {
            own = gathered;
            gathered = (fp_affine){FP_NOUGHT};
        } else if (size != FP_ONE && !divide(l, &gathered, size, &own)) {
            return false;
        }
        extent = fp_exact_div(l->x, extent, size);
        if (!fp_is_known(extent))
            return fp_obstruct(l->kernel, "a reshape in it cannot be followed at every size");
        source->at[axis] = fp_intern_position(l, &own);
    }
    return true;
}

/* The first step of that loop at which the position reaches the boundary, for any other steps. */
static fp_expr crossing_of(fp_lowering *l, const fp_affine *position, uint32_t which,
                           fp_expr boundary)
{
    fp_exprs *x = l->x;
    fp_stride stride = position->strides[which];
    fp_affine others = *position;
    fp_expr bounds[2];
    int64_t number;

    fp_affine_step(x, &others, stride.variable, fp_scale(x, -1, stride.step));
    find_bounds(l, &others, bounds);

    fp_expr distance = fp_sub(x, boundary, bounds[0]);
    fp_expr crossing = fp_as_int(x, distance, &number) && fp_as_int(x, stride.step, &number)
                           ? fp_ceildiv(x, distance, stride.step)
                           : fp_exact_div(x, distance, stride.step);
    fp_expr last_before = fp_add(x, bounds[1], fp_mul(x, stride.step, fp_sub(x, crossing, FP_ONE)));

    return fp_proves_le(x, FP_NOUGHT, stride.step) && fp_proves_lt(x, last_before, boundary)
               ? crossing
               : FP_UNKNOWN;
}

bool fp_find_side(fp_lowering *l, const fp_affine *position, fp_expr boundary, bool *is_past)
{
    fp_expr bounds[2];

    find_bounds(l, position, bounds);
    *is_past = fp_proves_le(l->x, boundary, bounds[0]);
    if (*is_past || fp_proves_lt(l->x, bounds[1], boundary))
        return true;
    for (uint32_t i = 0; i < position->count; i++) {
        fp_expr crossing = crossing_of(l, position, i, boundary);
        fp_expr extent = extent_of(l, position->strides[i]);

        if (crossing != FP_NOUGHT && crossing != extent &&
            fp_proves_le(l->x, FP_NOUGHT, crossing) && fp_proves_le(l->x, crossing, extent))
            return fp_ask(l, (fp_request){FP_ASK_CUT, position->strides[i].variable, crossing});
    }
    return fp_obstruct(l->kernel,
                       "its loops cannot be cut where padding or a concatenated part begins");
}
