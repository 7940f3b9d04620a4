/* Nests with matmuls. Each step multiplies a block of rows by right operands, which are copied to
 * scratch only when they change. */
#include "backends/cpu/schedule/scheduler.h"

static const fp_affine origin = {FP_NOUGHT};

void fp_find_matmuls(fp_scheduler *s, fp_stores stores, fp_id_vec *matmuls)
{
    fp_kernel *k = s->kernel;

    for (uint32_t p = 0; p < s->schedule->matmuls.count && fp_search_stores(s, stores); p++) {
        bool is_read = false;

        for (uint32_t i = s->store_count; i < s->accesses.count; i++)
            is_read |= s->accesses.items[i].buffer == s->schedule->matmuls.items[p].result;
        if (!is_read || fp_find_id(FP_IDS(*matmuls), p) != FP_NONE)
            continue;
        fp_find_matmuls(s, s->schedule->matmuls.items[p].left_stores, matmuls);
        fp_has_room(k, FP_PUSH(k->arena, matmuls, p));
    }
}

/* ---- The outer loops ------------------------------------------------------------------------- */

static void gather_stores(fp_kernel *k, fp_stores *all, fp_stores more)
{
    for (uint32_t i = 0; i < more.count; i++)
        fp_has_room(k, FP_PUSH(k->arena, all, more.items[i]));
}

/* The loops that choose the right operands come first, and the rows last. */
static void order_loops(fp_scheduler *s, fp_stores stores, fp_ids matmuls, uint32_t row)
{
    fp_kernel *k = s->kernel;
    fp_loops given = s->nest.outer, *outer = &s->nest.outer;
    fp_variables choosing = 0;
    fp_stores all = {0};

    gather_stores(k, &all, stores);
    for (uint32_t p = 0; p < matmuls.count; p++) {
        const fp_block_matmul *matmul = &s->schedule->matmuls.items[matmuls.items[p]];

        for (uint32_t i = 0; i < matmul->right_stores.count; i++)
            choosing |= k->values.items[matmul->right_stores.items[i].value].uses;
        gather_stores(k, &all, matmul->left_stores);
        gather_stores(k, &all, matmul->right_stores);
    }
    outer->count = 0;
    for (int wanted = 1; wanted >= 0; wanted--)
        for (uint32_t i = 0; i < given.count; i++)
            if ((int)(choosing >> given.items[i].variable & 1) == wanted)
                outer->items[outer->count++] = given.items[i];
    fp_block_on(s, row, FP_MATMUL_ROWS);
    if (fp_search_stores(s, all))
        fp_merge_loops(s, outer);
    for (uint32_t i = 0; i < outer->count; i++)
        s->nest.steady_loops += !(choosing >> outer->items[i].variable & 1);
}

static void count_rows(fp_scheduler *s, const fp_block_matmul *matmul)
{
    const fp_loops *outer = &s->nest.outer;
    fp_expr rows = FP_ONE;

    for (uint32_t i = outer->count - s->nest.steady_loops; i < outer->count; i++)
        rows = fp_mul(s->x, rows, outer->items[i].extent);
    s->schedule->rows_per_copy = rows;
    /* The strip that is left over may be narrow, but then it is small. */
    s->schedule->is_slow |=
        s->schedule->nests.count == 0 && fp_proves_lt(s->x, matmul->width, FP_SMALL(16));
    /* A strip this deep fits no core's cache, and a BLAS that cuts the depth is faster. */
    s->schedule->is_slow |= fp_proves_lt(s->x, fp_int(s->x, 8192), matmul->depth);
}

/* ---- Operands -------------------------------------------------------------------------------- */

bool fp_is_plain(const fp_kernel *k, fp_access access)
{
    return access.buffer != FP_NONE && k->buffers.items[access.buffer].tensor != FP_NONE &&
           k->buffers.items[access.buffer].dtype == FP_DTYPE_F32 && !fp_is_gathered(k, access.at);
}

/* The load that these stores merely copy, with that many loops; or no access. */
static fp_access copied_by(const fp_kernel *k, fp_stores stores, uint32_t loop_count)
{
    const fp_loop_value *value = &k->values.items[stores.items[0].value];
    bool is_copy = stores.count == 1 && stores.items[0].inner.count == loop_count &&
                   value->form == FP_VALUE_LOAD && fp_is_plain(k, value->access);

    return is_copy ? value->access : (fp_access){0};
}

static int merit_of(fp_scheduler *s, fp_store store)
{
    fp_search_stores(s, (fp_stores){&store, 1});
    return fp_choose_vector_loop(s, &store.inner);
}

