/* The lower level of the kernel IR: which element of what, as a function of loop variables. The
 * order of the loops, and what is kept between them, is for a back end to schedule. */
#ifndef FP_KERNEL_LOOPS_H
#define FP_KERNEL_LOOPS_H

#include "kernel/affine.h"
#include "kernel/array.h"

typedef enum {
    FP_VARIABLE_TILE,     /* a back end's own: the row within a block of rows */
    FP_VARIABLE_OUTER,    /* tells the rows apart */
    FP_VARIABLE_INNER,    /* runs along a row */
    FP_VARIABLE_GATHERED, /* an index that is data */
} fp_variable_role;

/* Loops of one role, depth and extent share a variable. That is how the passes over a row, and the
 * results of a group, come to share their values. */
typedef struct {
    fp_variable_role role;
    uint32_t place; /* its depth among the loops of its role, or the value that gives it */
    fp_expr extent;
} fp_variable;

typedef struct {
    uint32_t variable;
    fp_expr extent;
} fp_loop;

/* Outermost first. The unused ones are zero. */
typedef struct {
    uint32_t count;
    fp_loop items[FP_MAX_LOOPS];
} fp_loops;

typedef enum {
    FP_BUFFER_OPERAND,
    FP_BUFFER_RESULT,
    FP_BUFFER_SHARED,  /* lasts from one wave to a later one */
    FP_BUFFER_SCRATCH, /* a back end's own */
} fp_buffer_role;

typedef struct {
    fp_buffer_role role;
    fp_dtype dtype;
    uint32_t tensor;  /* of an operand or a result */
    fp_expr elements; /* of the others */
    uint32_t wave;    /* the first wave of stores that may read it */
    /* Of scratch: a whole vector may be read or written where only part of one is left. */
    bool has_margin;
    const fp_expr *strides; /* of the array whose home it is; NULL if that lies densely */
} fp_buffer;

typedef struct {
    const fp_affine *at; /* NULL for no access */
    uint32_t buffer;
} fp_access;

typedef enum {
    FP_VALUE_LOAD,     /* of `access` */
    FP_VALUE_CONSTANT, /* `number` */
    FP_VALUE_IOTA,     /* `access.at` itself */
    FP_VALUE_MAP,      /* the fp_primitive `how` */
    FP_VALUE_REDUCE,   /* the fp_reduction `how`, of its operand over `row` */
    FP_VALUE_INDEX,    /* its operand as an index, which sets a gathered variable */
} fp_value_form;

/* Equal values are one, and operands have lower ids. */
typedef struct {
    fp_access access;
    const fp_loops *row;
    double number;
    uint32_t operands[3]; /* FP_NONE past the last */
    fp_expr extent;       /* of an index */
    uint8_t form, how, dtype;

    fp_variables uses;
    uint32_t level; /* how many reductions lead to it, one after another */
    uint32_t wave;  /* the latest among the buffers that it reads */
} fp_loop_value;

/* Writes `value` for each step of the loops. */
typedef struct {
    fp_loops outer, inner;
    uint32_t value;
    fp_access access;
} fp_store;

typedef FP_VEC(fp_store) fp_stores;

#endif
