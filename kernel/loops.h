/* The loop IR: one kernel, as nests of statements over vectors.
 *
 *   spell/     ops    -> arrays      what each op means
 *   lower/     arrays -> values      which element of what, as a function of loop variables
 *   schedule/  values -> statements  which loops, in which order, and what is kept between them
 *   emit/      statements -> C */
#ifndef FP_KERNEL_LOOPS_H
#define FP_KERNEL_LOOPS_H

#include "kernel/affine.h"
#include "kernel/group.h"
#include "kernel/primitive.h"

typedef enum {
    FP_VARIABLE_ROW,    /* variable 0: the row within a block of rows */
    FP_VARIABLE_OUTER,  /* tells the rows apart */
    FP_VARIABLE_INNER,  /* runs along a row */
    FP_VARIABLE_PICKED, /* an index that is data */
} fp_variable_role;

enum { FP_ROW_IN_BLOCK = 0 };

/* Loops of one role, depth and extent share a variable. That is how the passes over a row, and the
 * results of a group, come to share their values. */
typedef struct {
    fp_variable_role role;
    uint32_t place; /* its depth among the loops of its role, or the value that picks it */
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
    FP_BUFFER_SHARED,  /* lasts from one nest to a later one */
    FP_BUFFER_SCRATCH, /* of one thread, in one nest */
} fp_buffer_role;

typedef struct {
    fp_buffer_role role;
    fp_dtype dtype;
    uint32_t tensor;  /* of an operand or a result */
    fp_expr elements; /* of the others */
    uint32_t wave;    /* the first wave of nests that may read it */
    /* Of scratch: a whole vector may be read or written where only part of one is left. */
    bool has_margin;
} fp_buffer;

typedef struct {
    const fp_affine *at; /* NULL for no access */
    uint32_t buffer;
} fp_access;

typedef enum {
    FP_VALUE_LOAD,     /* of `access` */
    FP_VALUE_NUMBER,   /* `number` in each lane */
    FP_VALUE_POSITION, /* `access.at` itself */
    FP_VALUE_MAP,      /* the fp_primitive `how` */
    FP_VALUE_FOLD,     /* the fp_folding_kind `how`, of its operand over `row` */
    FP_VALUE_PICK,     /* its operand as an index, which sets a picked variable */
} fp_value_form;

/* A vector. One that does not vary along the vector loop has the same element in every lane. Equal
 * values are one, and operands have lower ids. */
typedef struct {
    fp_access access;
    const fp_loops *row;
    double number;
    uint32_t operands[3]; /* FP_NONE past the last */
    fp_expr extent;       /* of a pick */
    uint8_t form, how, lanes;

    fp_variables uses;
    uint32_t level; /* how many folds lead to it, one after another */
    uint32_t wave;  /* the latest among the buffers that it reads */
} fp_vector;

/* Writes `value` for each step of the loops. */
typedef struct {
    fp_loops outer, inner;
    uint32_t value;
    fp_access access;
    const fp_affine *turned; /* in a product's right operand: where it lies in the transpose */
} fp_store;

typedef FP_VEC(fp_store) fp_stores;

/* Multiplies a block of rows by a whole matrix, each first written to scratch. */
typedef struct {
    uint32_t row_variable;
    fp_expr depth, width;
    uint32_t left, right, result; /* buffers */
    fp_stores left_stores, right_stores;
} fp_block_product;

/* How many rows of a product are worked on at once. */
enum { FP_PRODUCT_ROWS = 24 };

/* ---- Statements ------------------------------------------------------------------------------ */

