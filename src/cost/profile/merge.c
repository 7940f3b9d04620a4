/* Combines the profiles of many deployments, so that no one of them decides a time. */
#include <math.h>
#include <stdlib.h>

#include "cost/profile/fields.h"

/* Two contributors that are further apart than this cannot both be right. */
enum { DISPUTE_FACTOR = 4 };

typedef struct {
    double ns, weight;
} vote;

static int compare_votes(const void *a, const void *b)
{
    double left = ((const vote *)a)->ns, right = ((const vote *)b)->ns;

    return (left > right) - (left < right);
}

/* Among three or more, nobody outweighs the others together, whatever count it claims. The result
 * then lies within the range of the others. */
static void limit_heaviest(vote *votes, uint32_t count)
{
    vote *heaviest = votes;
    double others = 0;

    for (uint32_t i = 1; i < count; i++)
        if (votes[i].weight > heaviest->weight)
            heaviest = &votes[i];
    for (uint32_t i = 0; i < count; i++)
        others += &votes[i] == heaviest ? 0 : votes[i].weight;
    if (count > 2 && heaviest->weight >= others)
        heaviest->weight = fmin(others - 1, others * 0.999);
}

/* The lower on a tie. It leaves the votes sorted. */
static double weighted_median(vote *votes, uint32_t count)
{
    double total = 0, seen = 0;
    uint32_t at = 0;

    qsort(votes, count, sizeof *votes, compare_votes);
    limit_heaviest(votes, count);
    for (uint32_t i = 0; i < count; i++)
        total += votes[i].weight;
    while (at + 1 < count && 2 * (seen += votes[at].weight) < total)
        at++;
    return votes[at].ns;
}

/* Of one cell's contributors, each as if it had measured the launch of `merged`. */
static double poll(const fp_measurement *given, uint32_t count, const fp_measurement *merged,
                   fp_objective objective, vote *votes)
{
    for (uint32_t i = 0; i < count; i++) {
        double ns = objective == FP_OBJECTIVE_P95 ? given[i].p95_ns : given[i].median_ns;

        votes[i] = (vote){ns * (fp_effort(&merged->work) / fp_effort(&given[i].work)),
                          (double)given[i].samples};
    }
    return weighted_median(votes, count);
}

/* `given` is in order of effort. False when the contributors settle nothing. */
static bool merge_cell(const fp_measurement *given, uint32_t count, vote *votes,
                       fp_measurement *merged)
{
    *merged = given[(count - 1) / 2];
    merged->p95_ns = poll(given, count, merged, FP_OBJECTIVE_P95, votes);
    merged->median_ns = poll(given, count, merged, FP_OBJECTIVE_MEDIAN, votes);
    merged->samples = 0;
    for (uint32_t i = 0; i < count; i++)
        if (__builtin_add_overflow(merged->samples, given[i].samples, &merged->samples))
            merged->samples = UINT64_MAX;
    return fp_is_time(merged->median_ns) && fp_is_time(merged->p95_ns) &&
           (count != 2 || votes[1].ns <= DISPUTE_FACTOR * votes[0].ns);
}

static fp_status gather(fp_reading *reading, const char *path, fp_measurement_vec *all)
{
    fp_profile profile;

    FP_TRY(fp_profile_read(reading, path, &profile));
    if (profile.is_community)
        fp_reading_warn(reading, "this is a merge already, and counts as one contributor; merging "
                                 "the original profiles is more exact");
    for (uint32_t i = 0; i < profile.measurements.count; i++)
        FP_TRY(FP_PUSH(reading->arena, all, profile.measurements.items[i]));
    return FP_OK;
}

fp_status fp_merge_profiles(fp_reading *reading, const char *const *paths, size_t count,
                            fp_profile *merged)
{
    vote *votes = FP_NEW(reading->arena, vote, count);
    fp_measurement_vec all = {0};

    *merged = (fp_profile){.is_community = true};
    FP_TRY_ALLOC(votes);
    for (size_t i = 0; i < count; i++)
        FP_TRY(gather(reading, paths[i], &all));
    fp_sort_measurements(&all);
    reading->path = "merge";
    reading->warned = 0;
    for (uint32_t first = 0, run; first < all.count; first += run) {
        fp_measurement cell;

        run = fp_cell_run(&all, first);
        if (merge_cell(&all.items[first], run, votes, &cell))
            FP_TRY(FP_PUSH(reading->arena, &merged->measurements, cell));
        else
            fp_reading_warn(reading,
                            "left out a cell of %s, on which its contributors differ by more than "
                            "%d times; a third would settle it",
                            cell.cell.key.kind, DISPUTE_FACTOR);
    }
    return fp_arena_status(reading->arena);
}
