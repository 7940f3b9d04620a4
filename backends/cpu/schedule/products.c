/* Nests with products. Each step multiplies a block of rows by right operands, which are copied to
 * scratch only when they change. */
#include "backends/cpu/schedule/scheduler.h"

static const fp_affine origin = {FP_NOUGHT};

void fp_find_products(fp_scheduler *s, fp_stores stores, fp_id_vec *products)
{
    fp_loop_kernel *k = s->kernel;

    for (uint32_t p = 0; p < k->products.count && fp_search_stores(s, stores); p++) {
        bool is_read = false;

        for (uint32_t i = s->store_count; i < s->accesses.count; i++)
            is_read |= s->accesses.items[i].buffer == k->products.items[p].result;
        if (!is_read || fp_find_id(FP_IDS(*products), p) != FP_NONE)
            continue;
        fp_find_products(s, k->products.items[p].left_stores, products);
        fp_has_room(k, FP_PUSH(k->arena, products, p));
    }
}

/* ---- The outer loops ------------------------------------------------------------------------- */

static void gather_stores(fp_loop_kernel *k, fp_stores *all, fp_stores more)
{
    for (uint32_t i = 0; i < more.count; i++)
        fp_has_room(k, FP_PUSH(k->arena, all, more.items[i]));
}

/* The loops that choose the right operands come first, and the rows last. */
static void order_loops(fp_scheduler *s, fp_stores stores, fp_ids products, uint32_t row)
{
    fp_loop_kernel *k = s->kernel;
    fp_loops given = s->nest.outer, *outer = &s->nest.outer;
    fp_variables choosing = 0;
    fp_stores all = {0};

    gather_stores(k, &all, stores);
    for (uint32_t p = 0; p < products.count; p++) {
        const fp_block_product *product = &k->products.items[products.items[p]];

        for (uint32_t i = 0; i < product->right_stores.count; i++)
            choosing |= k->values.items[product->right_stores.items[i].value].uses;
        gather_stores(k, &all, product->left_stores);
        gather_stores(k, &all, product->right_stores);
    }
    outer->count = 0;
    for (int wanted = 1; wanted >= 0; wanted--)
        for (uint32_t i = 0; i < given.count; i++)
            if ((int)(choosing >> given.items[i].variable & 1) == wanted)
                outer->items[outer->count++] = given.items[i];
    fp_block_on(s, row, FP_PRODUCT_ROWS);
    if (fp_search_stores(s, all))
        fp_merge_loops(s, outer);
    for (uint32_t i = 0; i < outer->count; i++)
        s->nest.steady_loops += !(choosing >> outer->items[i].variable & 1);
}

static void count_rows(fp_scheduler *s, const fp_block_product *product)
{
    const fp_loops *outer = &s->nest.outer;
    fp_expr rows = FP_ONE;

    for (uint32_t i = outer->count - s->nest.steady_loops; i < outer->count; i++)
        rows = fp_mul(s->x, rows, outer->items[i].extent);
    s->kernel->rows_per_copy = rows;
    /* The strip that is left over may be narrow, but then it is small. */
    s->kernel->is_slow |=
        s->kernel->nests.count == 0 && fp_proves_lt(s->x, product->width, FP_SMALL(16));
    /* A strip this deep fits no core's cache, and a BLAS that cuts the depth is faster. */
    s->kernel->is_slow |= fp_proves_lt(s->x, fp_int(s->x, 8192), product->depth);
}

/* ---- Operands -------------------------------------------------------------------------------- */

/* Of a load from a tensor of reals, at no picked position. */
static bool is_plain(const fp_loop_kernel *k, fp_access access)
{
    return access.buffer != FP_NONE && k->buffers.items[access.buffer].tensor != FP_NONE &&
           k->buffers.items[access.buffer].dtype == FP_DTYPE_F32 && !fp_has_pick(k, access.at);
}

/* The load that these stores merely copy, with that many loops; or no access. */
static fp_access copied_by(const fp_loop_kernel *k, fp_stores stores, uint32_t loop_count)
{
    const fp_vector *value = &k->values.items[stores.items[0].value];
    bool is_copy = stores.count == 1 && stores.items[0].inner.count == loop_count &&
                   value->form == FP_VALUE_LOAD && is_plain(k, value->access);

    return is_copy ? value->access : (fp_access){0};
}

static int merit_of(fp_scheduler *s, fp_store store)
{
    fp_search_stores(s, (fp_stores){&store, 1});
    return fp_choose_vector_loop(s, &store.inner);
}

