/* Every time is the estimate, scaled by how far off the estimates of the nearest cells were. So a
 * measured time never meets an uncorrected one. */
#include "cost/profile/refine.h"

#include <math.h>
#include <string.h>

#include "cost/profile/trend.h"

enum { NEIGHBOURS = 12, PS_PER_NS = 1000, EPILOGUE_AXIS = FP_CELL_AXES - 1 };
enum { FLOP_RATE_AXIS = FP_CELL_AXES, BYTE_RATE_AXIS };
_Static_assert(BYTE_RATE_AXIS + 1 == FP_TREND_AXES, "a trend has a cell's axes, and two rates");

/* Squared distances, in doublings of a size. A launch's kin are the cells of its kind, and for a
 * product those with another epilogue too. Strangers count only where it has no kin. */
static const double other_epilogue = 2, other_batching = 16;
static const double other_dtype = 1e2, other_class = 1e3, stranger = 1e6;
/* Keeps the weight of a cell at no distance finite. */
static const double blur = 1e-2;

typedef struct {
    const fp_landmark *landmark;
    double distance;
} neighbour;

typedef struct {
    const fp_refinement *refinement;
    const fp_kernel_spec *spec;
    const fp_workload *work;
    fp_cell cell;
    double estimated;
    uint32_t kind; /* FP_NONE when it was never measured */
    neighbour nearest[NEIGHBOURS];
    uint32_t count;
} query;

static uint64_t estimate(const fp_target *target, const fp_kernel_spec *spec,
                         const fp_workload *work)
{
    fp_price price;

    if (!fp_target_time(target, spec, work, &price))
        return UINT64_MAX;
    return price.time_ps > 0 ? price.time_ps : 1;
}

uint64_t fp_estimate_launch(const fp_target *target, const fp_workload *work)
{
    bool is_fused = work->op == FP_OP_OPAQUE || strcmp(work->kind, fp_ops[work->op].name) != 0;

    return estimate(target, is_fused ? fp_target_spec(target, work->kind) : NULL, work);
}

static double square(double value)
{
    return value * value;
}

static double size_distance(const query *q, const fp_cell *other, int axes)
{
    double sum = 0;

    for (int axis = 0; axis < axes; axis++)
        sum += square(q->cell.position[axis] - other->position[axis]);
    return sum;
}

static double distance_to(const query *q, const fp_landmark *landmark)
{
    const fp_workload *work = q->work, *other = &landmark->measured->work;
    const fp_cell *cell = &landmark->measured->cell;
    bool same_class = work->work_class == other->work_class ||
                      (fp_is_generated_sweep(work) && fp_is_generated_sweep(other));
    bool is_product = work->work_class == FP_WORK_MATMUL || work->work_class == FP_WORK_CONV;
    bool both_stream = work->work_class < FP_WORK_MATMUL && other->work_class < FP_WORK_MATMUL;

    if (same_class && landmark->kind == q->kind)
        return size_distance(q, cell, FP_CELL_AXES);
    if (same_class && is_product && work->dtype == other->dtype)
        return size_distance(q, cell, EPILOGUE_AXIS) + (q->kind == FP_NONE ? 0 : other_epilogue) +
               ((work->batch > 1) == (other->batch > 1) ? 0 : other_batching);
    return stranger + square(q->cell.bytes - cell->bytes) +
           square(q->cell.flops - cell->flops) / 4 +
           (work->dtype == other->dtype ? 0 : other_dtype) +
           (same_class || both_stream ? 0 : other_class);
}

static void offer(query *q, neighbour offered)
{
    uint32_t at = q->count;

    if (at == NEIGHBOURS && offered.distance >= q->nearest[--at].distance)
        return;
    for (; at > 0 && offered.distance < q->nearest[at - 1].distance; at--)
        q->nearest[at] = q->nearest[at - 1];
    q->nearest[at] = offered;
    q->count += q->count < NEIGHBOURS;
}

