/* Lets the fit evaluate the planner's own model of a launch, many thousands of times a second. Each
 * argument is an array of doubles, laid out as model.py builds it. */
#include "cost/device/launch.h"

const char *term_name(unsigned index);
void time_launches(const double *chip, const double *behaviour, const double *grids, unsigned count,
                   double *ns);

/* In the order that time_launches takes them; then NULL. */
const char *term_name(unsigned index)
{
    static const char *const names[] = {
#define FP_TERM(name, ...) #name,
#include "cost/device/terms.def"
#undef FP_TERM
        NULL};

    return names[index];
}

static double take(const double **next)
{
    return *(*next)++;
}

static fp_chip take_chip(const double *next)
{
    fp_chip chip = {.units = take(&next)};

    chip.bytes_per_ns = take(&next);
    chip.cache_count = (uint32_t)take(&next);
    for (uint32_t i = 0; i < chip.cache_count; i++, next += 3)
        chip.caches[i] = (fp_cache_level){next[0], next[1], next[2]};
    return chip;
}

static fp_behaviour take_behaviour(const double *next)
{
    fp_behaviour behaviour = {.max_split = (uint64_t)take(&next)};

    behaviour.workspace_bytes = (uint64_t)take(&next);
    behaviour.tile_count = (uint32_t)take(&next);
    for (uint32_t i = 0; i < behaviour.tile_count; i++, next += 3)
        behaviour.tiles[i] = (fp_tile){next[0], next[1], next[2]};
#define FP_TERM(name, unset, least)                                                                \
    behaviour.name = *next < 0 ? (unset) : *next;                                                  \
    next++;
#include "cost/device/terms.def"
#undef FP_TERM
    return behaviour;
}

static fp_grid take_grid(const double **next)
{
    fp_workload work = {.work_class = (fp_work_class)take(next)};
    uint64_t *counts[] = {
        &work.flops, &work.bytes_moved, &work.operations, &work.run, &work.output_elements,
        &work.rows,  &work.row_length,  &work.batch,      &work.m,   &work.n,
        &work.k};

    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        *counts[i] = (uint64_t)take(next);
    work.bias = take(next) != 0;
    work.activation = take(next) != 0;

    uint64_t element_bytes = (uint64_t)take(next);

    return fp_grid_of(&work, element_bytes, take(next));
}

void time_launches(const double *chip, const double *behaviour, const double *grids, unsigned count,
                   double *ns)
{
    fp_chip device = take_chip(chip);
    fp_behaviour routine = take_behaviour(behaviour);

    for (unsigned i = 0; i < count; i++) {
        fp_grid grid = take_grid(&grids);

        ns[i] = fp_model_launch(&device, &routine, &grid).ns;
    }
}
