/* The kernel IR: what a group of nodes computes, on no device.
 *
 *   ops/    nodes  -> arrays  what each op means
 *   lower/  arrays -> values  which element of what, as a function of loop variables
 *
 * A back end may rewrite the arrays, lowers them, and schedules the values. */
#ifndef FP_KERNEL_KERNEL_H
#define FP_KERNEL_KERNEL_H

#include "kernel/loops.h"

enum { FP_MAX_KERNEL_NODES = 128, FP_MAX_KERNEL_RESULTS = 32 };

/* The nodes that one kernel is to stand for. */
typedef struct {
    const fp_graph *graph;
    fp_ids members; /* in topological order */
    fp_ids results; /* the tensors that it writes */
} fp_group;

typedef struct fp_op_builder fp_op_builder;

/* Returns the node's first result, or NULL for an op that is not its own. */
typedef const fp_array *fp_op_rule(fp_op_builder *b);

/* Where the runtime that a kernel stands in for differs from PyTorch. */
typedef struct {
    bool empty_mean_is_zero;
    bool lacks_expm1;
    fp_op_rule *rule; /* comes before those of ops/; may be NULL */
} fp_numerics;

/* Start from the first three fields. A group that has no kernel is no error: it sets `obstacle`. */
struct fp_kernel {
    fp_arena *arena; /* holds all of it */
    fp_exprs *x;
    fp_group group;

    const char *obstacle; /* why the group has no kernel; then nothing below is complete */
    uint32_t node;        /* the one being built, or else at fault for the obstacle; or FP_NONE */

    FP_VEC(const fp_array *) arrays; /* by id; each comes after its parts */
    const fp_array *results[FP_MAX_KERNEL_RESULTS];
    fp_id_vec conditions; /* fp_expr, each 0 when the operands fit */

    FP_VEC(fp_buffer) buffers; /* the results come first */
    FP_VEC(fp_variable) variables;
    FP_VEC(fp_loop_value) values;
    fp_stores stores;

    void *schedule; /* the back end's own */
};

/* Makes the arrays. */
void fp_build_kernel(fp_kernel *kernel, const fp_numerics *numerics);

/* Makes each array anew from its new parts, and puts what `rule` returns in its place. */
typedef const fp_array *fp_array_rule(fp_kernel *kernel, const fp_array *array, void *context);
void fp_rewrite_arrays(fp_kernel *kernel, fp_array_rule *rule, void *context);

/* A broken rule of array.h or loops.h is FP_ERR_INTERNAL, and names the array or the value. */
fp_status fp_verify_kernel(const fp_kernel *kernel, fp_error *error);

/* The arrays that the results need, one on a line, each line after `prefix`. */
void fp_print_kernel(const fp_kernel *kernel, const char *prefix, fp_text *out);

/* Whether a buffer of a lowered kernel may be given the address of another. */
bool fp_may_overlap(const fp_kernel *kernel, uint32_t buffer);
/* The buffer whose elements a result starts with, if that is a scatter; else FP_NONE. */
uint32_t fp_base_buffer(const fp_kernel *kernel, uint32_t result);
/* Sets, by result, a bit for each operand whose address it may be given. */
fp_status fp_find_overwritable(const fp_kernel *kernel, uint64_t *by_result);

/* Keeps the first obstacle. Yields false. */
bool fp_obstruct(fp_kernel *kernel, const char *obstacle);
/* Running out of memory stops the work as an obstacle does. */
bool fp_has_room(fp_kernel *kernel, fp_status status);
/* The first array with one of those dtypes; or NULL. */
const fp_array *fp_first_array_of(const fp_kernel *kernel, uint32_t dtypes);
/* Whether part of the position is data. */
bool fp_is_gathered(const fp_kernel *kernel, const fp_affine *position);
/* FP_NONE after an obstacle. */
uint32_t fp_add_buffer(fp_kernel *kernel, fp_buffer buffer);
/* Appends the tensors that it reads, in the order of its buffers. */
fp_status fp_list_operands(const fp_kernel *kernel, fp_arena *arena, fp_id_vec *tensors);

#endif
