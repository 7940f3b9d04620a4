/* What is known of a value before it is computed. A plain value; tensors point to interned ones. */
#ifndef FP_IR_TYPE_H
#define FP_IR_TYPE_H

#include "ir/dtype.h"
#include "ir/expr.h"

enum { FP_MAX_RANK = 16, FP_RANK_UNKNOWN = -1, FP_MAX_ITEMS = 256 };

/* A warning's format: a tensor's name, for "%.*s", and FP_MAX_RANK. */
#define FP_TOO_MANY_AXES                                                                           \
    "'%.*s' has more than the limit of %d axes, so its shape is unknown, and nodes that depend "   \
    "on it may be neither counted nor fused"

typedef enum { FP_TENSOR, FP_SEQUENCE, FP_OTHER_CONTAINER } fp_container;

typedef struct fp_type fp_type;
struct fp_type {
    /* Of a sequence: what all of its items have in common. */
    fp_dtype dtype;
    int rank;
    fp_expr dims[FP_MAX_RANK]; /* each may be FP_UNKNOWN */

    bool has_strides; /* else dense, in row-major order */
    fp_expr strides[FP_MAX_RANK];

    fp_container container;
    bool optional;
    bool has_too_many_axes;      /* why its rank is unknown; interning drops this */
    fp_expr length;              /* of a sequence */
    const fp_type *const *items; /* of a sequence of at most FP_MAX_ITEMS, or NULL */
};

extern const fp_type fp_unknown_type;

/* A dense tensor. With `dims` NULL the sizes are unknown; a rank past the limit becomes unknown. */
fp_type fp_tensor_type(fp_dtype dtype, int rank, const fp_expr *dims);

/* A tensor whose rank and sizes are all known. */
bool fp_has_shape(const fp_type *type);
/* Proven: unknown sizes are equal to nothing. */
bool fp_same_shape(const fp_type *a, const fp_type *b);

/* Turns a negative axis into its position; -1 when it is out of range or the rank is unknown. */
int fp_resolve_axis(int64_t axis, int rank);
/* Counts from the end when negative; FP_UNKNOWN when out of range. */
fp_expr fp_dim(const fp_type *type, int64_t axis);

/* The product of dims [first, end). */
fp_expr fp_dims_product(fp_exprs *x, const fp_type *type, int first, int end);
fp_expr fp_elements(fp_exprs *x, const fp_type *type);
/* Rounded up per tensor. */
fp_expr fp_bytes_of(fp_exprs *x, fp_dtype dtype, fp_expr elements);
fp_expr fp_type_bytes(fp_exprs *x, const fp_type *type);

/* Such as f32[batch, 8]. */
void fp_type_print(const fp_exprs *x, const fp_type *type, fp_spelling spelling, fp_text *out);

#endif
