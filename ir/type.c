#include "ir/type.h"

#include <string.h>

const fp_type fp_unknown_type = {.rank = FP_RANK_UNKNOWN};

fp_type fp_tensor_type(fp_dtype dtype, int rank, const fp_expr *dims)
{
    fp_type type = {
        .dtype = dtype, .rank = FP_RANK_UNKNOWN, .has_too_many_axes = rank > FP_MAX_RANK};

    if (rank < 0 || rank > FP_MAX_RANK)
        return type;
    type.rank = rank;
    if (dims)
        memcpy(type.dims, dims, (size_t)rank * sizeof *dims);
    return type;
}

bool fp_has_shape(const fp_type *type)
{
    if (type->container != FP_TENSOR || type->rank == FP_RANK_UNKNOWN)
        return false;
    for (int i = 0; i < type->rank; i++)
        if (!fp_is_known(type->dims[i]))
            return false;
    return true;
}

bool fp_same_shape(const fp_type *a, const fp_type *b)
{
    return a->rank == b->rank && b->container == FP_TENSOR && fp_has_shape(a) &&
           memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

int fp_resolve_axis(int64_t axis, int rank)
{
    if (rank <= 0 || axis < -rank || axis >= rank)
        return -1;
    return (int)(axis < 0 ? axis + rank : axis);
}

fp_expr fp_dim(const fp_type *type, int64_t axis)
{
    int position = fp_resolve_axis(axis, type->rank);

    return position < 0 ? FP_UNKNOWN : type->dims[position];
}

fp_expr fp_dims_product(fp_exprs *x, const fp_type *type, int first, int end)
{
    fp_expr product = FP_ONE;

    if (type->rank == FP_RANK_UNKNOWN || first < 0 || end > type->rank)
        return FP_UNKNOWN;
    for (int i = first; i < end; i++)
        product = fp_mul(x, product, type->dims[i]);
    return product;
}

fp_expr fp_elements(fp_exprs *x, const fp_type *type)
{
    if (type->container == FP_TENSOR)
        return fp_dims_product(x, type, 0, type->rank);
    if (type->container != FP_SEQUENCE)
        return FP_UNKNOWN;

    uint64_t length;
    fp_expr total = FP_NOUGHT;

    if (!type->items || !fp_as_count(x, type->length, &length))
        return fp_mul(x, type->length, fp_dims_product(x, type, 0, type->rank));
    for (uint64_t i = 0; i < length; i++)
        total = fp_add(x, total, fp_elements(x, type->items[i]));
    return total;
}

fp_expr fp_bytes_of(fp_exprs *x, fp_dtype dtype, fp_expr elements)
{
    unsigned bits = fp_dtype_bits(dtype);

    if (bits == 6)
        return fp_ceildiv(x, fp_scale(x, 3, elements), FP_SMALL(4));
    if (bits < 8)
        return fp_ceildiv(x, elements, FP_SMALL(8 / bits));
    return fp_mul(x, FP_SMALL(bits / 8), elements);
}

fp_expr fp_type_bytes(fp_exprs *x, const fp_type *type)
{
    return fp_bytes_of(x, type->dtype, fp_elements(x, type));
}

void fp_type_print(const fp_exprs *x, const fp_type *type, fp_spelling spelling, fp_text *out)
{
    fp_text_add(out, type->container == FP_SEQUENCE ? "sequence of " : "");
    fp_text_add(out, fp_dtype_name(type->dtype));
    if (type->rank == FP_RANK_UNKNOWN)
        return;
    fp_text_add(out, "[");
    for (int i = 0; i < type->rank; i++) {
        fp_text_add(out, i ? ", " : "");
        fp_expr_print(x, type->dims[i], spelling, out);
    }
    fp_text_add(out, "]");
}
