/* The upper level of the kernel IR: a group restated in a few kinds of typed array.
 *
 * Building never fails on the spot. The first obstacle is kept, and every array after it is a
 * stand-in, so a caller looks once, at the end. */
#ifndef FP_KERNEL_ARRAY_H
#define FP_KERNEL_ARRAY_H

#include "ir/operand.h"

typedef struct fp_kernel fp_kernel;

#define FP_FLOATS (1U << FP_DTYPE_F32 | 1U << FP_DTYPE_F64)
#define FP_HALVES (1U << FP_DTYPE_F16 | 1U << FP_DTYPE_BF16)
#define FP_BYTES (1U << FP_DTYPE_U8 | 1U << FP_DTYPE_I8)
#define FP_INTEGERS (1U << FP_DTYPE_I64 | 1U << FP_DTYPE_I32)
#define FP_BOOLS (1U << FP_DTYPE_BOOL)
#define FP_COMPARES (1U << FP_DTYPE_UNKNOWN)

static inline bool fp_is_among(fp_dtype dtype, uint32_t dtypes)
{
    return dtype != FP_DTYPE_UNKNOWN && (dtypes >> dtype & 1);
}

typedef enum {
#define FP_PRIMITIVE(id, ...) FP_DO_##id,
#include "kernel/primitives.def"
#undef FP_PRIMITIVE
    FP_PRIMITIVE_COUNT
} fp_primitive;

typedef struct {
    const char *name;
    int operand_count;
    uint32_t dtypes;
} fp_primitive_info;

extern const fp_primitive_info fp_primitives[FP_PRIMITIVE_COUNT];

typedef enum {
    FP_REDUCE_SUM,
    FP_REDUCE_PRODUCT,
    FP_REDUCE_MAXIMUM,
    FP_REDUCE_MINIMUM,
    FP_REDUCE_PEAK,    /* a maximum that may miss a NaN: enough to steady a softmax */
    FP_REDUCE_SQUARES, /* their sum */
} fp_reduction;

extern const char *const fp_reduction_names[];

typedef struct {
    int rank;
    fp_expr dims[FP_MAX_RANK];
} fp_extents;

/* Where a view reads one axis of its source: at first + step * its own position along `axis`. */
typedef struct {
    int axis; /* or -1 */
    fp_expr first, step;
} fp_axis_source;

/* How a convolution's window moves along one axis. It starts `padding` before the first pixel. */
typedef struct {
    int64_t stride, dilation;
    fp_expr padding;
} fp_sliding;

typedef enum {
    FP_ARRAY_OPERAND,   /* `tensor`, maybe in another shape; `sources` has its strides, if any */
    FP_ARRAY_CONSTANT,  /* `number`, of rank 0 */
    FP_ARRAY_IOTA,      /* the integers of `sources[0]` */
    FP_ARRAY_MAP,       /* `primitive`, over parts of its own shape or of rank 0 */
    FP_ARRAY_VIEW,      /* of its part, by `sources` */
    FP_ARRAY_BROADCAST, /* a view that only repeats */
    FP_ARRAY_GATHER,    /* a view for which parts[1] holds the positions on `axis` */
    FP_ARRAY_RESHAPE,
    FP_ARRAY_CONCAT, /* two parts, along `axis` */
    FP_ARRAY_REDUCE, /* `reduction` over `axes`, which stay as 1 */
    FP_ARRAY_MATMUL, /* of two stacks of matrices, which have its own batch axes */
    FP_ARRAY_STORED, /* its part, written to memory first. Only back ends add these. */
    /* The operand parts[0], with parts[1] at the one position on `axis` that parts[2] holds. It is
     * only ever a result, of which no more than that is written. */
    FP_ARRAY_SCATTER,
    /* The codes of parts[0] less the zero points of parts[1], as a matmul's operand. Codes are
     * bytes; or, with the scales of parts[2], the nibbles of each column, in blocks as in
     * MatMulNBits. */
    FP_ARRAY_QUANTISED,
    /* Of the images of parts[0] with the weights of parts[1] and maybe the biases of parts[2], as
     * in ONNX's Conv. `windows` has an entry for the rows, and one for the columns. */
    FP_ARRAY_CONVOLUTION,
} fp_array_kind;