/* Keys, and a linear layer's weights, come row by row but are multiplied column by column. */
static void transpose_right(fp_scheduler *s, const fp_block_product *product)
{
    fp_loop_kernel *k = s->kernel;
    fp_stores stores = product->right_stores;
    const fp_loop *loops = stores.items[0].inner.items;
    fp_access source = copied_by(k, stores, 2);
    fp_expr pitch = fp_pitch_of(s->x, product->depth);

    if (source.at && loops[0].extent == product->depth && loops[1].extent == product->width &&
        fp_step_of(source.at, loops[0].variable) == FP_ONE) {
        pitch = fp_step_of(source.at, loops[1].variable);
    } else if (fp_has_room(k, FP_VEC_DETACH(k->arena, &stores))) {
        source = (fp_access){&origin, fp_add_scratch(k, product->width, pitch, false)};
        for (uint32_t i = 0; i < stores.count; i++)
            stores.items[i].access = (fp_access){stores.items[i].turned, source.buffer};
        if (!k->obstacle)
            fp_schedule_phase(s, stores, NULL);
    }
    fp_add_to_nest(s, (fp_statement){FP_TRANSPOSE, .access = {&origin, product->right},
                                     .source = source,
                                     .matrix = {product->width, product->depth, pitch,
                                                fp_pitch_of(s->x, product->width)}});
}

/* Weights come from main memory, so the next ones are fetched while these are multiplied. */
static void look_ahead(fp_scheduler *s, uint32_t id)
{
    fp_loop_kernel *k = s->kernel;
    fp_store store = k->products.items[id].right_stores.items[0];
    uint32_t choosers = s->nest.outer.count - s->nest.steady_loops;

    if (choosers == 0 || store.inner.count != 2 || !fp_search_stores(s, (fp_stores){&store, 1}))
        return;
    for (uint32_t i = s->store_count; i < s->accesses.count; i++) {
        fp_access load = s->accesses.items[i];
        int along = fp_step_of(load.at, store.inner.items[1].variable) == FP_ONE;
        fp_loop run = store.inner.items[along], across = store.inner.items[!along];
        fp_expr pitch = fp_step_of(load.at, across.variable);

        if (!is_plain(k, load) || fp_step_of(load.at, run.variable) != FP_ONE || pitch == FP_NOUGHT)
            continue;
        fp_add_to_nest(s, (fp_statement){FP_LOOK_AHEAD, id, s->nest.outer.items[choosers - 1],
                                         .source = load,
                                         .matrix = {across.extent, run.extent, pitch}});
        return;
    }
}

static void schedule_right(fp_scheduler *s, uint32_t id)
{
    fp_block_product product = s->kernel->products.items[id];
    fp_store turned = product.right_stores.items[0];
    fp_id_vec inner_products = {0};

    fp_find_products(s, product.right_stores, &inner_products);
    if (inner_products.count > 0)
        fp_obstruct(s->kernel, "a matmul in it is the right operand of another");
    turned.access.at = turned.turned;
    fp_add_to_nest(s, (fp_statement){FP_OPEN_ONCE});
    if (merit_of(s, turned) > merit_of(s, product.right_stores.items[0]))
        transpose_right(s, &product);
    else
        fp_schedule_phase(s, product.right_stores, NULL);
    fp_add_to_nest(s, (fp_statement){FP_CLEAR_MARGIN, .access = {&origin, product.right},
                                     .matrix = {product.depth, product.width,
                                                .pitch = fp_pitch_of(s->x, product.width)}});
    look_ahead(s, id);
    fp_add_to_nest(s, (fp_statement){FP_CLOSE});
}

/* Rows that lie in memory as they are needed are multiplied from there. Returns its work. */
static fp_expr schedule_multiply(fp_scheduler *s, uint32_t id)
{
    fp_block_product product = s->kernel->products.items[id];
    fp_expr work = fp_scale(s->x, FP_PRODUCT_ROWS, fp_mul(s->x, product.depth, product.width));
    fp_access left = copied_by(s->kernel, product.left_stores, 1);
    fp_expr pitch = fp_pitch_of(s->x, product.depth);

    if (left.at &&
        fp_step_of(left.at, product.left_stores.items[0].inner.items[0].variable) == FP_ONE) {
        pitch = fp_step_of(left.at, product.row_variable);
    } else {
        left = (fp_access){&origin, product.left};
        work = fp_add(s->x, work, fp_schedule_block_rows(s, product.left_stores, NULL));
    }
    fp_add_to_nest(s, (fp_statement){FP_MULTIPLY, id, .access = {&origin, product.result},
                                     .source = left,
                                     .matrix = {FP_UNKNOWN, product.width, pitch,
                                                fp_pitch_of(s->x, product.width)},
                                     product.right, product.depth});
    return work;
}