/* Keys, and a linear layer's weights, come row by row but are multiplied column by column. */
static void transpose_right(fp_scheduler *s, const fp_block_matmul *matmul)
{
    fp_kernel *k = s->kernel;
    fp_stores stores = matmul->right_stores;
    const fp_loop *loops = stores.items[0].inner.items;
    fp_access source = copied_by(k, stores, 2);
    fp_expr pitch = fp_pitch_of(s->x, matmul->depth);

    if (source.at && loops[0].extent == matmul->depth && loops[1].extent == matmul->width &&
        fp_step_of(source.at, loops[0].variable) == FP_ONE) {
        pitch = fp_step_of(source.at, loops[1].variable);
    } else {
        stores = matmul->transposed_stores;
        source = (fp_access){&origin, fp_add_scratch(k, matmul->width, pitch, false)};
        for (uint32_t i = 0; i < stores.count; i++)
            stores.items[i].access.buffer = source.buffer;
        if (!k->obstacle)
            fp_schedule_phase(s, stores, NULL);
    }
    fp_add_to_nest(s, (fp_statement){FP_TRANSPOSE, .access = {&origin, matmul->right},
                                     .source = source,
                                     .matrix = {matmul->width, matmul->depth, pitch,
                                                fp_pitch_of(s->x, matmul->width)}});
}

/* Weights come from main memory, so the next ones are fetched while these are multiplied. */
static void look_ahead(fp_scheduler *s, uint32_t id)
{
    fp_kernel *k = s->kernel;
    fp_store store = s->schedule->matmuls.items[id].right_stores.items[0];
    uint32_t choosers = s->nest.outer.count - s->nest.steady_loops;

    if (choosers == 0 || store.inner.count != 2 || !fp_search_stores(s, (fp_stores){&store, 1}))
        return;
    for (uint32_t i = s->store_count; i < s->accesses.count; i++) {
        fp_access load = s->accesses.items[i];
        int along = fp_step_of(load.at, store.inner.items[1].variable) == FP_ONE;
        fp_loop run = store.inner.items[along], across = store.inner.items[!along];
        fp_expr pitch = fp_step_of(load.at, across.variable);

        if (!fp_is_plain(k, load) || fp_step_of(load.at, run.variable) != FP_ONE ||
            pitch == FP_NOUGHT)
            continue;
        fp_add_to_nest(s, (fp_statement){FP_LOOK_AHEAD, id, s->nest.outer.items[choosers - 1],
                                         .source = load,
                                         .matrix = {across.extent, run.extent, pitch}});
        return;
    }
}

static void schedule_right(fp_scheduler *s, uint32_t id)
{
    fp_block_matmul matmul = s->schedule->matmuls.items[id];
    fp_store transposed = matmul.transposed_stores.items[0];
    fp_id_vec inner_matmuls = {0};

    fp_find_matmuls(s, matmul.right_stores, &inner_matmuls);
    if (inner_matmuls.count > 0)
        fp_obstruct(s->kernel, "a matmul in it is the right operand of another");
    transposed.access.buffer = matmul.right;
    s->is_once = true;
    fp_add_to_nest(s, (fp_statement){FP_OPEN_ONCE});
    if (merit_of(s, transposed) > merit_of(s, matmul.right_stores.items[0]))
        transpose_right(s, &matmul);
    else
        fp_schedule_phase(s, matmul.right_stores, NULL);
    fp_add_to_nest(s, (fp_statement){FP_CLEAR_MARGIN, .access = {&origin, matmul.right},
                                     .matrix = {matmul.depth, matmul.width,
                                                .pitch = fp_pitch_of(s->x, matmul.width)}});
    look_ahead(s, id);
    s->is_once = false;
    fp_add_to_nest(s, (fp_statement){FP_CLOSE});
}

/* Rows that lie in memory as they are needed are multiplied from there. Returns its work. */
static fp_expr schedule_multiply(fp_scheduler *s, uint32_t id, fp_stores readers)
{
    fp_block_matmul matmul = s->schedule->matmuls.items[id];
    fp_expr work = fp_scale(s->x, FP_MATMUL_ROWS, fp_mul(s->x, matmul.depth, matmul.width));
    fp_access left = copied_by(s->kernel, matmul.left_stores, 1);
    fp_access mask = fp_find_mask(s, readers, &matmul);
    fp_expr pitch = fp_pitch_of(s->x, matmul.depth);

    if (left.at &&
        fp_step_of(left.at, matmul.left_stores.items[0].inner.items[0].variable) == FP_ONE) {
        pitch = fp_step_of(left.at, matmul.row_variable);
    } else {
        left = (fp_access){&origin, matmul.left};
        work = fp_add(s->x, work, fp_schedule_block_rows(s, matmul.left_stores, NULL));
    }
    fp_add_to_nest(
        s,
        (fp_statement){FP_MULTIPLY, id, .access = {&origin, matmul.result}, .source = left,
                       .matrix = {FP_UNKNOWN, matmul.width, pitch, fp_pitch_of(s->x, matmul.width)},
                       matmul.right, matmul.depth, mask,
                       fp_step_of(mask.at ? mask.at : &origin, matmul.row_variable)});
    return work;
}

/* ---- A linear layer -------------------------------------------------------------------------- */

/* A deep layer's weights are many, and each serves few rows. So the matmul is worked out
 * transposed: the weights are read where they lie, and it is the rows that are copied. */
