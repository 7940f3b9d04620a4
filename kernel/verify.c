#include "kernel/kernel.h"

static const char *check_map(const fp_array *map)
{
    const fp_primitive_info *info = &fp_primitives[map->primitive];
    const fp_array *last = map->parts[info->operand_count - 1];

    for (int i = 0; i < 3; i++) {
        bool is_test = map->primitive == FP_DO_WHERE && i == 0;

        if (!last || (map->parts[i] != NULL) != (i < info->operand_count))
            return "has the wrong number of operands";
        if (!map->parts[i])
            continue;
        if (map->parts[i]->dtype != (is_test ? FP_DTYPE_BOOL : last->dtype) ||
            !fp_is_among(last->dtype, info->dtypes))
            return "has an operand of the wrong dtype";
        if (map->parts[i]->shape.rank > 0 && !fp_same_extents(&map->parts[i]->shape, &map->shape))
            return "has an operand of another shape";
    }
    return map->primitive == FP_DO_CAST ||
                   map->dtype == (info->dtypes & FP_COMPARES ? FP_DTYPE_BOOL : last->dtype)
               ? NULL
               : "has the wrong dtype";
}

/* Whether it has its part's sizes on all axes but those. */
static bool keeps_sizes(const fp_array *array, const fp_array *part, fp_axes but)
{
    bool same = array->shape.rank == part->shape.rank;

    for (int axis = 0; same && axis < part->shape.rank; axis++)
        same = (but >> axis & 1) || array->shape.dims[axis] == part->shape.dims[axis];
    return same;
}

static bool has_fitting_shape(fp_exprs *x, const fp_array *array)
{
    const fp_array *part = array->parts[0], *other = array->parts[1];
    int last = array->shape.rank - 1;

    for (int axis = 0; array->sources && axis < part->shape.rank; axis++)
        if (array->sources[axis].axis > last && !(other && axis == array->axis))
            return false;
    switch (array->kind) {
    case FP_ARRAY_GATHER:
        return other && keeps_sizes(array, other, 0) && fp_is_among(other->dtype, FP_INTEGERS);
    case FP_ARRAY_RESHAPE:
        return fp_extents_product(x, &array->shape, ~0U) ==
               fp_extents_product(x, &part->shape, ~0U);
    case FP_ARRAY_CONCAT:
        return other && keeps_sizes(array, part, 1U << array->axis) &&
               keeps_sizes(array, other, 1U << array->axis);
    case FP_ARRAY_SCATTER:
        return other && array->parts[2] && array->parts[2]->shape.rank == 0 &&
               keeps_sizes(array, part, 0) && keeps_sizes(array, other, 1U << array->axis) &&
               other->shape.dims[array->axis] == FP_ONE;
    case FP_ARRAY_REDUCE:
        return keeps_sizes(array, part, array->axes) &&
               fp_extents_product(x, &array->shape, array->axes) == FP_ONE;
    case FP_ARRAY_MATMUL:
        return other && last > 0 && last < FP_MAX_RANK && keeps_sizes(array, part, 1U << last) &&
               keeps_sizes(array, other, 1U << (last - 1)) &&
               part->shape.dims[last] == other->shape.dims[last - 1];
    case FP_ARRAY_CONVOLUTION:
        return other && last == 3 && other->shape.rank == 4 && keeps_sizes(array, part, ~1U) &&
               array->shape.dims[1] == other->shape.dims[0];
    default:
        return array->sources || keeps_sizes(array, part, 0);
    }
}

static const char *check_array(const fp_kernel *kernel, const fp_array *array)
{
    for (int i = 0; i < 3 && array->parts[i]; i++)
        if (array->parts[i]->id >= array->id ||
            kernel->arrays.items[array->parts[i]->id] != array->parts[i])
            return "reads one that does not come before it";
    if (array->kind == FP_ARRAY_MAP)
        return check_map(array);
    if (!array->parts[0])
        return array->kind < FP_ARRAY_MAP ? NULL : "has no part";
    if (array->kind == FP_ARRAY_QUANTISED)
        return fp_is_among(array->parts[0]->dtype, FP_BYTES) ? NULL : "has codes that are no bytes";
    if (array->dtype != array->parts[0]->dtype)
        return "has another dtype than its part";
    return has_fitting_shape(kernel->x, array) ? NULL : "has a shape that its parts do not give";
}

fp_status fp_verify_kernel(const fp_kernel *kernel, fp_error *error)
{
    for (uint32_t id = 0; id < kernel->arrays.count; id++) {
        const char *fault = check_array(kernel, kernel->arrays.items[id]);

        if (fault)
            return fp_fail(error, FP_ERR_INTERNAL, "array %u of a kernel %s", id, fault);
    }
    for (uint32_t i = 0; i < kernel->stores.count; i++) {
        const fp_store *store = &kernel->stores.items[i];

        if (kernel->values.items[store->value].dtype !=
            kernel->buffers.items[store->access.buffer].dtype)
            return fp_fail(error, FP_ERR_INTERNAL,
                           "value %u of a kernel is stored as another dtype", store->value);
    }
    return FP_OK;
}
