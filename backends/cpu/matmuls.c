/* Lowers a matmul to three matrices in scratch: a block of rows, the right operand, the result. */
#include "backends/cpu/schedule.h"

/* These follow runtime/matrices.h. */
enum { WIDEST_PANEL = 32, CACHE_LINE = 16 };

uint32_t fp_add_scratch(fp_kernel *kernel, fp_expr rows, fp_expr pitch, bool has_margin)
{
    fp_expr elements = fp_mul(kernel->x, rows, pitch);

    if (!fp_is_known(elements))
        fp_obstruct(kernel, "its sizes are too involved");
    return fp_add_buffer(kernel, (fp_buffer){FP_BUFFER_SCRATCH, FP_DTYPE_F32, FP_NONE, elements,
                                             .has_margin = has_margin});
}

fp_expr fp_pitch_of(fp_exprs *x, fp_expr length)
{
    fp_expr panels = fp_ceildiv(x, length, FP_SMALL(WIDEST_PANEL));

    return fp_add(x, fp_scale(x, WIDEST_PANEL, panels), FP_SMALL(CACHE_LINE));
}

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
                 bool is_right, fp_block_matmul *matmul)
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

        store.access = is_right ? (fp_access){in_matrix(l, row, column, matmul->width)}
                                : (fp_access){in_matrix(l, &row_in_block, column, matmul->depth)};
        if (!fp_has_room(l->kernel,
                         FP_PUSH(l->kernel->arena,
                                 is_right ? &matmul->right_stores : &matmul->left_stores, store)))
            return false;
        if (!is_right)
            continue;
        store.access.at = in_matrix(l, column, row, matmul->depth);
        if (!fp_has_room(l->kernel, FP_PUSH(l->kernel->arena, &matmul->transposed_stores, store)))
            return false;
    }
    return true;
}

/* The innermost loop through the matmul's rows, if it steps through nothing else; or FP_NONE. */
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

static uint32_t latest_wave(const fp_kernel *k, fp_stores stores, uint32_t wave)
{
    for (uint32_t i = 0; i < stores.count; i++)
        if (k->values.items[stores.items[i].value].wave > wave)
            wave = k->values.items[stores.items[i].value].wave;
    return wave;
}

static uint32_t add_matmul(fp_lowering *l, const fp_array *array, const fp_index_tuple *index)
{
    fp_kernel *k = l->kernel;
    int last = array->shape.rank - 1;
    fp_block_matmul matmul = {row_variable_of(l, index, last - 1),
                              array->parts[0]->shape.dims[last], array->shape.dims[last]};

    if (matmul.row_variable == FP_NONE)
        fp_obstruct(k, "a matmul in it has no run of rows to work through");
    if (k->obstacle || !fill(l, array->parts[0], index, false, &matmul) ||
        !fill(l, array->parts[1], index, true, &matmul))
        return FP_NONE;
    matmul.left = fp_add_scratch(k, FP_SMALL(FP_MATMUL_ROWS), fp_pitch_of(l->x, matmul.depth),
                                 is_one_run(matmul.left_stores));
    matmul.right = fp_add_scratch(k, matmul.depth, fp_pitch_of(l->x, matmul.width), false);
    matmul.result =
        fp_add_scratch(k, FP_SMALL(FP_MATMUL_ROWS), fp_pitch_of(l->x, matmul.width), true);
    if (k->obstacle || !fp_has_room(k, FP_PUSH(k->arena, &fp_schedule_of(k)->matmuls, matmul)))
        return FP_NONE;
    /* Whoever reads the result also makes it, and so must wait for what its operands read. */
    k->buffers.items[matmul.result].wave =
        latest_wave(k, matmul.left_stores, latest_wave(k, matmul.right_stores, 0));
    for (uint32_t i = 0; i < matmul.left_stores.count; i++)
        matmul.left_stores.items[i].access.buffer = matmul.left;
    for (uint32_t i = 0; i < matmul.right_stores.count; i++)
        matmul.right_stores.items[i].access.buffer = matmul.right;
    return fp_schedule_of(k)->matmuls.count - 1;
}

uint32_t fp_block_matmul_element(fp_lowering *l, const fp_array *matmul,
                                 const fp_index_tuple *index)
{
    int last = matmul->shape.rank - 1;
    uint32_t slot;

    /* An index without its last axis stands for the matmul, not for an element. */
    if (!fp_is_one_row(l, index, last) || !fp_find_answer(l, matmul, index, last, &slot))
        return FP_NONE;
    if (l->answers.items[slot] == FP_NONE) {
        uint32_t added = add_matmul(l, matmul, index);

        if (added == FP_NONE)
            return FP_NONE;
        l->answers.items[slot] = added;
    }

    const fp_block_matmul *made = &fp_schedule_of(l->kernel)->matmuls.items[l->answers.items[slot]];

    return fp_add_load(l, made->result, in_matrix(l, &row_in_block, index->at[last], made->width));
}