typedef struct fp_array fp_array;
struct fp_array {
    fp_array_kind kind;
    fp_dtype dtype;
    fp_extents shape;
    const fp_array *parts[3];
    const fp_axis_source *sources;
    uint32_t id, depth;
    uint32_t node; /* that it was built for */
    bool has_rows; /* a reduction or a matmul leads to it */
    union {
        uint32_t tensor;
        double number;
        fp_primitive primitive;
        int axis;
        const fp_sliding *windows;
        struct {
            fp_reduction reduction;
            fp_axes axes;
        };
        struct {
            uint32_t block;
            bool rounds_left; /* a matmul first rounds the same blocks of its rows to 8 bits */
        };
    };
};

/* Notes an obstacle, and gives a stand-in. */
const fp_array *fp_no_array(fp_kernel *k, const char *obstacle);
/* Has the kernel check at run time what the model's own operators would have. */
void fp_require_zero(fp_kernel *k, fp_expr condition);

fp_extents fp_extents_of(const fp_type *type);
fp_expr fp_extents_product(fp_exprs *x, const fp_extents *shape, fp_axes axes);
bool fp_same_extents(const fp_extents *p, const fp_extents *q);

/* Gives it an id. The functions below check more, and save work. */
const fp_array *fp_add_array(fp_kernel *k, fp_array array);

const fp_array *fp_operand_array(fp_kernel *k, uint32_t tensor, const fp_type *type);
const fp_array *fp_f32(fp_kernel *k, double number);
const fp_array *fp_i64(fp_kernel *k, fp_expr size);
const fp_array *fp_iota(fp_kernel *k, const fp_extents *shape, fp_axis_source along);

/* Operands are expanded to the shape of the largest. Those that the primitive lacks are NULL. */
const fp_array *fp_map(fp_kernel *k, fp_primitive primitive, const fp_array *first,
                       const fp_array *second, const fp_array *third);

#define FP_MAP1(k, primitive, p) fp_map(k, FP_DO_##primitive, p, NULL, NULL)
#define FP_MAP2(k, primitive, p, q) fp_map(k, FP_DO_##primitive, p, q, NULL)
#define FP_WHERE(k, test, p, q) fp_map(k, FP_DO_WHERE, test, p, q)

const fp_array *fp_cast(fp_kernel *k, const fp_array *array, fp_dtype dtype);

/* `sources` has an entry for each axis of `array`, and is copied. */
const fp_array *fp_view(fp_kernel *k, const fp_array *array, const fp_extents *shape,
                        const fp_axis_source *sources);
/* The same, but `axis` is read where `positions`, which has that shape, say. */
const fp_array *fp_gather(fp_kernel *k, const fp_array *array, const fp_axis_source *sources,
                          int axis, const fp_array *positions);
/* Fills `sources` for a view that changes nothing. */
void fp_same_axes(fp_axis_source sources[FP_MAX_RANK]);

/* Broadcasts. */
const fp_array *fp_expand(fp_kernel *k, const fp_array *array, const fp_extents *shape);
const fp_array *fp_reshape(fp_kernel *k, const fp_array *array, const fp_extents *shape);
const fp_array *fp_permute(fp_kernel *k, const fp_array *array, const int *perm);
const fp_array *fp_concat(fp_kernel *k, const fp_array *first, const fp_array *second, int axis);
const fp_array *fp_reduce(fp_kernel *k, fp_reduction reduction, const fp_array *array,
                          fp_axes axes);
/* The operands are expanded over the batch axes of `shape`. */
const fp_array *fp_matmul(fp_kernel *k, const fp_array *left, const fp_array *right,
                          const fp_extents *shape);

#endif
