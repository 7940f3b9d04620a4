/* Puts loops over part of an array, and changes them until its elements can be lowered. */
#include <string.h>

#include "kernel/lower/lowering.h"

enum { MAX_ATTEMPTS = 256 };

static bool insert_loop(fp_lowering *l, fp_box *box, uint32_t at)
{
    if (box->count == FP_MAX_LOOPS)
        return fp_obstruct(l->kernel, "it needs too many nested loops");
    memmove(box->loops + at + 1, box->loops + at, (box->count++ - at) * sizeof *box->loops);
    return true;
}

bool fp_make_box(fp_lowering *l, const fp_extents *shape, fp_axes axes, const fp_index_tuple *index,
                 fp_box *box)
{
    *box = (fp_box){0};
    for (int axis = 0; axis < shape->rank; axis++) {
        bool is_looped = axes >> axis & 1;

        box->first.at[axis] = is_looped ? fp_origin(l) : index->at[axis];
        if (!is_looped || shape->dims[axis] == FP_ONE)
            continue;
        if (!insert_loop(l, box, box->count))
            return false;
        box->loops[box->count - 1].axis = axis;
        box->loops[box->count - 1].extent = shape->dims[axis];
        box->loops[box->count - 1].step = FP_ONE;
    }
    return true;
}

bool fp_split_loop(fp_lowering *l, fp_box *box, uint32_t loop, fp_expr inner)
{
    if (!insert_loop(l, box, loop))
        return false;
    box->loops[loop].extent = fp_exact_div(l->x, box->loops[loop].extent, inner);
    box->loops[loop].step = fp_mul(l->x, box->loops[loop].step, inner);
    box->loops[loop + 1].extent = inner;
    return true;
}

/* Gives each loop of the box its variable, or FP_NONE if it has a single step. */
static bool enter(fp_lowering *l, const fp_box *box, fp_piece *piece, uint32_t *variables)
{
    *piece = (fp_piece){.box = *box, .index = box->first};
    for (uint32_t i = 0; i < box->count; i++) {
        fp_loops *loops = box->loops[i].is_outer ? &piece->outer : &piece->inner;
        fp_variable variable = {box->loops[i].is_outer ? FP_VARIABLE_OUTER : FP_VARIABLE_INNER,
                                loops->count, box->loops[i].extent};
        fp_affine position = *piece->index.at[box->loops[i].axis];

        variables[i] = variable.extent == FP_ONE ? FP_NONE : fp_variable_id(l, variable);
        if (variables[i] == FP_NONE)
            continue;
        loops->items[loops->count++] = (fp_loop){variables[i], variable.extent};
        fp_affine_step(l->x, &position, variables[i], box->loops[i].step);
        piece->index.at[box->loops[i].axis] = fp_intern_position(l, &position);
    }
    if (++l->attempts > MAX_ATTEMPTS)
        fp_obstruct(l->kernel, "it falls into too many pieces");
    return !l->kernel->obstacle;
}

/* Leaves the box with all but the first `steps` of that loop. */
static void skip_steps(fp_lowering *l, fp_box *box, uint32_t loop, fp_expr steps)
{
    fp_affine first = *box->first.at[box->loops[loop].axis];

    first.first = fp_add(l->x, first.first, fp_mul(l->x, steps, box->loops[loop].step));
    box->first.at[box->loops[loop].axis] = fp_intern_position(l, &first);
    box->loops[loop].extent = fp_sub(l->x, box->loops[loop].extent, steps);
}

bool fp_cover(fp_lowering *l, const fp_array *array, fp_box box, bool may_promote,
              fp_pieces *pieces)
{
    uint32_t variables[FP_MAX_LOOPS];
    fp_piece piece;

    while (enter(l, &box, &piece, variables)) {
        piece.value = fp_lower_element(l, array, &piece.index);
        if (piece.value != FP_NONE)
            return fp_has_room(l->kernel, FP_PUSH(l->kernel->arena, pieces, piece));

        fp_request request = l->request;
        uint32_t loop = fp_find_id((fp_ids){variables, box.count}, request.variable);

        if (l->kernel->obstacle || loop == FP_NONE ||
            (request.kind == FP_ASK_PROMOTE && !may_promote))
            return false;
        l->request = (fp_request){0};
        if (request.kind == FP_ASK_PROMOTE) {
            box.loops[loop].is_outer = true;
        } else if (request.kind == FP_ASK_SPLIT) {
            fp_split_loop(l, &box, loop, request.size);
        } else {
            fp_box head = box;

            head.loops[loop].extent = request.size;
            if (!fp_cover(l, array, head, may_promote, pieces))
                return false;
            skip_steps(l, &box, loop, request.size);
        }
    }
    return false;
}
