/* Matmuls of a few rows, which take as long as reading their right operands does. So those are
 * streamed from where they lie. Each matmul is a wave of its own: what comes before it is written
 * to memory, and what follows reads its result from there. */
#include <string.h>

#include "backends/cpu/schedule.h"

enum {
    /* Blocks win sooner in a stack, as in attention, since they keep its results in the cache. */
    MOST_STACKED_ROWS = 8,
    SHORTEST_LINE = 8,
};

const char *const fp_layout_names[] = {"by_rows", "by_columns", "by_nibbles", "by_rounding",
                                       "by_bytes"};

static const fp_array *without_reshapes(const fp_array *array)
{
    while (array->kind == FP_ARRAY_RESHAPE && array->parts[0]->shape.rank > 0)
        array = array->parts[0];
    return array;
}

static bool only_moves(const fp_array *array)
{
    return array->kind == FP_ARRAY_VIEW || array->kind == FP_ARRAY_BROADCAST ||
           array->kind == FP_ARRAY_RESHAPE;
}

static const fp_array *unmoved(const fp_array *array)
{
    while (only_moves(array))
        array = array->parts[0];
    return array;
}

/* What a right operand shows, but for one constant factor. */
static const fp_array *source_of(const fp_array *right)
{
    right = unmoved(right);
    for (int i = 0; i < 2 && right->kind == FP_ARRAY_MAP && right->primitive == FP_DO_MUL; i++)
        if (unmoved(right->parts[i])->kind == FP_ARRAY_CONSTANT)
            return unmoved(right->parts[!i]);
    return right;
}

static fp_expr elements_of(fp_exprs *x, const fp_array *array)
{
    return fp_extents_product(x, &array->shape, ~0U);
}

/* ---- Arrays in memory ------------------------------------------------------------------------ */

static bool is_dense_operand(const fp_array *array)
{
    return array->kind == FP_ARRAY_OPERAND && !array->sources;
}

/* That of a dense result which the array is, or else a shared one. */
static uint32_t new_home(fp_lowering *l, const fp_array *array)
{
    fp_kernel *k = l->kernel;

    for (uint32_t i = 0; i < k->group.results.count; i++)
        if (without_reshapes(k->results[i]) == array &&
            !fp_stored_type(&k->group.graph->tensors.items[k->group.results.items[i]])->has_strides)
            return i;
    if (!fp_is_known(elements_of(l->x, array)))
        fp_obstruct(k, "its sizes are too involved");
    return fp_add_buffer(
        k, (fp_buffer){FP_BUFFER_SHARED, array->dtype, FP_NONE, elements_of(l->x, array)});
}

/* The buffer in which all of an array lies densely. */
static uint32_t in_memory(fp_lowering *l, const fp_array *array)
{
    array = without_reshapes(array);
    if (is_dense_operand(array))
        return fp_operand_buffer(l, array->tensor);
    if (l->homes[array->id] == FP_NONE) {
        uint32_t buffer = new_home(l, array);

        if (l->kernel->obstacle || !fp_fill_buffer(l, array, buffer))
            fp_obstruct(l->kernel, "no loops fit all of it");
        l->homes[array->id] = buffer;
    }
    return l->homes[array->id];
}

/* ---- The right operand ----------------------------------------------------------------------- */

/* Whether the value is a load, maybe times a constant. */
static bool read_load(const fp_kernel *k, uint32_t id, fp_streamed_matmul *m)
{
    const fp_loop_value *values = k->values.items, *value = &values[id];

    for (int i = 0; i < 2 && value->form == FP_VALUE_MAP && value->how == FP_DO_MUL; i++) {
        if (values[value->operands[i]].form == FP_VALUE_CONSTANT) {
            m->factor = values[value->operands[i]].number;
            value = &values[value->operands[!i]];
            break;
        }
    }
    m->right = value->access;
    return value->form == FP_VALUE_LOAD;
}

/* The step along an axis of the matrix; 1 if it has no loop, and unknown if it has several. */
static fp_expr take_step(const fp_piece *piece, int axis, fp_streamed_matmul *m)
{
    const fp_affine *position = piece->index.at[axis];

    if (position->count != 1)
        return position->count ? FP_UNKNOWN : FP_ONE;
    m->stack.count--;
    return fp_step_of(m->right.at, position->strides[0].variable);
}

