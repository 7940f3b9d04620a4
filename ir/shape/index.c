/* Rules for indexing and searching. */
#include "ir/shape/values.h"

static void append_dims(fp_type *result, const fp_type *type, int first, int end)
{
    for (int i = first; i < end; i++)
        fp_append_dim(result, type->dims[i]);
}

/* The element of the data at `source`, with `axis` set by an index that may count from the end. */
static fp_element indexed_element(fp_site *s, fp_cursor *source, int axis, fp_element index)
{
    int64_t size, at;

    if (!fp_as_int(s->x, fp_in(s, 0)->dims[axis], &size) ||
        !fp_as_int(s->x, fp_whole_value(s->x, index), &at) || at < -size || at >= size)
        return (fp_element){0};
    source->at[axis] = at < 0 ? at + size : at;
    return fp_in_element(s, 0, source);
}

static fp_element selected_element(fp_site *s, const fp_cursor *position, const void *context)
{
    int axis = *(const int *)context;
    fp_cursor source = {.rank = fp_in(s, 0)->rank}, in_indices = {.rank = fp_in(s, 1)->rank};

    for (int i = 0; i < source.rank; i++)
        if (i != axis)
            source.at[i] = position->at[i < axis ? i : i + in_indices.rank - 1];
    for (int i = 0; i < in_indices.rank; i++)
        in_indices.at[i] = position->at[axis + i];
    return indexed_element(s, &source, axis, fp_in_element(s, 1, &in_indices));
}

void fp_shape_index_select(fp_site *s)
{
    const fp_type *data = fp_first_operand(s, 1), *indices = fp_in(s, 1);

    if (!data || indices->rank == FP_RANK_UNKNOWN)
        return;

    int axis = fp_axis(s, ((const fp_axis_params *)s->node->params)->axis, data->rank);
    fp_type result = {.dtype = data->dtype};

    if (axis < 0)
        return;
    append_dims(&result, data, 0, axis);
    append_dims(&result, indices, 0, indices->rank);
    append_dims(&result, data, axis + 1, data->rank);
    fp_yield(s, 0, &result);
    fp_follow(s, 0, selected_element, &axis);
}

static fp_element gathered_element(fp_site *s, const fp_cursor *position, const void *axis)
{
    fp_cursor source = *position;

    return indexed_element(s, &source, *(const int *)axis, fp_in_element(s, 1, position));
}

void fp_shape_gather(fp_site *s)
{
    const fp_type *data = fp_in(s, 0);
    int axis = fp_axis(s, ((const fp_axis_params *)s->node->params)->axis, data->rank);
    fp_type result = fp_like(fp_in(s, 1), data->dtype);

    fp_yield(s, 0, &result);
    if (axis >= 0 && fp_in_rank(s, 1, data->rank, data->rank))
        fp_follow(s, 0, gathered_element, &axis);
}

void fp_shape_gather_nd(fp_site *s)
{
    const fp_type *data = fp_first_operand(s, 1), *indices = fp_in(s, 1);
    int64_t batch = ((const fp_gather_nd_params *)s->node->params)->batch_dims, depth;

    if (!data || !fp_in_rank(s, 1, 1, FP_MAX_RANK) || !fp_as_int(s->x, fp_dim(indices, -1), &depth))
        return;
    if (batch < 0 || batch >= indices->rank || depth < 0 || depth > data->rank - batch) {
        fp_misfit(s, "its indices address more than the data's %d axes", data->rank);
        return;
    }

    fp_type result = fp_tensor_type(data->dtype, indices->rank - 1, indices->dims);

    append_dims(&result, data, (int)(batch + depth), data->rank);
    fp_yield(s, 0, &result);
}

void fp_shape_one_hot(fp_site *s)
{
    enum { DEPTH = 1, VALUES };
    fp_type result = fp_like(fp_in(s, 0), fp_in(s, VALUES)->dtype);

    if (result.rank != FP_RANK_UNKNOWN) {
        int axis = fp_axis(s, ((const fp_one_hot_params *)s->node->params)->axis, result.rank + 1);

        if (axis >= 0)
            fp_insert_dim(&result, axis, fp_in_size(s, DEPTH, 0, axis));
    }
    fp_yield(s, 0, &result);
}

fp_expr fp_count_non_zero(fp_site *s, uint32_t slot)
{
    const fp_tensor *input = fp_input(s->graph, s->node, slot);
    int count = input ? fp_in_count(s, slot) : -1;
    uint64_t found = 0;
    double value;

    if (count < 0 || count > FP_MAX_VALUES)
        return FP_UNKNOWN;
    for (int i = 0; i < count; i++) {
        if (!fp_known_element(s->x, input, (uint64_t)i, &value))
            return FP_UNKNOWN;
        found += value != 0;
    }
    return fp_count(s->x, found);
}

void fp_shape_non_zero(fp_site *s)
{
    int rank = fp_in(s, 0)->rank;
    fp_expr found = fp_count_non_zero(s, 0);

    /* For a scalar, ONNX says no rows and its runtime gives one. */
    fp_yield_dims(s, 0, FP_DTYPE_I64, rank > 0 ? FP_SMALL(rank) : FP_UNKNOWN,
                  found == FP_UNKNOWN ? fp_data_size(s, 0, 1) : found);
}

void fp_shape_top_k(fp_site *s)
{
    const fp_type *input = fp_in(s, 0);
    int axis = fp_axis(s, ((const fp_top_k_params *)s->node->params)->axis, input->rank);
    fp_type result = fp_like(input, input->dtype);

    if (axis >= 0)
        result.dims[axis] = fp_in_size(s, 1, 0, axis);
    fp_yield(s, 0, &result);
    result.dtype = FP_DTYPE_I64;
    fp_yield(s, 1, &result);
}
