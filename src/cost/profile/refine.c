/* Every time is the estimate, scaled by how far off the estimates of the nearest cells were. So a
 * measured time never meets an uncorrected one. */
#include "cost/profile/refine.h"

#include <math.h>
#include <string.h>

enum { NEIGHBOURS = 6, PS_PER_NS = 1000 };

/* Squared distances, in doublings of a size. A product with another epilogue is a close relative.
 * Any other kind counts only where the kind itself was never measured. */
static const double other_epilogue = 2, other_class = 1e3, other_dtype = 1e2;
/* Keeps the weight of a cell at no distance finite. */
static const double blur = 1e-2;

typedef struct {
    const fp_landmark *landmark;
    double distance;
} neighbour;

typedef struct {
    const fp_refinement *refinement;
    const fp_kernel *kernel;
    const fp_workload *work;
    fp_cell cell;
    uint32_t kind; /* FP_NONE when it was never measured */
    neighbour nearest[NEIGHBOURS];
    uint32_t count;
} query;

static uint64_t estimate(const fp_target *target, const fp_kernel *kernel, const fp_workload *work)
{
    fp_price price;

    if (!fp_target_time(target, kernel, work, &price))
        return UINT64_MAX;
    return price.time_ps > 0 ? price.time_ps : 1;
}

uint64_t fp_estimate_launch(const fp_target *target, const fp_workload *work)
{
    bool is_fused = work->op == FP_OP_OPAQUE || strcmp(work->kind, fp_ops[work->op].name) != 0;

    return estimate(target, is_fused ? fp_target_kernel(target, work->kind) : NULL, work);
}

static double square(double value)
{
    return value * value;
}

static double size_distance(const query *q, const fp_measurement *other)
{
    double sum = 0;

    for (int axis = 0; axis < FP_CELL_AXES; axis++)
        sum += square(q->cell.position[axis] - other->cell.position[axis]);
    return sum;
}

static double count_distance(uint64_t a, uint64_t b)
{
    return square(log2(((double)a + 1) / ((double)b + 1)));
}

/* INFINITY for a cell that says nothing about the launch. */
static double distance_to(const query *q, const fp_landmark *landmark)
{
    const fp_workload *work = q->work, *other = &landmark->measured->work;
    bool same_class = work->work_class == other->work_class;
    bool is_product = work->work_class == FP_WORK_MATMUL || work->work_class == FP_WORK_CONV;

    if (landmark->kind == q->kind && same_class)
        return size_distance(q, landmark->measured);
    if (is_product && same_class && work->dtype == other->dtype)
        return size_distance(q, landmark->measured) -
               square(q->cell.position[FP_CELL_AXES - 1] -
                      landmark->measured->cell.position[FP_CELL_AXES - 1]) +
               (q->kind == FP_NONE ? 0 : other_epilogue);
    if (q->kind != FP_NONE && landmark->kind != q->kind)
        return INFINITY;
    return count_distance(work->bytes_moved, other->bytes_moved) +
           count_distance(work->flops, other->flops) / 4 +
           (work->dtype == other->dtype ? 0 : other_dtype) +
           (same_class || (!is_product && other->work_class < FP_WORK_MATMUL) ? 0 : other_class);
}

static void offer(query *q, neighbour offered)
{
    uint32_t at = q->count;

    if (isinf(offered.distance) ||
        (at == NEIGHBOURS && offered.distance >= q->nearest[--at].distance))
        return;
    for (; at > 0 && offered.distance < q->nearest[at - 1].distance; at--)
        q->nearest[at] = q->nearest[at - 1];
    q->nearest[at] = offered;
    q->count += q->count < NEIGHBOURS;
}

/* How a cell's time compares with its estimate. A cell of the launch's own kind is estimated as the
 * launch is, whether it was measured as a node or as a fusion. */
static double log_error(const query *q, const fp_landmark *landmark)
{
    const fp_target *target = q->refinement->estimator;
    fp_workload work = landmark->measured->work;
    bool is_own = landmark->kind == q->kind;

    if (is_own)
        work.kind = q->work->kind;

    uint64_t estimated =
        is_own ? estimate(target, q->kernel, &work) : fp_estimate_launch(target, &work);

    return log(landmark->ns * PS_PER_NS / (double)estimated);
}

static double correction_factor(const query *q)
{
    double sum = 0, weights = 0;

    for (uint32_t i = 0; i < q->count; i++) {
        double weight = 1 / square(q->nearest[i].distance + blur);

        sum += weight * log_error(q, q->nearest[i].landmark);
        weights += weight;
    }
    return exp(sum / weights);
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
    if (q->count == 0 || q->nearest[0].landmark->kind != q->kind)
        return FP_SOURCE_SCALED;
    return q->nearest[0].landmark->source | FP_SOURCE_INTERPOLATED;
}

bool fp_refine_price(const fp_refinement *refinement, const fp_kernel *kernel,
                     const fp_workload *work, fp_price *price)
{
    if (price->time_ps == 0)
        return true;

    query q = {refinement, kernel, work, fp_cell_of(work)};

    q.kind = fp_pool_find(&refinement->kinds, &q.cell.key, FP_KIND_BYTES);
    price->sources = find_neighbours(&q);

    double time = fmax(1, round((double)price->time_ps * correction_factor(&q)));

    if (time >= 0x1p64)
        return false;
    price->correction_ps = (uint64_t)time - price->time_ps;
    price->time_ps = (uint64_t)time;
    return true;
}
