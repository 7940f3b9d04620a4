/* How a nest's threads are laid out depends on its sizes, so that is chosen at each launch. A
 * kernel's text leaves it open, and is compiled once for each layout that occurs. */
#ifndef FP_BACKENDS_CUDA_LAYOUT_H
#define FP_BACKENDS_CUDA_LAYOUT_H

#include "backends/cuda/recipe.h"

enum { FP_KEYS_AT_ONCE = 4 }; /* that a team of an attention loads */

/* How blocks share a nest's rows. */
typedef enum {
    FP_ROWS_WHOLE,
    FP_ROWS_SPLIT,   /* each into slices */
    FP_ROWS_WALKED,  /* a block takes many in turn, and sums a slice of its partner's columns */
    FP_ROWS_CARRIED, /* split, and its partner sweeps the slices */
} fp_row_sharing;

/* The arguments of a template of runtime/schedules.cuh. */
typedef struct {
    uint16_t lanes;
    uint16_t team;    /* threads to a row; or a tile's width */
    uint16_t steps;   /* that a thread takes, or 0 for as many as it needs; or a tile's height */
    uint16_t sharing; /* an fp_row_sharing */
    uint64_t aligned; /* bit i: buffer i takes a thread's lanes in one piece */
} fp_nest_layout;

/* All that tells the compiled forms of one wave apart. What it does not use is zero. */
typedef struct {
    uint32_t block; /* threads */
    uint16_t shared_bytes;
    uint16_t is_wide; /* indices have 64 bits */
    fp_nest_layout nests[FP_CUDA_MAX_NESTS];
} fp_cuda_variant;

typedef struct {
    fp_cuda_variant variant;
    uint32_t first_nest, nest_count;
    uint32_t phases; /* a launch for each */
    struct {
        int64_t blocks; /* for each slice */
        int64_t slices;
        uint64_t partials; /* where those lie in the workspace */
    } grids[FP_CUDA_MAX_NESTS];
    uint64_t workspace; /* the bytes that it and the shared buffers need */
} fp_wave_layout;

/* Where a buffer past the given ones lies in the workspace. */
uint64_t fp_workspace_offset(const fp_cuda_recipe *recipe, const int64_t *sizes, uint32_t buffer);

/* `addresses` are those of the given buffers, or NULL if they are taken to be aligned. They change
 * how elements are moved, and never the order in which they are summed. */
void fp_lay_out_wave(const fp_cuda_recipe *recipe, uint32_t wave, const int64_t *sizes,
                     const int64_t *addresses, fp_wave_layout *layout);

/* Of the wave's nest `i`, in that phase. */
int64_t fp_blocks_in_phase(const fp_cuda_recipe *recipe, const fp_wave_layout *layout, uint32_t i,
                           uint32_t phase);

#endif