/* False unless each matrix lies in memory by rows or by columns. */
static bool find_lines(fp_lowering *l, const fp_array *right, fp_streamed_matmul *m)
{
    fp_pieces pieces = {0};
    fp_box box;

    if (!fp_make_box(l, &right->shape, ~0U, NULL, &box) ||
        !fp_cover(l, right, box, false, &pieces) || pieces.count != 1 ||
        !read_load(l->kernel, pieces.items->value, m))
        return false;
    m->stack = pieces.items->inner;

    fp_expr across = take_step(pieces.items, right->shape.rank - 1, m);
    fp_expr down = take_step(pieces.items, right->shape.rank - 2, m);

    m->layout = down == FP_ONE && m->depth != FP_ONE ? FP_BY_COLUMNS : FP_BY_ROWS;
    m->pitch = m->layout == FP_BY_COLUMNS ? across : down;
    return fp_is_known(m->pitch) && (m->layout == FP_BY_COLUMNS || across == FP_ONE) &&
           m->stack.count < FP_MAX_LOOPS;
}

/* Matmuls that follow one another with the same right operand are one, with all their rows. */
static void join_rows(fp_exprs *x, fp_streamed_matmul *m)
{
    while (m->stack.count > 0 &&
           fp_step_of(m->right.at, m->stack.items[m->stack.count - 1].variable) == FP_NOUGHT)
        m->rows = fp_mul(x, m->rows, m->stack.items[--m->stack.count].extent);
}

/* Whether the matmul reads each of a dense array's matrices once, with its rows as the lines. */
static bool reads_each_line(fp_exprs *x, const fp_streamed_matmul *m, const fp_array *array)
{
    const fp_expr *sides = array->shape.dims + array->shape.rank - 2;
    bool by_rows = m->layout == FP_BY_ROWS;
    fp_expr step = fp_mul(x, sides[0], sides[1]);

    for (uint32_t i = m->stack.count; i-- > 0;) {
        if (fp_step_of(m->right.at, m->stack.items[i].variable) != step)
            return false;
        step = fp_mul(x, step, m->stack.items[i].extent);
    }
    return step == elements_of(x, array) && m->right.at->first == FP_NOUGHT &&
           m->pitch == sides[1] && (by_rows ? m->depth : m->width) == sides[0] &&
           (by_rows ? m->width : m->depth) == sides[1];
}

/* A KV cache grows by a concatenation. The matmul copies its past as it reads that, in place of the
 * first of the stores that fill it. A past that is always empty has no store. */
static void copy_on_the_way(fp_lowering *l, const fp_array *cache, uint32_t store,
                            fp_streamed_matmul *m)
{
    fp_stores *stores = &l->kernel->stores;

    if (cache->kind != FP_ARRAY_CONCAT || cache->axis != cache->shape.rank - 2 ||
        !is_dense_operand(cache->parts[0]) || !reads_each_line(l->x, m, cache))
        return;
    if (fp_proves_le(l->x, cache->parts[0]->shape.dims[cache->axis], FP_NOUGHT))
        return;
    m->past = fp_operand_buffer(l, cache->parts[0]->tensor);
    m->past_lines = cache->parts[0]->shape.dims[cache->axis];
    memmove(stores->items + store, stores->items + store + 1,
            (--stores->count - store) * sizeof *stores->items);
}

static void place_floats(fp_lowering *l, const fp_array *right, fp_streamed_matmul *m)
{
    fp_kernel *k = l->kernel;
    const fp_array *source = source_of(right);
    bool is_new = source->kind != FP_ARRAY_OPERAND && source->shape.rank > 0 &&
                  l->homes[source->id] == FP_NONE;
    uint32_t first_store = k->stores.count;

    if (is_new)
        in_memory(l, source);
    if (k->obstacle || !find_lines(l, right, m)) {
        fp_obstruct(k, "a matmul's right operand lies neither by rows nor by columns");
        return;
    }
    join_rows(l->x, m);
    if (is_new)
        copy_on_the_way(l, source, first_store, m);
    fp_schedule_of(k)->is_slow |=
        fp_proves_lt(l->x, m->layout == FP_BY_ROWS ? m->width : m->depth, FP_SMALL(SHORTEST_LINE));
}

/* FP_NONE for the usual ones. */
static uint32_t zeros_of(fp_lowering *l, const fp_array *quantised)
{
    return quantised->parts[1]->kind == FP_ARRAY_CONSTANT ? FP_NONE
                                                          : in_memory(l, quantised->parts[1]);
}

