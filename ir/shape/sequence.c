/* Rules for sequences. A short one keeps the type of each item; any other, what they all share. */
#include "ir/shape/rule.h"

typedef struct {
    const fp_type *types[FP_MAX_ITEMS];
    int count;
} item_list;

fp_type fp_sequence_of(const fp_type *item, fp_expr length)
{
    fp_type sequence = fp_like(item, item->dtype);

    sequence.container = FP_SEQUENCE;
    sequence.length = length;
    return sequence;
}

/* False when the items are not known one by one, or there is no room for another. */
static bool list_items(fp_site *s, const fp_type *sequence, item_list *list)
{
    uint64_t length;

    if (sequence->container != FP_SEQUENCE || !fp_as_count(s->x, sequence->length, &length) ||
        length >= FP_MAX_ITEMS || (length > 0 && !sequence->items))
        return false;
    list->count = (int)length;
    for (int i = 0; i < list->count; i++)
        list->types[i] = sequence->items[i];
    return true;
}

static void yield_items(fp_site *s, fp_dtype dtype, const item_list *list)
{
    fp_type common = list->count ? *list->types[0] : fp_tensor_type(dtype, FP_RANK_UNKNOWN, NULL);

    for (int i = 1; i < list->count; i++)
        common = fp_join(&common, list->types[i]);

    fp_type sequence = fp_sequence_of(&common, FP_SMALL(list->count));

    sequence.items = list->count ? list->types : NULL;
    fp_yield(s, 0, &sequence);
}

/* The position that an operand names, in [0, limit); -1 when it is unknown or out of range. */
static int position_in(fp_site *s, uint32_t slot, const item_list *list, int limit)
{
    int64_t at = limit - 1;

    if (fp_given(s, slot) && !fp_as_int(s->x, fp_in_value(s, slot, 0), &at))
        return -1;
    if (at < -list->count || at >= limit) {
        fp_misfit(s, "the position is outside a sequence of %d", list->count);
        return -1;
    }
    return (int)(at < 0 ? at + list->count : at);
}

void fp_shape_sequence_empty(fp_site *s)
{
    fp_dtype dtype = ((const fp_sequence_empty_params *)s->node->params)->dtype;

    yield_items(s, fp_dtype_or(dtype, FP_DTYPE_F32), &(item_list){.count = 0});
}

void fp_shape_sequence_construct(fp_site *s)
{
    uint32_t count = s->node->operand_count;
    fp_type common = *fp_in(s, 0);
    item_list list = {.count = 0};

    for (uint32_t i = 0; i < count; i++) {
        fp_in_rank(s, i, 0, FP_MAX_RANK);
        common = fp_join(&common, fp_in(s, i));
        if (i < FP_MAX_ITEMS)
            list.types[list.count++] = fp_in(s, i);
    }
    if (count <= FP_MAX_ITEMS && !s->misfit) {
        yield_items(s, common.dtype, &list);
        return;
    }

    fp_type sequence = fp_sequence_of(&common, fp_count(s->x, count));

    fp_yield(s, 0, &sequence);
}

void fp_shape_sequence_insert(fp_site *s)
{
    const fp_type *sequence = fp_in(s, 0), *item = fp_in(s, 1);
    item_list list;
    int at = list_items(s, sequence, &list) ? position_in(s, 2, &list, list.count + 1) : -1;

    fp_in_rank(s, 1, 0, FP_MAX_RANK);
    if (at >= 0 && !s->misfit) {
        for (int i = list.count++; i > at; i--)
            list.types[i] = list.types[i - 1];
        list.types[at] = item;
        yield_items(s, item->dtype, &list);
        return;
    }

    fp_type before = fp_sequence_of(sequence, sequence->length), one = fp_sequence_of(item, FP_ONE);
    fp_type result = fp_join(&before, &one);

    result.length = fp_add(s->x, sequence->length, FP_ONE);
    fp_yield(s, 0, &result);
}

void fp_shape_sequence_erase(fp_site *s)
{
    const fp_type *sequence = fp_in(s, 0);
    fp_type result = fp_sequence_of(sequence, fp_sub(s->x, sequence->length, FP_ONE));
    item_list list;
    int at = list_items(s, sequence, &list) ? position_in(s, 1, &list, list.count) : -1;

    if (at < 0) {
        fp_yield(s, 0, &result);
        return;
    }
    list.count--;
    for (int i = at; i < list.count; i++)
        list.types[i] = list.types[i + 1];
    yield_items(s, sequence->dtype, &list);
}

