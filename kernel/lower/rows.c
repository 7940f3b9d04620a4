/* Elements that take a whole row to make: those of folds and products. */
#include "kernel/lower/lowering.h"

static const fp_primitive combiners[] = {
    [FP_FOLD_SUM] = FP_DO_ADD,         [FP_FOLD_PRODUCT] = FP_DO_MUL,
    [FP_FOLD_MAXIMUM] = FP_DO_MAXIMUM, [FP_FOLD_MINIMUM] = FP_DO_MINIMUM,
    [FP_FOLD_PEAK] = FP_DO_AT_LEAST,   [FP_FOLD_SQUARES] = FP_DO_ADD,
};

static uint32_t fold_piece(fp_lowering *l, const fp_array *fold, const fp_piece *piece)
{
    fp_vector value = fp_blank_value(FP_VALUE_FOLD, fold->lanes);

    if (piece->inner.count == 0 && fold->folding != FP_FOLD_SQUARES)
        return piece->value;
    if (piece->inner.count == 0) {
        value.form = FP_VALUE_MAP;
        value.how = FP_DO_MUL;
        value.operands[0] = value.operands[1] = piece->value;
        return fp_add_value(l, &value);
    }

    uint32_t row = fp_pool_intern(l->kernel->arena, &l->rows, &piece->inner, sizeof piece->inner);

    if (!fp_has_room(l->kernel, fp_arena_status(l->kernel->arena)))
        return FP_NONE;
    value.how = fold->folding;
    value.row = l->rows.blobs.items[row].bytes;
    value.operands[0] = piece->value;
    return fp_add_value(l, &value);
}

uint32_t fp_fold_element(fp_lowering *l, const fp_array *fold, const fp_index_tuple *index)
{
    const fp_array *part = fold->parts[0];
    fp_pieces pieces = {0};
    fp_box box;

    if (!fp_is_one_row(l, index, fold->shape.rank) ||
        !fp_make_box(l, &part->shape, fold->axes, index, &box))
        return FP_NONE;
    if (!fp_cover(l, part, box, false, &pieces)) {
        if (l->kernel->obstacle || l->request.kind != FP_ASK_PROMOTE)
            return FP_NONE;
        /* Each element is itself made from a row, as in the mean of a loss. */
        l->request = (fp_request){0};
        pieces.count = 0;
        part = fp_share_array(l, part);
        if (!part || !fp_cover(l, part, box, false, &pieces))
            return FP_NONE;
    }

    uint32_t total = FP_NONE;

    for (uint32_t i = 0; i < pieces.count && !l->kernel->obstacle; i++) {
        fp_vector both = fp_blank_value(FP_VALUE_MAP, fold->lanes);

        both.how = combiners[fold->folding];
        both.operands[0] = total;
        both.operands[1] = fold_piece(l, fold, &pieces.items[i]);
        total = i == 0 ? both.operands[1] : fp_add_value(l, &both);
    }
    return total;
}

/* ---- Products -------------------------------------------------------------------------------- */

static const fp_affine *in_matrix(fp_lowering *l, const fp_affine *row, const fp_affine *column,
                                  fp_expr row_length)
{
    fp_affine address = *column;

    fp_affine_add(l->x, &address, row, fp_pitch_of(l->x, row_length));
    return fp_intern_position(l, &address);
}

static const fp_affine row_in_block = {FP_NOUGHT, 1, {{FP_ROW_IN_BLOCK, FP_ONE}}};

/* Adds the stores that write an operand to scratch: one row of the left, or all of the right. */
static bool fill(fp_lowering *l, const fp_array *operand, const fp_index_tuple *index,
                 bool is_right, fp_block_product *product)
{
    int last = operand->shape.rank - 1;
    fp_pieces pieces = {0};
    fp_box box;

    if (!fp_make_box(l, &operand->shape, fp_axes_from(last - is_right, last + 1), index, &box) ||
        !fp_cover(l, operand, box, false, &pieces))
        return l->request.kind == FP_ASK_PROMOTE &&
               fp_obstruct(l->kernel, "each element of a matmul's operand is made from a row");
    for (uint32_t i = 0; i < pieces.count; i++) {
        const fp_affine *row = pieces.items[i].index.at[last - 1];
        const fp_affine *column = pieces.items[i].index.at[last];
        fp_store store = {.inner = pieces.items[i].inner, .value = pieces.items[i].value};

        store.access = is_right ? (fp_access){in_matrix(l, row, column, product->width)}
                                : (fp_access){in_matrix(l, &row_in_block, column, product->depth)};
        if (is_right)
            store.turned = in_matrix(l, column, row, product->depth);
        if (!fp_has_room(l->kernel,
                         FP_PUSH(l->kernel->arena,
                                 is_right ? &product->right_stores : &product->left_stores, store)))
            return false;
    }
    return true;
}

