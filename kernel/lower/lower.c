/* Covers each result with stores. */
#include "kernel/lower/lowering.h"

/* The part of a result that is written. */
static const fp_array *written_part(const fp_array *array)
{
    return array->kind == FP_ARRAY_SCATTER ? array->parts[1] : array;
}

static bool cover_whole(fp_lowering *l, const fp_array *array, const fp_expr *strides,
                        fp_pieces *pieces)
{
    fp_box box;

    if (!fp_make_box(l, &array->shape, ~0U, NULL, &box))
        return false;
    /* In the order of memory. */
    for (uint32_t i = 1; strides && i < box.count; i++) {
        for (uint32_t at = i; at > 0; at--) {
            fp_box old = box;
            fp_expr ratio =
                fp_exact_div(l->x, strides[old.loops[at].axis], strides[old.loops[at - 1].axis]);

            if (!fp_is_known(ratio) || ratio == FP_ONE)
                break;
            box.loops[at] = old.loops[at - 1];
            box.loops[at - 1] = old.loops[at];
        }
    }
    return fp_cover(l, array, box, true, pieces);
}

/* Moves an index into the written part of a scatter to where that part goes. */
static bool place_in_base(fp_lowering *l, const fp_array *scatter, fp_index_tuple *index)
{
    fp_kernel *k = l->kernel;

    if (!l->options.scatters || scatter->parts[2]->has_rows)
        return fp_obstruct(k, "it writes into an input, at an index that is not known in time");
    fp_operand_buffer(l, scatter->parts[0]->tensor);
    index->at[scatter->axis] =
        fp_gathered_position(l, scatter->parts[2], scatter->shape.dims[scatter->axis], index);
    return index->at[scatter->axis] != NULL;
}

static bool add_store(fp_lowering *l, const fp_array *array, const fp_expr *strides,
                      uint32_t buffer, const fp_piece *piece)
{
    fp_index_tuple index = piece->index;

    if (array->kind == FP_ARRAY_SCATTER && !place_in_base(l, array, &index))
        return false;

    fp_store store = {piece->outer,
                      piece->inner,
                      piece->value,
                      {fp_address(l, &array->shape, strides, &index), buffer}};

    return fp_has_room(l->kernel, FP_PUSH(l->kernel->arena, &l->kernel->stores, store));
}

bool fp_fill_buffer(fp_lowering *l, const fp_array *array, uint32_t buffer)
{
    fp_kernel *k = l->kernel;
    fp_pieces pieces = {0};

    if (k->obstacle || !cover_whole(l, array, k->buffers.items[buffer].strides, &pieces))
        return false;
    for (uint32_t i = 0; i < pieces.count; i++) {
        uint32_t wave = k->values.items[pieces.items[i].value].wave + 1;

        if (wave > k->buffers.items[buffer].wave)
            k->buffers.items[buffer].wave = wave;
        if (!add_store(l, array, k->buffers.items[buffer].strides, buffer, &pieces.items[i]))
            return false;
    }
    return true;
}

const fp_array *fp_share_array(fp_lowering *l, const fp_array *array)
{
    fp_kernel *k = l->kernel;
    uint32_t slot;

    if (array->dtype != FP_DTYPE_F32) {
        fp_obstruct(k, "it takes the statistics of values that are each made from a row");
        return NULL;
    }
    /* With no index at all, the answer is the buffer. */
    if (!fp_find_answer(l, array, NULL, 0, &slot))
        return NULL;
    if (l->answers.items[slot] != FP_NONE)
        return fp_buffer_array(l, l->answers.items[slot], &array->shape);

    uint32_t buffer = fp_add_buffer(k, (fp_buffer){FP_BUFFER_SHARED, FP_DTYPE_F32, FP_NONE,
                                                   fp_extents_product(l->x, &array->shape, ~0U)});

    l->answers.items[slot] = buffer;
    return fp_fill_buffer(l, array, buffer) ? fp_buffer_array(l, buffer, &array->shape) : NULL;
}

/* Makes the box's loops from `at` on those of `outer`, if they can be. */
static bool adopt_rows(fp_lowering *l, fp_box *box, uint32_t at, const fp_loops *outer)
{
    for (uint32_t i = 0; i < outer->count; i++, at++) {
        while (at < box->count && box->loops[at].extent == FP_ONE)
            at++;

        fp_expr rest = at < box->count
                           ? fp_exact_div(l->x, box->loops[at].extent, outer->items[i].extent)
                           : FP_UNKNOWN;

        if (!fp_is_known(rest) ||
            (rest != FP_ONE && (box->count == FP_MAX_LOOPS || !fp_split_loop(l, box, at, rest))))
            return false;
        box->loops[at].is_outer = true;
    }
    return outer->count > 0;
}

/* The loops of the reduction behind a store, or NULL. */
static const fp_loops *row_behind(const fp_kernel *k, const fp_store *store)
{
    uint32_t id = store->value;

    while (k->values.items[id].level > 0 && !k->values.items[id].row) {
        const uint32_t *operands = k->values.items[id].operands;
        int i = 0;

        while (i < 3 && operands[i] != FP_NONE && k->values.items[operands[i]].level == 0)
            i++;
        if (i == 3 || operands[i] == FP_NONE)
            return NULL;
        id = operands[i];
    }
    return k->values.items[id].row;
}

