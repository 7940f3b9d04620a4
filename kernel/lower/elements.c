/* The value of one element of an array. */
#include "kernel/lower/lowering.h"

/* An array that reads a shared buffer has this for its tensor, plus the buffer. */
#define SHARED_TENSOR 0x80000000U

uint32_t fp_operand_buffer(fp_lowering *l, uint32_t tensor)
{
    fp_kernel *k = l->kernel;

    if (tensor >= SHARED_TENSOR)
        return tensor - SHARED_TENSOR;
    for (uint32_t id = 0; id < k->buffers.count; id++)
        if (k->buffers.items[id].role == FP_BUFFER_OPERAND && k->buffers.items[id].tensor == tensor)
            return id;
    return fp_add_buffer(k, (fp_buffer){FP_BUFFER_OPERAND,
                                        k->group.graph->tensors.items[tensor].type->dtype, tensor});
}

const fp_array *fp_buffer_array(fp_lowering *l, uint32_t buffer, const fp_extents *shape)
{
    fp_array array = {FP_ARRAY_OPERAND, FP_DTYPE_F32, *shape, .tensor = SHARED_TENSOR + buffer};
    const fp_array *kept = fp_arena_copy(l->kernel->arena, &array, 1, sizeof array);

    return fp_has_room(l->kernel, fp_arena_status(l->kernel->arena)) ? kept : NULL;
}

static uint32_t operand_element(fp_lowering *l, const fp_array *array, const fp_index_tuple *index)
{
    fp_expr strides[FP_MAX_RANK];
    uint32_t buffer = fp_operand_buffer(l, array->tensor);

    for (int axis = 0; array->sources && axis < array->shape.rank; axis++)
        strides[axis] = array->sources[axis].step;
    return fp_add_load(l, buffer,
                       fp_address(l, &array->shape, array->sources ? strides : NULL, index));
}

static const fp_affine *follow(fp_lowering *l, fp_axis_source source, const fp_index_tuple *index)
{
    fp_affine position = {source.first};

    if (source.axis >= 0)
        fp_affine_add(l->x, &position, index->at[source.axis], source.step);
    return fp_intern_position(l, &position);
}

static uint32_t map_element(fp_lowering *l, const fp_array *array, const fp_index_tuple *index)
{
    fp_loop_value value = fp_blank_value(FP_VALUE_MAP, array->dtype);

    value.how = array->primitive;
    for (int i = 0; i < 3 && array->parts[i]; i++) {
        value.operands[i] = fp_lower_element(l, array->parts[i], index);
        if (value.operands[i] == FP_NONE)
            return FP_NONE;
    }
    return fp_add_value(l, &value);
}

const fp_affine *fp_gathered_position(fp_lowering *l, const fp_array *positions, fp_expr extent,
                                      const fp_index_tuple *index)
{
    fp_loop_value chosen = fp_blank_value(FP_VALUE_INDEX, FP_DTYPE_I64);
    fp_affine position = {FP_NOUGHT};

    chosen.extent = extent;
    chosen.operands[0] = fp_lower_element(l, positions, index);
    if (chosen.operands[0] == FP_NONE)
        return NULL;

    uint32_t value = fp_add_value(l, &chosen);
    uint32_t variable =
        fp_variable_id(l, (fp_variable){FP_VARIABLE_GATHERED, value, chosen.extent});

    if (l->kernel->obstacle)
        return NULL;
    fp_affine_step(l->x, &position, variable, FP_ONE);
    return fp_intern_position(l, &position);
}

static uint32_t view_element(fp_lowering *l, const fp_array *view, const fp_index_tuple *index)
{
    fp_index_tuple source;

    for (int axis = 0; axis < view->parts[0]->shape.rank; axis++) {
        source.at[axis] =
            view->parts[1] && axis == view->axis
                ? fp_gathered_position(l, view->parts[1], view->parts[0]->shape.dims[axis], index)
                : follow(l, view->sources[axis], index);
        if (!source.at[axis])
            return FP_NONE;
    }
    return fp_lower_element(l, view->parts[0], &source);
}

