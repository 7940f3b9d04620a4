/* A kernel's stores, grouped into nests that a grid of blocks can run.
 *
 * A nest works row by row, in stages. Each stage sweeps the row, feeds reductions and stores what
 * is ready; the next stage may use those reductions. A map is one row with no reduction. */
#ifndef FP_BACKENDS_CUDA_SCHEDULE_H
#define FP_BACKENDS_CUDA_SCHEDULE_H

#include "backends/cuda/layout.h"
#include "kernel/backend.h"

enum { FP_CUDA_THIN_ROWS = 16 }; /* the most rows of a product, or queries of an attention */

/* Loops that threads share out as one range. */
typedef struct {
    fp_loops lowered;
    /* Those that every access runs through as one are merged, and the variable of the outer is 0.
     * The last runs fastest. A tile's height comes before it. */
    fp_loops merged;
    fp_variables variables;
} fp_space;

typedef struct {
    uint32_t space, stage;
    fp_id_vec reductions, stores;
    /* What those take that varies along the row: what an earlier sweep has worked out, and what
     * none has. Both ascend. */
    fp_id_vec repeated, fresh;
} fp_row_sweep;

typedef struct {
    fp_space rows;
    FP_VEC(fp_space) spaces;
    FP_VEC(fp_row_sweep) sweeps; /* by stage */
    fp_id_vec stores;
    fp_id_vec values; /* all that it needs, ascending */
    fp_id_vec turned; /* the loads that go through a tile */
    uint32_t stage_count;
    fp_nest_outline outline;
} fp_cuda_nest;

/* A tensor of [batch, heads, positions, elements]. */
typedef struct {
    uint32_t buffer; /* or FP_NONE */
    fp_expr strides[4];
} fp_cuda_heads;

enum {
    FP_HEADS_QUERY,
    FP_HEADS_KEY,
    FP_HEADS_VALUE,
    FP_HEADS_MASK,
    FP_HEADS_RESULT,
    FP_HEADS_COUNT
};

/* See runtime/attention.cuh. */
typedef struct {
    fp_cuda_heads tensors[FP_HEADS_COUNT];
    fp_expr batch, heads, length; /* of the keys */
    int64_t copies, queries, bundle, bundles, width, value_width;
    double scale;
    bool zero_if_masked;
} fp_cuda_attention;

typedef struct {
    FP_VEC(fp_cuda_nest) nests;  /* by wave */
    fp_cuda_attention attention; /* if that is its one nest, which then has no values */
    fp_cuda_recipe recipe;
    fp_id_vec sizes;   /* the fp_expr of each of the recipe's */
    fp_id_vec symbols; /* fp_expr, in the order of the arguments */
    fp_id_vec slots;   /* by buffer: its place in the recipe */
} fp_cuda_schedule;

static inline fp_cuda_schedule *fp_cuda_schedule_of(const fp_kernel *kernel)
{
    return kernel->schedule;
}

/* ---- products.c ------------------------------------------------------------------------------ */

/* Leaves the arrays with no matmul, or gives an obstacle. */
void fp_restate_products(fp_kernel *kernel);

/* ---- attention.c ----------------------------------------------------------------------------- */

/* NULL if the group has none. */
const fp_node *fp_attention_node(const fp_kernel *kernel);
/* Gives a kernel that has one its buffers and its nest, or an obstacle. */
void fp_schedule_attention(fp_kernel *kernel);

/* ---- nests.c --------------------------------------------------------------------------------- */

void fp_find_cuda_nests(fp_kernel *kernel);
/* The access of a value, or past the last of those, of a store; NULL if it has none. The count is
 * that of the nest's values and stores together. */
const fp_access *fp_nest_access(const fp_kernel *kernel, const fp_cuda_nest *nest, uint32_t i);
bool fp_varies_along_row(const fp_cuda_nest *nest, const fp_loop_value *value);

/* ---- axes.c ---------------------------------------------------------------------------------- */

/* Merges its loops, orders them, and picks its kind of schedule. */
void fp_arrange_axes(fp_kernel *kernel, fp_cuda_nest *nest);
/* The variable along which a thread's lanes lie, in that space or with NULL outside any; or
 * FP_NONE. */
uint32_t fp_lane_variable(const fp_cuda_nest *nest, const fp_space *space);
/* Whether the lanes along that variable are neighbours in memory. */
bool fp_has_adjacent_lanes(const fp_kernel *kernel, const fp_affine *at, uint32_t lane);
fp_expr fp_loops_product(fp_exprs *x, const fp_loops *loops, uint32_t count);

/* ---- carry.c --------------------------------------------------------------------------------- */

/* Pairs each nest over columns with one over the same tensors' rows, if there is one. */
void fp_find_carriers(fp_kernel *kernel);
/* Whether a value of a sweep over that space is a load that the carrier's first sweep has too. */
bool fp_is_common_load(const fp_kernel *kernel, const fp_cuda_nest *carrier,
                       const fp_cuda_nest *carried, const fp_space *space, uint32_t value);

/* ---- outline.c ------------------------------------------------------------------------------- */

void fp_make_recipe(fp_kernel *kernel);

/* ---- emit.c ---------------------------------------------------------------------------------- */

/* The `__global__` function of one wave. */
void fp_emit_wave(const fp_kernel *kernel, uint32_t wave, fp_text *out);
void fp_name_cuda_kernel(const fp_kernel *kernel, fp_text *out);

/* ---- describe.c ------------------------------------------------------------------------------ */

/* The values of its symbols. False if one has none. */
bool fp_cuda_symbols_at(const fp_kernel *kernel, fp_subst *sizes, int64_t *symbols);
/* These two are entries of fp_backend. */
fp_kernel_work fp_cuda_describe(const fp_kernel *kernel, fp_subst *sizes);
void fp_cuda_print(const fp_kernel *kernel, const char *prefix, fp_text *out);

#endif
