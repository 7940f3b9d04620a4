/* A group restated in the few kinds of array that loops can be made from.
 *
 * Building never fails on the spot. The first obstacle is kept, and every array after it is a
 * stand-in, so a caller looks once, at the end. */
#ifndef FP_KERNEL_ARRAY_H
#define FP_KERNEL_ARRAY_H

#include "ir/operand.h"
#include "kernel/primitive.h"

typedef struct {
    int rank;
    fp_expr dims[FP_MAX_RANK];
} fp_extents;

/* Where a view reads one axis of its source: at first + step * its own position along `axis`. */
typedef struct {
    int axis; /* or -1 */
    fp_expr first, step;
} fp_axis_source;

typedef enum {
    FP_ARRAY_OPERAND,  /* `tensor`, maybe in another shape */
    FP_ARRAY_NUMBER,   /* `number`, of rank 0 */
    FP_ARRAY_POSITION, /* the integers of `sources[0]` */
    FP_ARRAY_MAP,      /* `primitive`, over parts of its own shape or of rank 0 */
    FP_ARRAY_VIEW,     /* of parts[0]. If there is a parts[1], it holds the positions on `axis`. */
    FP_ARRAY_RESHAPE,
    FP_ARRAY_JOIN,    /* two parts, along `axis` */
    FP_ARRAY_FOLD,    /* `folding` over `axes`, which stay as 1 */
    FP_ARRAY_PRODUCT, /* of two stacks of matrices, which have its own batch axes */
    FP_ARRAY_AHEAD,   /* its part, all of which an earlier nest works out */
} fp_array_kind;

typedef struct fp_array fp_array;
struct fp_array {
    fp_array_kind kind;
    fp_lanes lanes;
    fp_extents shape;
    const fp_array *parts[3];
    const fp_axis_source *sources;
    uint32_t depth;
    bool is_costly, has_rows; /* a slow primitive leads to it; a fold or a product does */
    union {
        uint32_t tensor;
        double number;
        fp_primitive primitive;
        int axis;
        struct {
            fp_folding_kind folding;
            fp_axes axes;
        };
    };
};

typedef struct {
    fp_arena *arena;
    fp_exprs *x;
    const char *obstacle; /* why there can be no kernel, or NULL */
    /* Each must be 0 at run time. They are what the model's own operators would have checked. */
    FP_VEC(fp_expr) conditions;
} fp_arrays;

/* Notes an obstacle, and gives a stand-in. */
const fp_array *fp_no_array(fp_arrays *b, const char *obstacle);
void fp_require_zero(fp_arrays *b, fp_expr condition);

fp_extents fp_extents_of(const fp_type *type);
fp_expr fp_extents_product(fp_exprs *x, const fp_extents *shape, fp_axes axes);

const fp_array *fp_operand_array(fp_arrays *b, uint32_t tensor, const fp_type *type);
const fp_array *fp_real(fp_arrays *b, double number);
const fp_array *fp_whole(fp_arrays *b, fp_expr size);
const fp_array *fp_positions(fp_arrays *b, const fp_extents *shape, fp_axis_source along);

/* Operands are stretched to the shape of the largest. Those that the primitive lacks are NULL. */
const fp_array *fp_map(fp_arrays *b, fp_primitive primitive, const fp_array *first,
                       const fp_array *second, const fp_array *third);

#define FP_MAP1(b, primitive, p) fp_map(b, FP_DO_##primitive, p, NULL, NULL)
#define FP_MAP2(b, primitive, p, q) fp_map(b, FP_DO_##primitive, p, q, NULL)
#define FP_CHOOSE(b, test, p, q) fp_map(b, FP_DO_CHOOSE, test, p, q)

/* `sources` has an entry for each axis of `array`, and is copied. */
const fp_array *fp_view(fp_arrays *b, const fp_array *array, const fp_extents *shape,
                        const fp_axis_source *sources);
/* The same, but `axis` is read where `positions`, which has that shape, say. */
const fp_array *fp_pick(fp_arrays *b, const fp_array *array, const fp_axis_source *sources,
                        int axis, const fp_array *positions);
/* Fills `sources` for a view that changes nothing. */
void fp_same_axes(fp_axis_source sources[FP_MAX_RANK]);

/* Broadcasts. */
const fp_array *fp_stretch(fp_arrays *b, const fp_array *array, const fp_extents *shape);
const fp_array *fp_reshape(fp_arrays *b, const fp_array *array, const fp_extents *shape);
const fp_array *fp_permute(fp_arrays *b, const fp_array *array, const int *perm);
const fp_array *fp_concatenate(fp_arrays *b, const fp_array *first, const fp_array *second,
                               int axis);
const fp_array *fp_fold_axes(fp_arrays *b, fp_folding_kind folding, const fp_array *array,
                             fp_axes axes);
/* The operands are stretched over the batch axes of `shape`. */
const fp_array *fp_multiply(fp_arrays *b, const fp_array *left, const fp_array *right,
                            const fp_extents *shape);

#endif