void fp_shape_sequence_at(fp_site *s)
{
    const fp_type *sequence = fp_in(s, 0);
    item_list list;
    int at = list_items(s, sequence, &list) ? position_in(s, 1, &list, list.count) : -1;
    fp_type result = fp_like(at < 0 ? sequence : list.types[at], sequence->dtype);

    fp_yield(s, 0, &result);
}

/* How an axis is cut: into the sizes that operand 1 lists, or else into pieces of one size. */
typedef struct {
    int axis;
    bool listed, drops_axis;
    fp_expr total, piece, count;
} cut;

static fp_type piece_type(fp_site *s, const cut *how, fp_expr size)
{
    fp_type item = fp_like(fp_in(s, 0), fp_in(s, 0)->dtype);

    item.dims[how->axis] = size;
    if (how->drops_axis)
        fp_remove_dim(&item, how->axis);
    return item;
}

static void yield_pieces(fp_site *s, const cut *how)
{
    fp_exprs *x = s->x;
    item_list list = {.count = 0};
    int64_t count;

    if (!fp_as_int(x, how->count, &count) || count <= 0 || count >= FP_MAX_ITEMS) {
        bool even = !how->listed && fp_mod(x, how->total, how->piece) == FP_NOUGHT;
        fp_type item = piece_type(s, how, even ? how->piece : FP_UNKNOWN);
        fp_type sequence = fp_sequence_of(&item, how->count);

        fp_yield(s, 0, &sequence);
        return;
    }
    for (int i = 0; i < count; i++) {
        fp_expr left = fp_sub(x, how->total, fp_scale(x, i, how->piece));
        fp_expr size = how->listed ? fp_in_value(s, 1, i) : i + 1 < count ? how->piece : left;
        fp_type item = piece_type(s, how, size);

        list.types[list.count++] = fp_intern_type(s->model, &item);
    }
    yield_items(s, fp_in(s, 0)->dtype, &list);
}

void fp_shape_split_to_sequence(fp_site *s)
{
    const fp_split_to_sequence_params *params = s->node->params;
    const fp_type *input = fp_in(s, 0), *split = fp_in(s, 1);
    cut how = {
        .axis = fp_axis(s, params->axis, input->rank),
        .listed = fp_given(s, 1) && split->rank != 0,
        .drops_axis = !fp_given(s, 1) && !params->keepdims,
        .total = fp_dim(input, params->axis),
        .piece = fp_given(s, 1) ? fp_in_value(s, 1, 0) : FP_ONE,
    };

    how.count = how.listed ? fp_dim(split, 0) : fp_ceildiv(s->x, how.total, how.piece);
    /* ONNX ignores keepdims once there is a split, and its runtime does not. */
    if (how.axis >= 0 && (params->keepdims || !fp_given(s, 1) || split->rank == 1)) {
        yield_pieces(s, &how);
        return;
    }

    fp_type item = fp_tensor_type(input->dtype, FP_RANK_UNKNOWN, NULL);
    fp_type sequence = fp_sequence_of(&item, how.count);

    fp_yield(s, 0, &sequence);
}

void fp_shape_concat_from_sequence(fp_site *s)
{
    const fp_concat_from_sequence_params *params = s->node->params;
    const fp_type *sequence = fp_in(s, 0);
    fp_type result = fp_like(sequence, sequence->dtype);
    item_list list;

    fp_yield_dtype(s, 0, sequence->dtype);
    if (sequence->rank == FP_RANK_UNKNOWN)
        return;

    int axis = fp_axis(s, params->axis, sequence->rank + params->new_axis);

    if (axis < 0)
        return;
    if (params->new_axis) {
        fp_insert_dim(&result, axis, sequence->length);
    } else if (list_items(s, sequence, &list)) {
        fp_concatenation whole = {result, axis};

        for (int i = 0; i < list.count; i++)
            fp_concat_into(s, &whole, list.types[i]);
        result = whole.type;
    } else {
        result.dims[axis] = fp_mul(s->x, sequence->length, sequence->dims[axis]);
    }
    fp_yield(s, 0, &result);
}
