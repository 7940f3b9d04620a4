/* Elements that take a whole row to make: those of reductions. */
#include "kernel/lower/lowering.h"

static const fp_primitive combiners[] = {
    [FP_REDUCE_SUM] = FP_DO_ADD,         [FP_REDUCE_PRODUCT] = FP_DO_MUL,
    [FP_REDUCE_MAXIMUM] = FP_DO_MAXIMUM, [FP_REDUCE_MINIMUM] = FP_DO_MINIMUM,
    [FP_REDUCE_PEAK] = FP_DO_AT_LEAST,   [FP_REDUCE_SQUARES] = FP_DO_ADD,
};

static uint32_t reduce_piece(fp_lowering *l, const fp_array *reduction, const fp_piece *piece)
{
    fp_loop_value value = fp_blank_value(FP_VALUE_REDUCE, reduction->dtype);

    if (piece->inner.count == 0 && reduction->reduction != FP_REDUCE_SQUARES)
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
    value.how = reduction->reduction;
    value.row = l->rows.blobs.items[row].bytes;
    value.operands[0] = piece->value;
    return fp_add_value(l, &value);
}

uint32_t fp_reduced_element(fp_lowering *l, const fp_array *reduction, const fp_index_tuple *index)
{
    const fp_array *part = reduction->parts[0];
    fp_pieces pieces = {0};
    fp_box box;

    if (!fp_is_one_row(l, index, reduction->shape.rank) ||
        !fp_make_box(l, &part->shape, reduction->axes, index, &box))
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
        fp_loop_value both = fp_blank_value(FP_VALUE_MAP, reduction->dtype);

        both.how = combiners[reduction->reduction];
        both.operands[0] = total;
        both.operands[1] = reduce_piece(l, reduction, &pieces.items[i]);
        total = i == 0 ? both.operands[1] : fp_add_value(l, &both);
    }
    return total;
}