static uint32_t concat_element(fp_lowering *l, const fp_array *concat, const fp_index_tuple *index)
{
    fp_expr seam = concat->parts[0]->shape.dims[concat->axis];
    fp_index_tuple source = *index;
    bool is_past;

    if (!fp_find_side(l, index->at[concat->axis], seam, &is_past))
        return FP_NONE;
    if (is_past)
        source.at[concat->axis] =
            follow(l, (fp_axis_source){concat->axis, fp_scale(l->x, -1, seam), FP_ONE}, index);
    return fp_lower_element(l, concat->parts[is_past], &source);
}

static uint32_t work_out(fp_lowering *l, const fp_array *array, const fp_index_tuple *index)
{
    fp_loop_value value = fp_blank_value(FP_VALUE_CONSTANT, array->dtype);
    fp_index_tuple source;

    switch (array->kind) {
    case FP_ARRAY_OPERAND:
        return operand_element(l, array, index);
    case FP_ARRAY_CONSTANT:
        value.number = array->number;
        return fp_add_value(l, &value);
    case FP_ARRAY_IOTA:
        value.form = FP_VALUE_IOTA;
        value.access.at = follow(l, array->sources[0], index);
        return fp_add_value(l, &value);
    case FP_ARRAY_MAP:
        return map_element(l, array, index);
    case FP_ARRAY_VIEW:
    case FP_ARRAY_BROADCAST:
    case FP_ARRAY_GATHER:
        return view_element(l, array, index);
    case FP_ARRAY_RESHAPE:
        return fp_unreshape(l, array, index, &source)
                   ? fp_lower_element(l, array->parts[0], &source)
                   : FP_NONE;
    case FP_ARRAY_CONCAT:
        return concat_element(l, array, index);
    case FP_ARRAY_STORED:
        array = fp_share_array(l, array->parts[0]);
        return array ? fp_lower_element(l, array, index) : FP_NONE;
    case FP_ARRAY_REDUCE:
        return fp_reduced_element(l, array, index);
    case FP_ARRAY_MATMUL:
        return l->options.matmul_element(l, array, index);
    case FP_ARRAY_SCATTER:     /* No array reads one. */
    case FP_ARRAY_CONVOLUTION: /* It has a home. */
        break;
    case FP_ARRAY_QUANTISED:
        fp_obstruct(l->kernel, "kernels multiply quantised weights by up to 23 rows");
    }
    return FP_NONE;
}

bool fp_find_answer(fp_lowering *l, const fp_array *array, const fp_index_tuple *index, int rank,
                    uint32_t *slot)
{
    enum { MAX_ANSWERS = 1 << 15 };
    const void *key[1 + FP_MAX_RANK] = {array};
    fp_kernel *k = l->kernel;

    for (int axis = 0; axis < rank; axis++)
        key[1 + axis] = index->at[axis];
    *slot = fp_pool_intern(k->arena, &l->asked, key, (size_t)(1 + rank) * sizeof *key);
    if (*slot == l->answers.count)
        (void)FP_PUSH(k->arena, &l->answers, FP_NONE);
    if (l->answers.count > MAX_ANSWERS)
        fp_obstruct(k, "it would be too long a kernel");
    return fp_has_room(k, fp_arena_status(k->arena)) && !k->obstacle;
}

uint32_t fp_lower_element(fp_lowering *l, const fp_array *array, const fp_index_tuple *index)
{
    uint32_t slot;

    if (l->homes && array->kind != FP_ARRAY_OPERAND && l->homes[array->id] != FP_NONE) {
        const fp_expr *strides = l->kernel->buffers.items[l->homes[array->id]].strides;

        return fp_add_load(l, l->homes[array->id], fp_address(l, &array->shape, strides, index));
    }
    if (!fp_find_answer(l, array, index, array->shape.rank, &slot))
        return FP_NONE;
    if (l->answers.items[slot] == FP_NONE) {
        uint32_t value = work_out(l, array, index);

        l->answers.items[slot] = value;
    }
    return l->answers.items[slot];
}
