/* Rules for text and for classical machine learning, where the last axis lists features. */
#include "ir/shape/rule.h"

static fp_dtype result_dtype(const fp_site *s)
{
    return fp_dtype_or(((const fp_features_params *)s->node->params)->dtype, fp_in(s, 0)->dtype);
}

static fp_expr column_count(const fp_site *s)
{
    int64_t columns = ((const fp_features_params *)s->node->params)->columns;

    return columns < 0 ? FP_UNKNOWN : fp_int(s->x, columns);
}

/* A vector is one example. */
static fp_expr example_count(fp_site *s)
{
    return fp_in(s, 0)->rank == 1 ? FP_ONE : fp_dim(fp_in(s, 0), 0);
}

static void yield_with_columns(fp_site *s, fp_dtype dtype, fp_expr columns)
{
    fp_type result = fp_like(fp_in(s, 0), dtype);

    if (fp_in_rank(s, 0, 1, FP_MAX_RANK))
        result.dims[result.rank - 1] = columns;
    fp_yield(s, 0, &result);
}

void fp_shape_string_split(fp_site *s)
{
    fp_type counts = fp_like(fp_in(s, 0), FP_DTYPE_I64), parts = fp_like(&counts, FP_DTYPE_STRING);

    fp_append_dim(&parts, fp_data_size(s, 0, counts.rank));
    fp_yield(s, 0, &parts);
    fp_yield(s, 1, &counts);
}

void fp_shape_last_axis_features(fp_site *s)
{
    yield_with_columns(s, result_dtype(s), column_count(s));
}

void fp_shape_map_features(fp_site *s)
{
    fp_type result = fp_like(fp_in(s, 0), result_dtype(s));

    fp_yield(s, 0, &result);
}

void fp_shape_swap_labels(fp_site *s)
{
    fp_dtype from = fp_in(s, 0)->dtype;
    fp_dtype to = from == FP_DTYPE_STRING ? FP_DTYPE_I64 : FP_DTYPE_STRING;
    fp_type result = fp_like(fp_in(s, 0), from == FP_DTYPE_UNKNOWN ? from : to);

    fp_yield(s, 0, &result);
}

void fp_shape_encode_features(fp_site *s)
{
    fp_type result = fp_like(fp_in(s, 0), FP_DTYPE_F32);

    fp_append_dim(&result, column_count(s));
    fp_yield(s, 0, &result);
}

void fp_shape_select_features(fp_site *s)
{
    fp_expr columns = fp_elements(s->x, fp_in(s, 1));

    if (fp_in(s, 0)->rank == 1)
        fp_yield_dims(s, 0, fp_in(s, 0)->dtype, FP_ONE, columns);
    else
        yield_with_columns(s, fp_in(s, 0)->dtype, columns);
}

void fp_shape_regressor(fp_site *s)
{
    fp_yield_dims(s, 0, result_dtype(s), example_count(s), column_count(s));
}

/* A label for each example, and its scores. */
void fp_shape_classifier(fp_site *s)
{
    fp_yield_dims(s, 0, result_dtype(s), example_count(s));
    fp_yield_dims(s, 1, FP_DTYPE_F32, example_count(s), column_count(s));
}