typedef enum {
    FP_DEFINE,     /* `value`; it is also stored at `access`, if there is one */
    FP_LOAD,       /* `value`, from `access` */
    FP_STORE,      /* `value`, at `access` */
    FP_PREFETCH,   /* `access`, which may lie past the end of its buffer */
    FP_START_FOLD, /* these three make `value` */
    FP_FEED_FOLD,
    FP_FINISH_FOLD,
    FP_OPEN_LOOP,    /* `loop` */
    FP_OPEN_VECTORS, /* `loop`, a vector at a time */
    FP_OPEN_ROWS,    /* each row of the block */
    FP_OPEN_ONCE,    /* unless only steady loops have moved since the step before */
    FP_CLOSE,
    FP_TRANSPOSE,    /* `matrix`, from `source` to `access` */
    FP_CLEAR_MARGIN, /* of `matrix`, at `access` */
    FP_LOOK_AHEAD,   /* has the product `value` fetch `matrix` as it is one step of `loop` on */
    FP_MULTIPLY,     /* the product `value`: `source` times `right` gives `matrix`, at `access` */
} fp_statement_kind;

typedef struct {
    fp_statement_kind kind;
    uint32_t value;
    fp_loop loop;
    uint32_t cost; /* of a vector loop: about how many instructions one step takes */
    fp_access access, source;
    struct {
        fp_expr rows, columns; /* FP_UNKNOWN stands for the rows of the block */
        fp_expr source_pitch, pitch;
    } matrix;
    uint32_t right; /* a buffer with the pitch of `matrix`, and `depth` rows */
    fp_expr depth;
} fp_statement;

typedef FP_VEC(fp_statement) fp_statements;

/* Threads share out the steps of the outer loops. */
typedef struct {
    fp_loops outer;
    /* One outer loop may go `block` steps at a time. It is the last, but for `after_block` more. */
    uint32_t block, after_block;
    /* With products: how many of the last outer loops leave the copied operands as they are. */
    uint32_t steady_loops;
    fp_expr work; /* vector instructions times lanes, for one step */
    fp_statements body;
} fp_nest;

static inline bool fp_is_blocked(const fp_nest *nest, uint32_t loop)
{
    return nest->block && loop + 1 + nest->after_block == nest->outer.count;
}

/* One size of a tensor, from which a symbol follows: the size is factor * symbol + offset. */
typedef struct {
    fp_expr symbol;
    uint32_t tensor;
    int axis;
    int64_t factor, offset;
} fp_symbol_source;

typedef struct {
    fp_arena *arena;
    fp_group group;

    const char *obstacle;  /* why the group has no kernel; then nothing below is complete */
    uint32_t culprit;      /* the node at fault, or FP_NONE */
    bool is_slow;          /* part of it works lane by lane, or its matmul is too narrow or deep */
    fp_expr rows_per_copy; /* of a lone product: how many share a right operand. Else unknown. */

    FP_VEC(fp_buffer) buffers;
    FP_VEC(fp_variable) variables;
    FP_VEC(fp_vector) values;
    fp_stores stores;
    FP_VEC(fp_block_product) products;
    FP_VEC(fp_nest) nests;
    fp_ids conditions;                /* fp_expr, each 0 when the operands fit */
    FP_VEC(fp_symbol_source) sources; /* if the group is ONNX: of every symbol that it needs */
} fp_loop_kernel;

/* A group that has no kernel is no error: it sets `obstacle`. All memory comes from `arena`. */
fp_status fp_make_kernel(fp_arena *arena, const fp_group *group, fp_loop_kernel *kernel);

/* ---- For the steps of fp_make_kernel --------------------------------------------------------- */

/* Keeps the first obstacle. Yields false. */
bool fp_obstruct(fp_loop_kernel *kernel, const char *obstacle);
/* Running out of memory stops the work as an obstacle does. */
bool fp_has_room(fp_loop_kernel *kernel, fp_status status);
bool fp_has_pick(const fp_loop_kernel *kernel, const fp_affine *position);
/* FP_NONE after an obstacle. */
uint32_t fp_add_buffer(fp_loop_kernel *kernel, fp_buffer buffer);
uint32_t fp_add_scratch(fp_loop_kernel *kernel, fp_expr rows, fp_expr pitch, bool has_margin);
/* The distance between rows of that length in scratch: whole panels of a product, and an odd number
 * of cache lines, so that a column does not fall into one set of the cache. */
fp_expr fp_pitch_of(fp_exprs *x, fp_expr length);

#endif