enum { LEAST_TURNED_DEPTH = 512, TURNED_ROWS = 256 };

static bool is_better_turned(const fp_scheduler *s, const fp_block_matmul *matmul)
{
    const fp_kernel *k = s->kernel;
    const fp_loop *along = matmul->right_stores.items[0].inner.items;
    fp_access left = copied_by(k, matmul->left_stores, 1);
    fp_access right = copied_by(k, matmul->right_stores, 2);

    return left.at && right.at && s->nest.outer.count == s->nest.steady_loops + 1 &&
           fp_proves_le(s->x, FP_SMALL(LEAST_TURNED_DEPTH), matmul->depth) &&
           along[0].extent == matmul->depth && along[1].extent == matmul->width &&
           fp_step_of(right.at, along[0].variable) == FP_ONE &&
           fp_step_of(left.at, matmul->left_stores.items[0].inner.items[0].variable) == FP_ONE &&
           fp_step_of(left.at, s->nest.outer.items[0].variable) == FP_NOUGHT;
}

static fp_expr schedule_turned(fp_scheduler *s, uint32_t id)
{
    fp_kernel *k = s->kernel;
    fp_block_matmul matmul = s->schedule->matmuls.items[id];
    fp_access rows = copied_by(k, matmul.left_stores, 1);
    fp_access weights = copied_by(k, matmul.right_stores, 2);
    fp_expr pitch = fp_pitch_of(s->x, FP_SMALL(TURNED_ROWS));
    fp_expr result_pitch = fp_pitch_of(s->x, matmul.width);
    fp_access columns = {&origin, fp_add_scratch(k, matmul.depth, pitch, false)};
    fp_access turned = {&origin, fp_add_scratch(k, matmul.width, pitch, false)};
    fp_expr weight_pitch =
        fp_step_of(weights.at, matmul.right_stores.items[0].inner.items[1].variable);

    /* The strips of weights now pass over each block of rows. */
    fp_block_on(s, s->nest.outer.items[0].variable, TURNED_ROWS);
    s->nest.after_block = s->nest.steady_loops = 1;
    k->buffers.items[matmul.result].elements = fp_scale(s->x, TURNED_ROWS, result_pitch);
    fp_add_to_nest(s, (fp_statement){FP_OPEN_ONCE});
    fp_add_to_nest(s, (fp_statement){FP_TRANSPOSE, .access = columns, .source = rows,
                                     .matrix = {FP_UNKNOWN, matmul.depth,
                                                fp_step_of(rows.at, matmul.row_variable), pitch}});
    fp_add_to_nest(s, (fp_statement){FP_CLEAR_MARGIN, .access = columns,
                                     .matrix = {matmul.depth, FP_UNKNOWN, .pitch = pitch}});
    fp_add_to_nest(s, (fp_statement){FP_CLOSE});
    fp_add_to_nest(s, (fp_statement){FP_MULTIPLY, id, .access = turned, .source = weights,
                                     .matrix = {matmul.width, FP_UNKNOWN, weight_pitch, pitch},
                                     columns.buffer, matmul.depth});
    fp_add_to_nest(s, (fp_statement){FP_TRANSPOSE, .access = {&origin, matmul.result},
                                     .source = turned,
                                     .matrix = {matmul.width, FP_UNKNOWN, pitch, result_pitch}});
    return fp_scale(s->x, TURNED_ROWS, fp_mul(s->x, matmul.depth, matmul.width));
}

void fp_schedule_matmuls(fp_scheduler *s, fp_stores stores, fp_ids matmuls)
{
    fp_kernel *k = s->kernel;
    uint32_t row = s->schedule->matmuls.items[matmuls.items[0]].row_variable;
    fp_expr work = FP_NOUGHT;

    for (uint32_t i = 0; i < matmuls.count; i++)
        if (s->schedule->matmuls.items[matmuls.items[i]].row_variable != row)
            fp_obstruct(k, "its matmuls run over different rows");
    order_loops(s, stores, matmuls, row);
    if (matmuls.count == 1)
        count_rows(s, &s->schedule->matmuls.items[matmuls.items[0]]);
    if (matmuls.count == 1 && is_better_turned(s, &s->schedule->matmuls.items[matmuls.items[0]])) {
        work = schedule_turned(s, matmuls.items[0]);
    } else {
        fp_stores readers = {0};

        gather_stores(k, &readers, stores);
        for (uint32_t i = 0; i < matmuls.count && !k->obstacle; i++) {
            gather_stores(k, &readers, s->schedule->matmuls.items[matmuls.items[i]].left_stores);
            schedule_right(s, matmuls.items[i]);
        }
        for (uint32_t i = 0; i < matmuls.count && !k->obstacle; i++)
            work = fp_add(s->x, work, schedule_multiply(s, matmuls.items[i], readers));
    }
    s->nest.work = fp_add(s->x, work, fp_schedule_block_rows(s, stores, NULL));
}
