/* A kernel's schedule for a CPU: nests of statements over vectors.
 *
 *   tile.c     arrays -> arrays      wide matmuls in strips; what is stored before it is repeated
 *   matmuls.c  arrays -> values      a matmul's operands and result, in scratch
 *   streaming.c  the same, for a few rows: in memory, and the right operand where it lies
 *   convolutions.c  the same, for convolutions: see convolutions.h
 *   schedule/  values -> statements  which loops, in which order, and what is kept between them
 *   emit/      statements -> C */
#ifndef FP_BACKENDS_CPU_SCHEDULE_H
#define FP_BACKENDS_CPU_SCHEDULE_H

#include "kernel/lower/lowering.h"

/* Multiplies a block of rows by a whole matrix, each first written to scratch. */
typedef struct {
    uint32_t row_variable;
    fp_expr depth, width;
    uint32_t left, right, result; /* buffers */
    fp_stores left_stores, right_stores;
    fp_stores transposed_stores; /* the right ones again, where they lie in the transpose */
} fp_block_matmul;

/* How a streamed right operand is read. The last three are quantised. */
typedef enum { FP_BY_ROWS, FP_BY_COLUMNS, FP_BY_NIBBLES, FP_BY_ROUNDING, FP_BY_BYTES } fp_layout;

/* Those of their functions in runtime/. */
extern const char *const fp_layout_names[];

/* A stack of matmuls that runtime/streaming.h works out, after the nests of `wave`. */
typedef struct {
    fp_expr rows, depth, width;
    uint32_t left, result; /* dense buffers */
    fp_access right;
    fp_layout layout;
    fp_expr pitch;
    double factor;
    fp_loops stack;
    uint32_t past; /* the buffer from which it copies the first lines on the right, or FP_NONE */
    fp_expr past_lines;
    uint32_t scales, zeros, left_zero; /* buffers, or FP_NONE */
    uint32_t block;
    bool zeros_by_column;
    uint32_t wave;
} fp_streamed_matmul;

typedef struct fp_convolution fp_convolution;

/* How many rows of a matmul are worked on at once. */
enum { FP_MATMUL_ROWS = 24 };
/* The variable of role FP_VARIABLE_TILE. */
enum { FP_ROW_IN_BLOCK = 0 };

/* ---- Statements ------------------------------------------------------------------------------ */

typedef enum {
    FP_DEFINE,          /* `value`; it is also stored at `access`, if there is one */
    FP_LOAD,            /* `value`, from `access` */
    FP_STORE,           /* `value`, at `access` */
    FP_PREFETCH,        /* `access`, which may lie past the end of its buffer */
    FP_START_REDUCTION, /* these three make `value` */
    FP_FEED_REDUCTION,
    FP_FINISH_REDUCTION,
    FP_OPEN_LOOP,    /* `loop` */
    FP_OPEN_VECTORS, /* `loop`, a vector at a time */
    FP_OPEN_ROWS,    /* each row of the block */
    FP_OPEN_ONCE,    /* unless only steady loops have moved since the step before */
    FP_CLOSE,
    FP_TRANSPOSE,    /* `matrix`, from `source` to `access` */
    FP_CLEAR_MARGIN, /* of `matrix`, at `access` */
    FP_LOOK_AHEAD,   /* has the matmul `value` fetch `matrix` as it is one step of `loop` on */
    FP_MULTIPLY,     /* the matmul `value`: `source` times `right` gives `matrix`, at `access` */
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
    /* Of a matmul, if any: what is added to its rows. With no buffer, a row's last column in use.
     */
    fp_access mask;
    fp_expr mask_pitch;
} fp_statement;

typedef FP_VEC(fp_statement) fp_statements;

/* Threads share out the steps of the outer loops. */
typedef struct {
    fp_loops outer;
    /* One outer loop may go `block` steps at a time. It is the last, but for `after_block` more. */
    uint32_t block, after_block;
    /* With matmuls: how many of the last outer loops leave the copied operands as they are. */
    uint32_t steady_loops;
    fp_expr work;    /* vector instructions times lanes, for one step */
    bool is_clipped; /* that step is no longer than its loop, even where a block is */
    fp_statements body;
    const fp_streamed_matmul *matmul;  /* in place of all that; or NULL */
    const fp_convolution *convolution; /* likewise */
} fp_nest;

static inline bool fp_is_blocked(const fp_nest *nest, uint32_t loop)
{
    return nest->block && loop + 1 + nest->after_block == nest->outer.count;
}

typedef struct {
    FP_VEC(fp_block_matmul) matmuls;
    FP_VEC(fp_streamed_matmul) streamed;
    FP_VEC(fp_convolution) convolutions;
    FP_VEC(fp_nest) nests;
    bool is_slow;          /* part of it works lane by lane, or its matmul is too narrow or deep */
    fp_expr rows_per_copy; /* of a lone matmul: how many share a right operand. Else unknown. */
    fp_expr excess_rows;   /* of streamed matmuls: above 0, blocks would be faster */
    const fp_kernel *thin; /* the same kernel, streamed, for the sizes that suit it; or NULL */
} fp_cpu_schedule;

static inline fp_cpu_schedule *fp_schedule_of(const fp_kernel *kernel)
{
    return kernel->schedule;
}

/* What runtime/launch.h has room for. */
enum { FP_MAX_BUFFERS = 128 };

/* ---- library.c ------------------------------------------------------------------------------- */

typedef enum { FP_ISA_BASELINE, FP_ISA_AVX2, FP_ISA_AVX512, FP_ISA_VNNI, FP_ISA_UNKNOWN } fp_isa;

/* That of $FUSEPLAN_ISA, or else the best that this CPU has. */
fp_isa fp_wanted_isa(void);

/* ---- instructions.c -------------------------------------------------------------------------- */

const char *fp_vector_type(fp_dtype dtype);
/* The C for a primitive, where $0 is its first operand, $n the number of lanes that may differ, and
 * `operand` the dtype of its last. NULL if there is none. */
const char *fp_vector_code(fp_primitive primitive, fp_dtype operand, fp_dtype result);
/* In vector instructions. */
int fp_vector_cost(fp_primitive primitive);
/* Obstructs a kernel that has an array which vectors cannot hold or compute. */
bool fp_check_instructions(fp_kernel *kernel);

/* ---- tile.c, matmuls.c, schedule/nests.c: the steps, in their order -------------------------- */

bool fp_cut_strips(fp_kernel *kernel); /* whether it cut any */
void fp_store_costly_arrays(fp_kernel *kernel);
fp_matmul_lowering fp_block_matmul_element;
void fp_stream_matmuls(fp_lowering *l);
void fp_schedule_nests(fp_kernel *kernel);

/* Sets the wave of a buffer that has been loaded from already. */
void fp_delay_buffer(fp_kernel *k, uint32_t buffer, uint32_t wave);
/* FP_NONE after an obstacle. */
uint32_t fp_add_scratch(fp_kernel *kernel, fp_expr rows, fp_expr pitch, bool has_margin);
/* The distance between rows of that length in scratch: whole panels of a matmul, and an odd number
 * of cache lines, so that a column does not fall into one set of the cache. */
fp_expr fp_pitch_of(fp_exprs *x, fp_expr length);

#endif
