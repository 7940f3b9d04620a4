#include "cost/profile/samples.h"

#include <stdlib.h>
#include <string.h>

#include "cost/profile/fields.h"

enum { MAX_KEY_WORDS = 40 };

typedef FP_VEC(double) time_vec;

fp_status fp_add_sample(fp_arena *arena, fp_samples *samples, const fp_device *device,
                        const fp_workload *work, double nanoseconds)
{
    uint64_t key[MAX_KEY_WORDS] = {(uintptr_t)device, (uintptr_t)work->kind, work->op,
                                   work->work_class, work->dtype};
    size_t length = 5;

    for (const fp_work_field *field = fp_work_fields; field->name; field++)
        key[length++] = fp_work_field_value(work, field);

    uint32_t launch = fp_pool_intern(arena, &samples->keys, key, length * sizeof *key);

    FP_TRY(fp_arena_status(arena));
    if (launch == samples->launches.count)
        FP_TRY(FP_PUSH(arena, &samples->launches,
                       ((fp_measurement){device, fp_cell_of(work), *work})));
    samples->launches.items[launch].samples++;
    return FP_PUSH(arena, &samples->samples, ((fp_sample){launch, nanoseconds}));
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The lower of two neighbours, so that the one slowest sample is never the p95. */
static void set_quantiles(fp_measurement *measured, double *times, size_t count)
{
    qsort(times, count, sizeof *times, compare_times);
    measured->median_ns = times[(count - 1) / 2];
    measured->p95_ns = times[(count - 1) * 95 / 100];
    measured->samples = count;
}

/* The launch of the middle sample, of launches in order of effort. */
static fp_measurement typical_launch(const fp_measurement *launches, uint32_t count)
{
    uint64_t total = 0, seen = 0;
    uint32_t at = 0;

    for (uint32_t i = 0; i < count; i++)
        total += launches[i].samples;
    while (2 * (seen += launches[at].samples) < total)
        at++;
    return launches[at];
}

/* A cell's samples, as they are and as if each were of the typical launch. */
typedef struct {
    time_vec plain, scaled;
} cell_times;

/* Launches differ by up to 2× on each axis of a cell. Their times follow their effort, unless they
 * are all overhead: whichever reading leaves the smaller spread is the truer one. */
static void sum_up(fp_measurement *measured, const cell_times *times)
{
    fp_measurement plain = *measured;

    set_quantiles(&plain, times->plain.items, times->plain.count);
    set_quantiles(measured, times->scaled.items, times->scaled.count);
    if (plain.p95_ns / plain.median_ns < measured->p95_ns / measured->median_ns ||
        !fp_is_time(measured->median_ns) || !fp_is_time(measured->p95_ns))
        *measured = plain;
}

static int compare_with_cell(const void *launch, const void *cell)
{
    return fp_compare_cells(launch, cell);
}

static fp_status list_cells(fp_arena *arena, const fp_samples *samples, fp_measurement_vec *cells)
{
    fp_measurement_vec sorted = samples->launches;

    FP_TRY(FP_VEC_DETACH(arena, &sorted));
    fp_sort_measurements(&sorted);
    for (uint32_t first = 0, run; first < sorted.count; first += run) {
        run = fp_cell_run(&sorted, first);
        FP_TRY(FP_PUSH(arena, cells, typical_launch(&sorted.items[first], run)));
    }
    return FP_OK;
}

fp_status fp_summarise(fp_arena *arena, fp_samples *samples, fp_profile *profile)
{
    fp_measurement_vec *cells = &profile->measurements;

    *profile = (fp_profile){0};
    FP_TRY(list_cells(arena, samples, cells));
    if (!cells->items)
        return FP_OK;

    cell_times *times = FP_NEW(arena, cell_times, cells->count);

    FP_TRY_ALLOC(times);
    for (uint32_t i = 0; i < samples->samples.count; i++) {
        fp_sample sample = samples->samples.items[i];
        const fp_measurement *launch = &samples->launches.items[sample.launch];
        const fp_measurement *cell =
            bsearch(launch, cells->items, cells->count, sizeof *cell, compare_with_cell);
        cell_times *own = &times[cell - cells->items];
        double scale = fp_effort(&cell->work) / fp_effort(&launch->work);

        FP_TRY(FP_PUSH(arena, &own->plain, sample.ns));
        FP_TRY(FP_PUSH(arena, &own->scaled, sample.ns * scale));
    }
    for (uint32_t i = 0; i < cells->count; i++)
        sum_up(&cells->items[i], &times[i]);
    return FP_OK;
}