static void place_codes(fp_lowering *l, const fp_array *matmul, fp_streamed_matmul *m)
{
    const fp_array *left = matmul->parts[0], *right = unmoved(matmul->parts[1]);

    m->rows = fp_extents_product(l->x, &matmul->shape, fp_axes_from(0, matmul->shape.rank - 1));
    m->right = (fp_access){fp_origin(l), in_memory(l, right->parts[0])};
    m->zeros = zeros_of(l, right);
    m->block = right->block;
    if (right->block) {
        m->layout = right->rounds_left ? FP_BY_ROUNDING : FP_BY_NIBBLES;
        m->pitch = fp_exact_div(l->x, elements_of(l->x, right->parts[0]), m->width);
        m->scales = in_memory(l, right->parts[2]);
    } else {
        m->layout = FP_BY_BYTES;
        m->pitch = m->width;
        m->left_zero = zeros_of(l, left);
        m->zeros_by_column = elements_of(l->x, right->parts[1]) != FP_ONE;
    }
}

/* ---- Matmuls --------------------------------------------------------------------------------- */

void fp_delay_buffer(fp_kernel *k, uint32_t buffer, uint32_t wave)
{
    k->buffers.items[buffer].wave = wave;
    for (uint32_t id = 0; id < k->values.count; id++) {
        fp_loop_value *value = &k->values.items[id];

        if (value->form == FP_VALUE_LOAD && value->access.buffer == buffer)
            value->wave = wave;
        for (int i = 0; i < 3 && value->operands[i] != FP_NONE; i++)
            if (k->values.items[value->operands[i]].wave > value->wave)
                value->wave = k->values.items[value->operands[i]].wave;
    }
}

static void add_matmul(fp_lowering *l, const fp_array *matmul)
{
    fp_kernel *k = l->kernel;
    fp_cpu_schedule *schedule = k->schedule;
    const fp_array *left = matmul->parts[0];
    int last = matmul->shape.rank - 1;
    fp_expr rows = matmul->shape.dims[last - 1];
    fp_streamed_matmul m = {rows, left->shape.dims[last], matmul->shape.dims[last], .factor = 1};

    m.past = m.scales = m.zeros = m.left_zero = FP_NONE;
    m.left = in_memory(l, left->kind == FP_ARRAY_QUANTISED ? left->parts[0] : left);
    if (unmoved(matmul->parts[1])->kind == FP_ARRAY_QUANTISED)
        place_codes(l, matmul, &m);
    else if (!k->obstacle)
        place_floats(l, matmul->parts[1], &m);
    m.result = l->homes[matmul->id] = new_home(l, matmul);
    if (k->obstacle)
        return;

    fp_buffer *buffers = k->buffers.items;
    fp_expr excess = m.stack.count ? fp_sub(l->x, rows, FP_SMALL(MOST_STACKED_ROWS))
                                   : fp_sub(l->x, m.rows, FP_SMALL(FP_MATMUL_ROWS - 1));
    const uint32_t read[] = {m.left, m.right.buffer, m.scales, m.zeros, m.left_zero};

    for (size_t i = 0; i < FP_COUNT_OF(read); i++)
        if (read[i] != FP_NONE && buffers[read[i]].wave > m.wave)
            m.wave = buffers[read[i]].wave;
    buffers[m.result].wave = m.wave + 1;
    if (m.past != FP_NONE)
        fp_delay_buffer(k, m.right.buffer, m.wave + 1);
    schedule->excess_rows =
        schedule->streamed.count ? fp_max(l->x, schedule->excess_rows, excess) : excess;
    if (!fp_is_known(schedule->excess_rows))
        fp_obstruct(k, "its sizes are too involved");
    fp_has_room(k, FP_PUSH(k->arena, &schedule->streamed, m));
}

void fp_stream_matmuls(fp_lowering *l)
{
    fp_kernel *k = l->kernel;
    bool *is_needed = FP_NEW(k->arena, bool, k->arrays.count);

    l->homes = fp_new_ids(k->arena, k->arrays.count);
    if (!fp_has_room(k, fp_arena_status(k->arena)))
        return;
    for (uint32_t i = 0; i < k->group.results.count; i++)
        is_needed[k->results[i]->id] = true;
    for (uint32_t id = k->arrays.count; id-- > 0;)
        for (int i = 0; i < 3 && k->arrays.items[id]->parts[i]; i++)
            is_needed[k->arrays.items[id]->parts[i]->id] |= is_needed[id];
    for (uint32_t id = 0; id < k->arrays.count && !k->obstacle; id++) {
        const fp_array *array = k->arrays.items[id];

        if (is_needed[id] && array->kind == FP_ARRAY_MATMUL)
            add_matmul(l, array);
        /* Or each row of each wave would work out a quantiser's range again. */
        if (is_needed[id] && array->kind == FP_ARRAY_REDUCE && elements_of(l->x, array) == FP_ONE)
            in_memory(l, array);
    }
}