/* ---- A linear layer -------------------------------------------------------------------------- */

/* A deep layer's weights are many, and each serves few rows. So the product is worked out
 * transposed: the weights are read where they lie, and it is the rows that are copied. */
enum { LEAST_TURNED_DEPTH = 512, TURNED_ROWS = 256 };

static bool is_better_turned(const fp_scheduler *s, const fp_block_product *product)
{
    const fp_loop_kernel *k = s->kernel;
    const fp_loop *along = product->right_stores.items[0].inner.items;
    fp_access left = copied_by(k, product->left_stores, 1);
    fp_access right = copied_by(k, product->right_stores, 2);

    return left.at && right.at && s->nest.outer.count == s->nest.steady_loops + 1 &&
           fp_proves_le(s->x, FP_SMALL(LEAST_TURNED_DEPTH), product->depth) &&
           along[0].extent == product->depth && along[1].extent == product->width &&
           fp_step_of(right.at, along[0].variable) == FP_ONE &&
           fp_step_of(left.at, product->left_stores.items[0].inner.items[0].variable) == FP_ONE &&
           fp_step_of(left.at, s->nest.outer.items[0].variable) == FP_NOUGHT;
}

static fp_expr schedule_turned(fp_scheduler *s, uint32_t id)
{
    fp_loop_kernel *k = s->kernel;
    fp_block_product product = k->products.items[id];
    fp_access rows = copied_by(k, product.left_stores, 1);
    fp_access weights = copied_by(k, product.right_stores, 2);
    fp_expr pitch = fp_pitch_of(s->x, FP_SMALL(TURNED_ROWS));
    fp_expr result_pitch = fp_pitch_of(s->x, product.width);
    fp_access columns = {&origin, fp_add_scratch(k, product.depth, pitch, false)};
    fp_access turned = {&origin, fp_add_scratch(k, product.width, pitch, false)};
    fp_expr weight_pitch =
        fp_step_of(weights.at, product.right_stores.items[0].inner.items[1].variable);

    /* The strips of weights now pass over each block of rows. */
    fp_block_on(s, s->nest.outer.items[0].variable, TURNED_ROWS);
    s->nest.after_block = s->nest.steady_loops = 1;
    k->buffers.items[product.result].elements = fp_scale(s->x, TURNED_ROWS, result_pitch);
    fp_add_to_nest(s, (fp_statement){FP_OPEN_ONCE});
    fp_add_to_nest(s, (fp_statement){FP_TRANSPOSE, .access = columns, .source = rows,
                                     .matrix = {FP_UNKNOWN, product.depth,
                                                fp_step_of(rows.at, product.row_variable), pitch}});
    fp_add_to_nest(s, (fp_statement){FP_CLEAR_MARGIN, .access = columns,
                                     .matrix = {product.depth, FP_UNKNOWN, .pitch = pitch}});
    fp_add_to_nest(s, (fp_statement){FP_CLOSE});
    fp_add_to_nest(s, (fp_statement){FP_MULTIPLY, id, .access = turned, .source = weights,
                                     .matrix = {product.width, FP_UNKNOWN, weight_pitch, pitch},
                                     columns.buffer, product.depth});
    fp_add_to_nest(s, (fp_statement){FP_TRANSPOSE, .access = {&origin, product.result},
                                     .source = turned,
                                     .matrix = {product.width, FP_UNKNOWN, pitch, result_pitch}});
    return fp_scale(s->x, TURNED_ROWS, fp_mul(s->x, product.depth, product.width));
}

void fp_schedule_products(fp_scheduler *s, fp_stores stores, fp_ids products)
{
    fp_loop_kernel *k = s->kernel;
    uint32_t row = k->products.items[products.items[0]].row_variable;
    fp_expr work = FP_NOUGHT;

    for (uint32_t i = 0; i < products.count; i++)
        if (k->products.items[products.items[i]].row_variable != row)
            fp_obstruct(k, "its matmuls run over different rows");
    order_loops(s, stores, products, row);
    if (products.count == 1)
        count_rows(s, &k->products.items[products.items[0]]);
    if (products.count == 1 && is_better_turned(s, &k->products.items[products.items[0]])) {
        work = schedule_turned(s, products.items[0]);
    } else {
        for (uint32_t i = 0; i < products.count && !k->obstacle; i++)
            schedule_right(s, products.items[i]);
        for (uint32_t i = 0; i < products.count && !k->obstacle; i++)
            work = fp_add(s->x, work, schedule_multiply(s, products.items[i]));
    }
    s->nest.work = fp_add(s->x, work, fp_schedule_block_rows(s, stores, NULL));
}
