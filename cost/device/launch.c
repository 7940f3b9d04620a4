/* Only operations that IEEE 754 rounds exactly appear here, and the build forbids contracting them,
 * so a time is the same on every machine. */
#include "cost/device/launch.h"

#include <math.h>

/* ---- The grid -------------------------------------------------------------------------------- */

static uint64_t at_least_one(uint64_t size)
{
    return size ? size : 1;
}

static double volume_of(const fp_grid *grid)
{
    return (double)grid->batch * (double)grid->m * (double)grid->n * (double)grid->k;
}

/* In a generated kernel, the routine's terms are those of its products, which copy only their right
 * operands. So an op never costs more beside a product than it would in a kernel of its own. */
static void set_products_apart(fp_grid *grid, double products)
{
    double multiply_adds = products * volume_of(grid);

    grid->other_operations = fmax(grid->flops - multiply_adds, 0);
    grid->flops = 2 * multiply_adds;
    grid->copied_bytes =
        fmin(grid->copied_bytes, multiply_adds / (double)grid->m * (double)grid->element_bytes);
}

fp_grid fp_grid_of(const fp_workload *work, uint64_t element_bytes, double flops_per_ns)
{
    fp_grid grid = {
        .work_class = work->work_class,
        .batch = 1,
        .m = 1,
        .n = 1,
        .k = 1,
        .flops = (double)(work->operations ? work->operations : work->flops),
        .runs = work->run ? work->output_elements / work->run : 0,
        .bytes = work->bytes_moved,
        .copied_bytes = (double)work->bytes_moved,
        .element_bytes = element_bytes,
        .flops_per_ns = flops_per_ns,
    };

    if (__builtin_mul_overflow(work->output_elements, grid.element_bytes, &grid.result_bytes) ||
        grid.result_bytes > grid.bytes)
        grid.result_bytes = grid.bytes;
    if (work->work_class == FP_WORK_MAP) {
        grid.n = at_least_one(work->output_elements);
    } else if (work->work_class == FP_WORK_REDUCE || work->work_class == FP_WORK_ROWS) {
        grid.m = at_least_one(work->rows);
        grid.k = at_least_one(work->row_length);
        /* The blocks of a split row exchange statistics, not results. */
        grid.result_bytes = grid.m < grid.bytes ? grid.m * grid.element_bytes : grid.bytes;
    } else {
        bool walks_keys = work->work_class == FP_WORK_ATTENTION;

        grid.batch = at_least_one(work->batch);
        grid.m = at_least_one(work->m);
        grid.n = at_least_one(walks_keys ? work->k : work->n);
        grid.k = at_least_one(walks_keys ? work->n : work->k);
        grid.has_epilogue = work->bias || work->activation;
        /* A chain has many products, and counts each multiply-add as two operations. */
        if (work->operations && work->work_class != FP_WORK_CONV)
            set_products_apart(&grid, 1 + walks_keys);
    }
    return grid;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

static double share_held(const fp_cache_level *cache, double working_set)
{
    if (working_set <= cache->kept_bytes)
        return 1;
    if (working_set >= cache->bytes)
        return 0;
    return (cache->bytes - working_set) / (cache->bytes - cache->kept_bytes);
}

double fp_share_cached(const fp_chip *chip, double working_set)
{
    uint32_t count = chip->cache_count;

    return count ? share_held(&chip->caches[count - 1], working_set) : 0;
}

/* Each level serves its share of what the smaller ones do not hold. */
static double ns_per_byte(const fp_chip *chip, double working_set)
{
    double ns = 0, left = 1;

    for (uint32_t i = 0; i < chip->cache_count; i++) {
        double served = left * share_held(&chip->caches[i], working_set);

        ns += served / chip->caches[i].bytes_per_ns;
        left -= served;
    }
    return ns + left / chip->bytes_per_ns;
}

static double memory_ns(const fp_chip *chip, const fp_behaviour *behaviour, double bytes,
                        double blocks)
{
    double in_flight = bytes * fmin(1, chip->units * behaviour->blocks_per_unit / blocks);
    double missed = behaviour->rereads * (1 - fp_share_cached(chip, in_flight));
    double cold = fmin(behaviour->uncached, 1);

    return bytes * ((1 - cold) * ns_per_byte(chip, bytes) + (cold + missed) / chip->bytes_per_ns) /
           behaviour->memory_efficiency;
}

/* Passes that overlap with nothing. */
static double passes_ns(const fp_chip *chip, const fp_behaviour *behaviour, const fp_grid *grid)
{
    double bytes = behaviour->copies * grid->copied_bytes;

    if (grid->has_epilogue)
        bytes += behaviour->epilogue_passes * (double)grid->result_bytes;
    return bytes * ns_per_byte(chip, (double)grid->bytes);
}

/* ---- Blocks ---------------------------------------------------------------------------------- */

static double bytes_per_step(const fp_grid *grid, const fp_tile *tile)
{
    double width = (double)grid->element_bytes;

    if (grid->work_class == FP_WORK_ATTENTION)
        return 2 * tile->n * tile->k * width; /* keys and values; the queries stay */
    if (grid->work_class == FP_WORK_MATMUL || grid->work_class == FP_WORK_CONV)
        return (tile->m + tile->n) * tile->k * width;
    return (double)grid->bytes / volume_of(grid) * tile->m * tile->n * tile->k;
}

static fp_launch divide(const fp_grid *grid, const fp_tile *tile, double split)
{
    double across = ceil((double)grid->n / tile->n);
    fp_launch launch = {
        .blocks = (double)grid->batch * ceil((double)grid->m / tile->m) * split,
        .steps = ceil((double)grid->k / (tile->k * split)),
        .tile = *tile,
    };

    /* A score needs a head's whole width, so one block walks it. */
    if (grid->work_class == FP_WORK_ATTENTION)
        launch.steps *= across;
    else
        launch.blocks *= across;
    launch.fill = volume_of(grid) / (launch.blocks * launch.steps * tile->m * tile->n * tile->k);
    return launch;
}

/* Two things that overlap take as long as the slower, and a fifth longer when they are alike. */
static double overlap(double a, double b)
{
    return sqrt(sqrt(a * a * a * a + b * b * b * b));
}

/* What the steps of one block take when it has the unit's arithmetic and loads to itself. */
static double block_work_ns(const fp_chip *chip, const fp_behaviour *behaviour, const fp_grid *grid,
                            const fp_launch *launch)
{
    const fp_tile *tile = &launch->tile;
    double rate = grid->flops_per_ns * behaviour->compute_efficiency / chip->units;
    double flops = grid->flops / volume_of(grid) * tile->m * tile->n * tile->k;

    return launch->steps *
           (flops / rate + bytes_per_step(grid, tile) / behaviour->unit_bytes_per_ns);
}

/* The queue of blocks at the busiest unit. */
static double blocks_ns(const fp_chip *chip, const fp_behaviour *behaviour, const fp_grid *grid,
                        const fp_launch *launch)
{
    double queue = ceil(launch->blocks / chip->units);
    double waves = fmax(1, queue / behaviour->blocks_per_unit);
    double step_ns = behaviour->step_ns + behaviour->miss_ns * (1 - launch->cached);
    double waiting = waves * launch->steps * step_ns;
    double working = queue * block_work_ns(chip, behaviour, grid, launch);

    return waves * behaviour->block_ns + overlap(waiting, working);
}

/* Partial results are written, and read back. */
static double combining_ns(const fp_chip *chip, const fp_behaviour *behaviour, const fp_grid *grid,
                           double split)
{
    double partial = split * (double)grid->result_bytes;

    return split > 1 ? behaviour->split_ns + 2 * partial * ns_per_byte(chip, partial) : 0;
}

static fp_launch try_launch(const fp_chip *chip, const fp_behaviour *behaviour, const fp_grid *grid,
                            const fp_tile *tile, double split)
{
    fp_launch launch = divide(grid, tile, split);

    launch.cached = fp_share_cached(chip, (double)grid->bytes) * fmax(1 - behaviour->uncached, 0);

    const double parts[] = {
        [FP_BOUND_LAUNCH] = behaviour->launch_ns,
        [FP_BOUND_BLOCKS] = blocks_ns(chip, behaviour, grid, &launch),
        [FP_BOUND_MEMORY] = memory_ns(chip, behaviour, (double)grid->bytes, launch.blocks),
        [FP_BOUND_SPLIT] = combining_ns(chip, behaviour, grid, split),
    };

    for (int bound = FP_BOUND_BLOCKS; bound <= FP_BOUND_SPLIT; bound++)
        if (parts[bound] > parts[launch.bound])
            launch.bound = (fp_launch_bound)bound;
    launch.ns = parts[FP_BOUND_LAUNCH] + overlap(parts[FP_BOUND_BLOCKS], parts[FP_BOUND_MEMORY]) +
                parts[FP_BOUND_SPLIT];
    return launch;
}

static bool fits_workspace(const fp_behaviour *behaviour, const fp_grid *grid, uint64_t split)
{
    return !behaviour->workspace_bytes || grid->result_bytes <= behaviour->workspace_bytes / split;
}

fp_launch fp_model_launch(const fp_chip *chip, const fp_behaviour *behaviour, const fp_grid *grid)
{
    fp_launch best = {.ns = INFINITY};

    for (uint32_t i = 0; i < behaviour->tile_count; i++) {
        const fp_tile *tile = &behaviour->tiles[i];

        for (uint64_t split = 1; split <= behaviour->max_split; split *= 2) {
            if (split > 1 && !fits_workspace(behaviour, grid, split))
                break;

            fp_launch launch = try_launch(chip, behaviour, grid, tile, (double)split);

            if (launch.ns < best.ns)
                best = launch;
            /* Splitting further would find no idle unit, or no step to share. */
            if (launch.blocks >= chip->units * behaviour->blocks_per_unit || launch.steps == 1)
                break;
        }
    }
    best.ns += passes_ns(chip, behaviour, grid) + behaviour->run_ns * (double)grid->runs +
               grid->other_operations / grid->flops_per_ns;
    return best;
}
