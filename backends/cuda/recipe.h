/* What it takes to launch a kernel at any sizes. It refers to no graph, so it outlives its plan. */
#ifndef FP_BACKENDS_CUDA_RECIPE_H
#define FP_BACKENDS_CUDA_RECIPE_H

#include "ir/expr.h"

enum { FP_CUDA_MAX_BUFFERS = 64, FP_CUDA_MAX_NESTS = 32, FP_CUDA_MAX_SIZES = 256 };

/* One step in computing the kernel's sizes on the host. A "size" below is the index of a step. */
typedef struct {
    enum { FP_SIZE_CONSTANT, FP_SIZE_SYMBOL, FP_SIZE_COMPUTED } kind;
    int op;         /* of an fp_expr_step */
    uint32_t a, b;  /* its operands */
    int64_t number; /* a constant, or the position of a symbol among the arguments */
} fp_size_step;

typedef enum {
    FP_SCHEDULE_MAP,       /* each thread takes a few neighbouring elements */
    FP_SCHEDULE_TILE,      /* the same, with operands that lie along another axis */
    FP_SCHEDULE_ROWS,      /* reductions along the axis that is contiguous */
    FP_SCHEDULE_COLUMNS,   /* reductions across it */
    FP_SCHEDULE_ATTENTION, /* a row is a bundle of queries, which sweeps their keys */
} fp_cuda_schedule_kind;

extern const char *const fp_cuda_schedule_names[];

/* A nest's blocks run beside those of the other nests of its wave, in one launch. */
typedef struct {
    fp_cuda_schedule_kind kind;
    uint32_t wave;
    uint32_t most_lanes;   /* that make 16 bytes of its narrowest floats */
    uint32_t rows, length; /* sizes: how many rows, and the longest sweep over one */
    /* Sizes. Of a tiled nest, whose `rows` then counts its planes; or of the widest head of an
     * attention, and of the floats that a slice leaves for a row. */
    uint32_t width, height;
    uint32_t cell_bytes; /* of shared memory: for each element of a tile, or of a reduction */
    uint32_t reductions, phases;
    uint32_t kept; /* how many values a later sweep takes from an earlier one */
    /* The nest over columns that this one may carry, or the one over rows that may carry this; or
     * FP_NONE. The former then need not read `common_bytes` for each element. */
    uint32_t partner, common_bytes;
} fp_nest_outline;

/* A nest moves several elements of a buffer at once only if they divide this size. */
typedef struct {
    uint32_t nest, buffer, size;
} fp_alignment;

typedef struct {
    uint32_t span; /* a size: the elements from its first to its last */
    uint32_t element_bytes;
    uint32_t base; /* the buffer whose elements it starts with, or FP_NONE */
} fp_buffer_outline;

typedef struct {
    FP_VEC(fp_size_step) sizes;
    fp_id_vec conditions; /* sizes that are 0 when the operands fit */
    /* Results and operands, as the caller gives them; then those in the workspace. */
    FP_VEC(fp_buffer_outline) buffers;
    uint32_t given_buffers, symbol_count, wave_count;
    /* It may be launched while the kernel before it still runs, since each thread waits for that
     * one before it reads or writes. */
    bool starts_early;
    FP_VEC(fp_nest_outline) nests;
    FP_VEC(fp_alignment) alignments;
    FP_VEC(fp_alignment) runs; /* sizes that a nest's lanes have to divide, whatever the buffer */
} fp_cuda_recipe;

/* Moves its lists into that arena. */
fp_status fp_keep_recipe(fp_arena *arena, fp_cuda_recipe *recipe);

/* Fills an entry for each of its sizes. False if the operands do not fit one another. */
bool fp_compute_sizes(const fp_cuda_recipe *recipe, const int64_t *symbols, int64_t *sizes);

#endif
