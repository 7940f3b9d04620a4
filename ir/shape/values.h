/* Following the elements of small tensors. A rule calls these after it has yielded the type. */
#ifndef FP_IR_SHAPE_VALUES_H
#define FP_IR_SHAPE_VALUES_H

#include "ir/shape/rule.h"

/* One element. Zero is the unknown element. */
typedef struct {
    fp_ratio ratio; /* an integer has 1 below */
    bool is_real;   /* a float whose value is `real`; then `ratio` is not set */
    double real;
} fp_element;

static inline fp_element fp_whole_element(fp_expr value)
{
    return (fp_element){.ratio = {value, FP_ONE}};
}

static inline fp_element fp_real_element(double value)
{
    return (fp_element){.is_real = true, .real = value};
}

/* NULL when nothing is known, as of a weight that the caller may replace (L5). */
static inline const fp_values *fp_values_of(const fp_tensor *tensor)
{
    return tensor && tensor->role != FP_ROLE_OVERRIDABLE ? tensor->values : NULL;
}

fp_element fp_element_of(const fp_tensor *tensor, int64_t index);
/* The element as an exact ratio: a real must be a small multiple of a power of two. */
fp_ratio fp_exact_ratio(fp_exprs *x, fp_element element);
/* FP_UNKNOWN unless the element is a whole number. */
fp_expr fp_whole_value(fp_exprs *x, fp_element element);
/* False only for a constant so large that a double may round it. */
bool fp_fits_double(const fp_exprs *x, fp_expr whole);
bool fp_is_negative_zero(fp_element element);

/* A shape of constants with at most FP_MAX_VALUES elements, and a position in it. */
typedef struct {
    int rank;
    int64_t count;
    int64_t dims[FP_MAX_RANK];
    int64_t at[FP_MAX_RANK];
    int64_t index; /* `at`, in row-major order */
} fp_cursor;

/* At the first element. False when the type is not small. */
bool fp_small_shape(const fp_type *type, fp_cursor *cursor);
/* The element of an operand at a position. An axis of size 1 broadcasts, as do missing ones. */
fp_element fp_in_element(const fp_site *s, uint32_t slot, const fp_cursor *position);

typedef fp_element fp_element_fn(fp_site *s, const fp_cursor *position, const void *context);

/* Computes each element of an output, if it is small. */
void fp_yield_elements(fp_site *s, uint32_t slot, fp_element_fn *element, const void *context);
/* The same, but only if something is known of an operand's elements. */
void fp_follow(fp_site *s, uint32_t slot, fp_element_fn *element, const void *context);
/* Output 0 has the elements of operand 0. */
void fp_follow_view(fp_site *s);
/* Output 0 is the node's operation, element by element. */
void fp_follow_map(fp_site *s);

/* The values with the facts substituted. */
const fp_values *fp_settle_values(const fp_site *s, const fp_values *values);

/* A binary operation in `dtype`; unknown for one that is not followed. */
fp_element fp_combine(fp_site *s, fp_op op, fp_dtype dtype, fp_element a, fp_element b);
/* A ratio that gives the same floor as `factor` when either multiplies a size in f32. */
fp_ratio fp_scale_ratio(fp_exprs *x, double factor);

#endif