/* How many of a box's loops come before its rows. That is none, unless these are the columns of a
 * sum over the box's first axes. */
static uint32_t loops_before_rows(const fp_lowering *l, const fp_box *box, const fp_store *store)
{
    const fp_loops *row = row_behind(l->kernel, store);
    bool fits = l->sums_columns && row && row->count + store->outer.count == box->count;

    for (uint32_t i = 0; fits && i < box->count; i++)
        fits = box->loops[i].extent ==
               (i < row->count ? row->items[i] : store->outer.items[i - row->count]).extent;
    return fits ? row->count : 0;
}

/* Whether each of the box's rows is one element, or is as long as the store's reduction. */
static bool has_like_rows(const fp_lowering *l, const fp_box *box, const fp_store *store)
{
    const fp_loops *row = row_behind(l->kernel, store);
    fp_expr own = FP_ONE, theirs = FP_ONE;

    for (uint32_t i = 0; i < box->count; i++)
        own = box->loops[i].is_outer ? own : fp_mul(l->x, own, box->loops[i].extent);
    for (uint32_t i = 0; row && i < row->count; i++)
        theirs = fp_mul(l->x, theirs, row->items[i].extent);
    return own == FP_ONE || own == theirs;
}

/* A piece that needs no rows of its own, such as the sum before a norm, joins those of another
 * result. One pass then makes both. */
static bool join_rows(fp_lowering *l, const fp_array *array, fp_piece piece, fp_pieces *pieces)
{
    for (uint32_t i = 0; i < l->kernel->stores.count; i++) {
        const fp_store *store = &l->kernel->stores.items[i];
        fp_box box = piece.box;

        if (adopt_rows(l, &box, loops_before_rows(l, &box, store), &store->outer) &&
            (l->options.joins_unlike_rows || has_like_rows(l, &box, store)))
            return fp_cover(l, array, box, true, pieces);
    }
    return fp_has_room(l->kernel, FP_PUSH(l->kernel->arena, pieces, piece));
}

/* Adds the stores of the pieces that have rows, or of those that lack them. */
static bool store_result(fp_lowering *l, const fp_array *array, uint32_t buffer, bool with_rows)
{
    const fp_kernel *k = l->kernel;
    const fp_type *type =
        fp_stored_type(&k->group.graph->tensors.items[k->buffers.items[buffer].tensor]);
    const fp_expr *strides = type->has_strides ? type->strides : NULL;
    fp_pieces pieces = {0};

    if (k->buffers.items[buffer].wave > 0) /* It is the array's home. */
        return true;
    if (!cover_whole(l, written_part(array), strides, &pieces))
        return false;
    for (uint32_t i = 0, count = pieces.count; i < count; i++) {
        uint32_t joined = pieces.count;

        if ((pieces.items[i].outer.count > 0) != with_rows)
            continue;
        if (with_rows ? !add_store(l, array, strides, buffer, &pieces.items[i])
                      : !join_rows(l, written_part(array), pieces.items[i], &pieces))
            return false;
        for (; joined < pieces.count; joined++)
            if (!add_store(l, array, strides, buffer, &pieces.items[joined]))
                return false;
    }
    return true;
}

static bool is_loaded(const fp_kernel *k, uint32_t buffer)
{
    for (uint32_t id = 0; buffer != FP_NONE && id < k->values.count; id++)
        if (k->values.items[id].form == FP_VALUE_LOAD &&
            k->values.items[id].access.buffer == buffer)
            return true;
    return false;
}

bool fp_lower_kernel(fp_kernel *kernel, fp_lowering_options options)
{
    const fp_group *group = &kernel->group;
    fp_lowering l = {kernel, kernel->x, options};

    for (uint32_t i = 0; i < group->results.count; i++) {
        uint32_t tensor = group->results.items[i];

        fp_add_buffer(kernel, (fp_buffer){FP_BUFFER_RESULT,
                                          group->graph->tensors.items[tensor].type->dtype, tensor});
    }
    for (uint32_t id = 0; id < kernel->arrays.count; id++) {
        const fp_array *array = kernel->arrays.items[id];

        l.sums_columns |= array->kind == FP_ARRAY_REDUCE && (array->axes & 1) &&
                          array->shape.dims[array->shape.rank - 1] != FP_ONE;
    }
    if (options.prepare && !kernel->obstacle)
        options.prepare(&l);
    for (int with_rows = 1; with_rows >= 0; with_rows--)
        for (uint32_t i = 0; i < group->results.count; i++)
            if (kernel->obstacle || !store_result(&l, kernel->results[i], i, with_rows))
                return fp_obstruct(kernel, "no loops fit all of it");
    for (uint32_t i = 0; i < group->results.count; i++)
        if (is_loaded(kernel, fp_base_buffer(kernel, i)))
            return fp_obstruct(kernel, "it reads an input that it writes into");
    return !kernel->obstacle;
}