/* A cell of the launch's own kind is estimated as the launch is, whether it was measured as a node
 * or as a fusion. */
static double estimate_cell(const query *q, const fp_landmark *landmark)
{
    const fp_target *target = q->refinement->estimator;
    fp_workload work = landmark->measured->work;

    if (landmark->kind != q->kind)
        return (double)fp_estimate_launch(target, &work);
    work.kind = q->work->kind;
    return (double)estimate(target, q->spec, &work);
}

/* An estimate's error changes with the sizes, and with the rates that it assumes: it is one thing
 * where arithmetic bounds it, and another where memory does. */
static fp_sighting sight(const query *q, const neighbour *near)
{
    const fp_cell *cell = &near->landmark->measured->cell;
    double estimated = estimate_cell(q, near->landmark), longer = log2(estimated / q->estimated);
    fp_sighting seen = {
        .offset[FLOP_RATE_AXIS] = cell->flops - q->cell.flops - longer,
        .offset[BYTE_RATE_AXIS] = cell->bytes - q->cell.bytes - longer,
        .value = log(near->landmark->ns * PS_PER_NS / estimated),
        .weight = 1 / square(near->distance + blur),
    };

    for (int axis = 0; axis < FP_CELL_AXES; axis++)
        seen.offset[axis] = cell->position[axis] - q->cell.position[axis];
    return seen;
}

static double factor_of_kin(const query *q)
{
    fp_sighting sightings[NEIGHBOURS];
    uint32_t count = 0;

    for (; count < q->count && q->nearest[count].distance < stranger; count++)
        sightings[count] = sight(q, &q->nearest[count]);
    return exp(fp_follow_trend(sightings, count));
}

/* A median, since any one kind may be slow for reasons of its own. */
static double factor_of_strangers(const query *q)
{
    fp_vote votes[NEIGHBOURS];

    for (uint32_t i = 0; i < q->count; i++)
        votes[i] = (fp_vote){sight(q, &q->nearest[i]).value,
                             1 / (1 + q->nearest[i].distance - q->nearest[0].distance)};
    fp_sort_votes(votes, q->count);
    return exp(fp_weighted_median(votes, q->count));
}

/* Returns the launch's sources. */
static uint64_t find_neighbours(query *q)
{
    const fp_refinement *refinement = q->refinement;
    uint32_t own = fp_pool_find(&refinement->keys, &q->cell.key, sizeof q->cell.key);

    if (own != FP_NONE) {
        offer(q, (neighbour){&refinement->landmarks.items[own], 0});
        return refinement->landmarks.items[own].source;
    }
    for (uint32_t i = 0; i < refinement->landmarks.count; i++) {
        const fp_landmark *landmark = &refinement->landmarks.items[i];

        offer(q, (neighbour){landmark, distance_to(q, landmark)});
    }
    for (uint32_t i = 0; i < q->count && q->nearest[i].distance < stranger; i++)
        if (q->nearest[i].landmark->kind == q->kind)
            return q->nearest[i].landmark->source | FP_SOURCE_INTERPOLATED;
    return FP_SOURCE_SCALED;
}

bool fp_refine_price(const fp_refinement *refinement, const fp_kernel_spec *spec,
                     const fp_workload *work, fp_price *price)
{
    if (price->time_ps == 0)
        return true;

    query q = {refinement, spec, work, fp_cell_of(work), (double)price->time_ps};

    q.kind = fp_pool_find(&refinement->kinds, &q.cell.key, FP_KIND_BYTES);
    price->sources = find_neighbours(&q);

    double factor = q.nearest[0].distance < stranger ? factor_of_kin(&q) : factor_of_strangers(&q);
    double time = fmax(1, round(q.estimated * factor));

    if (time >= 0x1p64)
        return false;
    price->correction_ps = (uint64_t)time - price->time_ps;
    price->time_ps = (uint64_t)time;
    return true;
}