/* The innermost loop through the product's rows, if it steps through nothing else; or FP_NONE. */
static uint32_t row_variable_of(const fp_lowering *l, const fp_index_tuple *index, int row_axis)
{
    const fp_affine *row = index->at[row_axis];
    uint32_t found = FP_NONE;

    for (uint32_t i = 0; i < row->count; i++)
        if (l->kernel->variables.items[row->strides[i].variable].role == FP_VARIABLE_OUTER &&
            (found == FP_NONE || row->strides[i].step == FP_ONE))
            found = row->strides[i].variable;
    for (int axis = 0; axis < row_axis && found != FP_NONE; axis++)
        if (fp_position_uses(l, index->at[axis]) & fp_only_variable(found))
            return FP_NONE;
    return found;
}

static bool is_one_run(fp_stores stores)
{
    return stores.count == 1 && stores.items[0].inner.count == 1;
}

static uint32_t latest_wave(const fp_loop_kernel *k, fp_stores stores, uint32_t wave)
{
    for (uint32_t i = 0; i < stores.count; i++)
        if (k->values.items[stores.items[i].value].wave > wave)
            wave = k->values.items[stores.items[i].value].wave;
    return wave;
}

static uint32_t add_product(fp_lowering *l, const fp_array *array, const fp_index_tuple *index)
{
    fp_loop_kernel *k = l->kernel;
    int last = array->shape.rank - 1;
    fp_block_product product = {row_variable_of(l, index, last - 1),
                                array->parts[0]->shape.dims[last], array->shape.dims[last]};

    if (product.row_variable == FP_NONE)
        fp_obstruct(k, "a matmul in it has no run of rows to work through");
    if (k->obstacle || !fill(l, array->parts[0], index, false, &product) ||
        !fill(l, array->parts[1], index, true, &product))
        return FP_NONE;
    product.left = fp_add_scratch(k, FP_SMALL(FP_PRODUCT_ROWS), fp_pitch_of(l->x, product.depth),
                                  is_one_run(product.left_stores));
    product.right = fp_add_scratch(k, product.depth, fp_pitch_of(l->x, product.width), false);
    product.result =
        fp_add_scratch(k, FP_SMALL(FP_PRODUCT_ROWS), fp_pitch_of(l->x, product.width), true);
    if (k->obstacle || !fp_has_room(k, FP_PUSH(k->arena, &k->products, product)))
        return FP_NONE;
    /* Whoever reads the result also makes it, and so must wait for what its operands read. */
    k->buffers.items[product.result].wave =
        latest_wave(k, product.left_stores, latest_wave(k, product.right_stores, 0));
    for (uint32_t i = 0; i < product.left_stores.count; i++)
        product.left_stores.items[i].access.buffer = product.left;
    for (uint32_t i = 0; i < product.right_stores.count; i++)
        product.right_stores.items[i].access.buffer = product.right;
    return k->products.count - 1;
}

uint32_t fp_product_element(fp_lowering *l, const fp_array *product, const fp_index_tuple *index)
{
    int last = product->shape.rank - 1;
    uint32_t slot;

    /* An index without its last axis stands for the product, not for an element. */
    if (!fp_is_one_row(l, index, last) || !fp_find_answer(l, product, index, last, &slot))
        return FP_NONE;
    if (l->answers.items[slot] == FP_NONE) {
        uint32_t added = add_product(l, product, index);

        if (added == FP_NONE)
            return FP_NONE;
        l->answers.items[slot] = added;
    }

    const fp_block_product *made = &l->kernel->products.items[l->answers.items[slot]];

    return fp_add_load(l, made->result, in_matrix(l, &row_in_block, index->at[last], made->width));
}
