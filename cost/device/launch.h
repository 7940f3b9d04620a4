/* The time of one launch on a parallel device. docs/targets.md states the model.
 *
 * launch.c needs nothing else of the library, so that bench/fit fits this very code. */
#ifndef FP_COST_DEVICE_LAUNCH_H
#define FP_COST_DEVICE_LAUNCH_H

#include "cost/workload.h"

enum { FP_MAX_CACHES = 4, FP_MAX_TILES = 12 };

/* It holds all of a working set up to `kept_bytes`, and none of one from `bytes` on. */
typedef struct {
    double kept_bytes, bytes, bytes_per_ns;
} fp_cache_level;

typedef struct {
    double units, bytes_per_ns;
    fp_cache_level caches[FP_MAX_CACHES]; /* smallest first */
    uint32_t cache_count;
} fp_chip;

/* A block makes m by n results, and walks k of their terms at each step. */
typedef struct {
    double m, n, k;
} fp_tile;

/* How a routine runs. It takes whichever of its tiles and splits is fastest. */
typedef struct {
#define FP_TERM(name, ...) double name;
#include "cost/device/terms.def"
#undef FP_TERM
    fp_tile tiles[FP_MAX_TILES];
    uint32_t tile_count;
    uint64_t max_split;       /* the most blocks that share the k of one tile */
    uint64_t workspace_bytes; /* that the partial results of a split must fit; 0 for no limit */
} fp_behaviour;

/* Any work as `batch` times m by n results of k terms each. No size is 0. */
typedef struct {
    fp_work_class work_class;
    uint64_t batch, m, n, k;
    uint64_t bytes, result_bytes, element_bytes;
    double flops, copied_bytes;
    double other_operations; /* of a generated kernel, beside its products */
    uint64_t runs;           /* of a broadcast or a transpose: how many innermost loops it starts */
    double flops_per_ns;     /* the device's, for this class and dtype */
    bool has_epilogue;
} fp_grid;

/* The largest part of a launch's time. */
typedef enum {
    FP_BOUND_LAUNCH,
    FP_BOUND_BLOCKS, /* the queue of blocks at the busiest unit */
    FP_BOUND_MEMORY,
    FP_BOUND_SPLIT, /* combining the partial results */
} fp_launch_bound;

typedef struct {
    double ns;
    fp_launch_bound bound;
    double blocks, steps; /* of each block */
    double fill;          /* the share of the tiles' volume that is work, not padding */
    double cached;        /* the share of its bytes that a cache holds */
    fp_tile tile;
} fp_launch;

/* The share of so many bytes that the largest cache holds. */
double fp_share_cached(const fp_chip *chip, double working_set);

fp_grid fp_grid_of(const fp_workload *work, uint64_t element_bytes, double flops_per_ns);

fp_launch fp_model_launch(const fp_chip *chip, const fp_behaviour *behaviour, const fp_grid *grid);

#endif
