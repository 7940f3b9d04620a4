/* Combines the profiles of many deployments, so that no one of them decides a time. */
#include <math.h>

#include "cost/profile/fields.h"
#include "cost/profile/trend.h"

/* Among a jury or more, a time that is so many times beyond all the others is wild. */
enum { JURY = 3, WILD_FACTOR = 2 };

/* How one file fared in the cells that have a jury. */
typedef struct {
    uint32_t judged, wild;
} record;

typedef struct {
    fp_reading *reading;
    fp_measurement_vec all;
    record *records; /* by contributor */
    fp_vote *votes;  /* of the cell at hand, in order of time */
    uint32_t count;
} merger;

/* `given` is in order of effort. */
static const fp_measurement *typical(const fp_measurement *given, uint32_t count)
{
    return &given[(count - 1) / 2];
}

/* Each contributor votes as if it had measured the typical launch. */
static void cast_votes(merger *m, const fp_measurement *given, uint32_t count,
                       fp_objective objective)
{
    double effort = fp_effort(&typical(given, count)->work);

    for (uint32_t i = 0; i < count; i++) {
        double ns = objective == FP_OBJECTIVE_P95 ? given[i].p95_ns : given[i].median_ns;

        m->votes[i] = (fp_vote){ns * (effort / fp_effort(&given[i].work)), (double)given[i].samples,
                                given[i].contributor};
    }
    m->count = count;
    fp_sort_votes(m->votes, count);
}

static bool is_far_below_next(const fp_vote *one)
{
    return one[1].value > WILD_FACTOR * one[0].value;
}

static bool is_wild(const merger *m, uint32_t at)
{
    return m->count >= JURY && ((at == 0 && is_far_below_next(m->votes)) ||
                                (at == m->count - 1 && is_far_below_next(&m->votes[at - 1])));
}

static bool is_distrusted(const merger *m, uint32_t contributor)
{
    return m->records[contributor].wild > m->records[contributor].judged / 2;
}

static void judge_contributors(merger *m)
{
    for (uint32_t first = 0, run; first < m->all.count; first += run) {
        run = fp_cell_run(&m->all, first);
        cast_votes(m, &m->all.items[first], run, FP_OBJECTIVE_MEDIAN);
        for (uint32_t i = 0; run >= JURY && i < run; i++) {
            m->records[m->votes[i].voter].judged++;
            m->records[m->votes[i].voter].wild += is_wild(m, i);
        }
    }
}

/* Whoever is mostly wild before a jury is not believed where there is none. */
static void drop_unjudged(merger *m)
{
    uint32_t kept = 0;

    for (uint32_t first = 0, run; first < m->all.count; first += run) {
        run = fp_cell_run(&m->all, first);
        for (uint32_t i = first; i < first + run; i++)
            if (run >= JURY || !is_distrusted(m, m->all.items[i].contributor))
                m->all.items[kept++] = m->all.items[i];
    }
    m->all.count = kept;
}

/* A wild vote weighs no more than the heaviest tame one, whatever count it claims. */
static void limit_wild_votes(merger *m)
{
    double heaviest = 0;

    for (uint32_t i = 0; i < m->count; i++)
        if (!is_wild(m, i))
            heaviest = fmax(heaviest, m->votes[i].weight);
    for (uint32_t i = 0; i < m->count; i++)
        m->votes[i].weight = fmin(m->votes[i].weight, heaviest);
}

static double poll(merger *m, const fp_measurement *given, uint32_t count, fp_objective objective)
{
    cast_votes(m, given, count, objective);
    limit_wild_votes(m);
    return fp_weighted_median(m->votes, count);
}

static fp_measurement merge_cell(merger *m, const fp_measurement *given, uint32_t count)
{
    fp_measurement merged = *typical(given, count);
    double p95_ns = poll(m, given, count, FP_OBJECTIVE_P95);

    merged.median_ns = poll(m, given, count, FP_OBJECTIVE_MEDIAN);
    merged.p95_ns = fmax(p95_ns, merged.median_ns);
    if (count == 2 && is_far_below_next(m->votes))
        fp_reading_warn(m->reading,
                        "the two contributors to a cell of %s differ by more than %d times; a "
                        "third would settle it",
                        merged.cell.key.kind, WILD_FACTOR);
    merged.samples = 0;
    for (uint32_t i = 0; i < count; i++)
        if (__builtin_add_overflow(merged.samples, given[i].samples, &merged.samples))
            merged.samples = UINT64_MAX;
    return merged;
}

static fp_status gather(merger *m, const char *path, uint32_t contributor)
{
    fp_profile profile;

    FP_TRY(fp_profile_read(m->reading, path, &profile));
    if (profile.is_community)
        fp_reading_warn(m->reading, "this is a merge already, and counts as one contributor; "
                                    "merging the original profiles is more exact");
    for (uint32_t i = 0; i < profile.measurements.count; i++) {
        profile.measurements.items[i].contributor = contributor;
        FP_TRY(FP_PUSH(m->reading->arena, &m->all, profile.measurements.items[i]));
    }
    return FP_OK;
}

static void warn_of_distrust(merger *m, const char *path, uint32_t contributor)
{
    if (!is_distrusted(m, contributor))
        return;
    fp_reading_begin(m->reading, path);
    fp_reading_warn(m->reading,
                    "its times are far from all the others' in %u of %u cells, so it counts only "
                    "where two others can outvote it",
                    m->records[contributor].wild, m->records[contributor].judged);
}

fp_status fp_merge_profiles(fp_reading *reading, const char *const *paths, size_t count,
                            fp_profile *merged)
{
    merger m = {reading, .records = FP_NEW(reading->arena, record, count),
                .votes = FP_NEW(reading->arena, fp_vote, count)};

    *merged = (fp_profile){.is_community = true};
    FP_TRY_ALLOC(m.records && m.votes);
    for (uint32_t i = 0; i < count; i++)
        FP_TRY(gather(&m, paths[i], i));
    fp_sort_measurements(&m.all);
    judge_contributors(&m);
    for (uint32_t i = 0; i < count; i++)
        warn_of_distrust(&m, paths[i], i);
    drop_unjudged(&m);
    fp_reading_begin(reading, "merge");
    for (uint32_t first = 0, run; first < m.all.count; first += run) {
        run = fp_cell_run(&m.all, first);

        fp_measurement cell = merge_cell(&m, &m.all.items[first], run);

        /* Scaling can take a time past what a profile holds. */
        if (fp_is_time(cell.median_ns) && fp_is_time(cell.p95_ns))
            FP_TRY(FP_PUSH(reading->arena, &merged->measurements, cell));
    }
    return fp_arena_status(reading->arena);
}
