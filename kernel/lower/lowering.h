/* Finds the element of an array at a position that is a sum of loop variables.
 *
 * Positions never divide or branch. Where a reshape or a concatenation would need that, lowering
 * stops and asks for other loops; whoever made the loop in question changes it, and starts again.
 */
#ifndef FP_KERNEL_LOWER_LOWERING_H
#define FP_KERNEL_LOWER_LOWERING_H

#include "kernel/kernel.h"

/* An interned position for each axis. */
typedef struct {
    const fp_affine *at[FP_MAX_RANK];
} fp_index_tuple;

typedef struct {
    enum {
        FP_ASK_NOTHING,
        FP_ASK_SPLIT,   /* two nested loops, the inner one of extent `size` */
        FP_ASK_CUT,     /* two loops in turn, the first of extent `size` */
        FP_ASK_PROMOTE, /* an outer loop, since each of its steps is another row */
    } kind;
    uint32_t variable;
    fp_expr size;
} fp_request;

typedef struct fp_lowering fp_lowering;

/* How the elements of a matmul come about is for a back end to say, if it leaves any. */
typedef uint32_t fp_matmul_lowering(fp_lowering *l, const fp_array *matmul,
                                    const fp_index_tuple *index);

typedef struct {
    fp_matmul_lowering *matmul_element;
    /* Any result that can be cut into another's rows is stored with them, however short the parts.
     */
    bool joins_unlike_rows;
    bool scatters; /* the back end sees to it that such a result starts as its base */
    /* Comes before the results are stored, and may give arrays `homes`. May be NULL. */
    void (*prepare)(fp_lowering *l);
} fp_lowering_options;

/* Fills the kernel's buffers, variables, values and stores. False after an obstacle. */
bool fp_lower_kernel(fp_kernel *kernel, fp_lowering_options options);

struct fp_lowering {
    fp_kernel *kernel;
    fp_exprs *x;
    fp_lowering_options options;
    fp_request request;
    uint32_t attempts;
    bool sums_columns; /* a reduction takes the first axis, and leaves the last */
    uint32_t *homes;   /* by array: the buffer that holds all of it, or FP_NONE. May be NULL. */
    fp_pool positions, rows, values;
    fp_pool asked;     /* an array and an index... */
    fp_id_vec answers; /* ...and its value, or FP_NONE */
};

/* Part of an array, as loops over its axes from `first` on. */
typedef struct {
    fp_index_tuple first;
    uint32_t count;
    struct {
        int axis;
        fp_expr extent, step;
        bool is_outer;
    } loops[FP_MAX_LOOPS];
} fp_box;

typedef struct {
    fp_box box;
    fp_loops outer, inner;
    fp_index_tuple index;
    uint32_t value;
} fp_piece;

typedef FP_VEC(fp_piece) fp_pieces;

/* After an obstacle or a request, these yield FP_NONE or false. */

/* ---- values.c -------------------------------------------------------------------------------- */

/* Never NULL. */
const fp_affine *fp_intern_position(fp_lowering *l, const fp_affine *position);
const fp_affine *fp_origin(fp_lowering *l);
uint32_t fp_variable_id(fp_lowering *l, fp_variable variable);
/* Those that it steps by, and those that its gathered ones follow from. */
fp_variables fp_position_uses(const fp_lowering *l, const fp_affine *position);

/* A value of that form, with nothing else set. */
fp_loop_value fp_blank_value(fp_value_form form, fp_dtype dtype);
uint32_t fp_add_value(fp_lowering *l, const fp_loop_value *value);
uint32_t fp_add_load(fp_lowering *l, uint32_t buffer, const fp_affine *at);

/* Of an index into memory: dense if `strides` is NULL. */
const fp_affine *fp_address(fp_lowering *l, const fp_extents *shape, const fp_expr *strides,
                            const fp_index_tuple *index);

/* ---- positions.c ----------------------------------------------------------------------------- */

bool fp_ask(fp_lowering *l, fp_request request);
/* Asks for outer loops in place of the inner ones that these axes of the index use. */
bool fp_is_one_row(fp_lowering *l, const fp_index_tuple *index, int rank);
/* The index into the part of a reshape. */
bool fp_unreshape(fp_lowering *l, const fp_array *reshape, const fp_index_tuple *index,
                  fp_index_tuple *source);
/* Whether a position always lies at or past `boundary`, or always before it. */
bool fp_find_side(fp_lowering *l, const fp_affine *position, fp_expr boundary, bool *is_past);

/* ---- cover.c --------------------------------------------------------------------------------- */

/* Loops over all of `axes`. The other axes stay at `index`. */
bool fp_make_box(fp_lowering *l, const fp_extents *shape, fp_axes axes, const fp_index_tuple *index,
                 fp_box *box);
bool fp_split_loop(fp_lowering *l, fp_box *box, uint32_t loop, fp_expr inner);
/* Appends pieces that make up the box. Only with `may_promote` do they get outer loops. */
bool fp_cover(fp_lowering *l, const fp_array *array, fp_box box, bool may_promote,
              fp_pieces *pieces);

/* ---- elements.c, reductions.c, lower.c ------------------------------------------------------- */

uint32_t fp_lower_element(fp_lowering *l, const fp_array *array, const fp_index_tuple *index);
/* The position that an element of `positions` gives on an axis of that extent, or NULL. */
const fp_affine *fp_gathered_position(fp_lowering *l, const fp_array *positions, fp_expr extent,
                                      const fp_index_tuple *index);
uint32_t fp_operand_buffer(fp_lowering *l, uint32_t tensor);
/* Where the answer for this array and index is kept. False when out of memory. */
bool fp_find_answer(fp_lowering *l, const fp_array *array, const fp_index_tuple *index, int rank,
                    uint32_t *slot);
/* An array that reads a shared buffer, or NULL. */
const fp_array *fp_buffer_array(fp_lowering *l, uint32_t buffer, const fp_extents *shape);
uint32_t fp_reduced_element(fp_lowering *l, const fp_array *reduction, const fp_index_tuple *index);
/* Adds the stores that write all of an array, by the buffer's strides, and sets the buffer's wave.
 */
bool fp_fill_buffer(fp_lowering *l, const fp_array *array, uint32_t buffer);
/* Has an earlier wave write all of an array of f32, and gives an array that reads it back. */
const fp_array *fp_share_array(fp_lowering *l, const fp_array *array);

#endif
