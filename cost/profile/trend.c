#include "cost/profile/trend.h"

#include <math.h>
#include <stdlib.h>

/* Levels the plane along any axis on which the sightings hardly differ. */
static const double ridge = 0.02;

/* Normal equations, with their right side as the last column. */
typedef double equations[FP_TREND_AXES][FP_TREND_AXES + 1];

static fp_sighting centre_of(const fp_sighting *sightings, uint32_t count)
{
    fp_sighting centre = {0};

    for (uint32_t i = 0; i < count; i++)
        centre.weight += sightings[i].weight;
    for (uint32_t i = 0; i < count; i++) {
        double share = sightings[i].weight / centre.weight;

        centre.value += share * sightings[i].value;
        for (int axis = 0; axis < FP_TREND_AXES; axis++)
            centre.offset[axis] += share * sightings[i].offset[axis];
    }
    return centre;
}

static void add_sighting(equations rows, const fp_sighting *one, const fp_sighting *centre)
{
    for (int row = 0; row < FP_TREND_AXES; row++) {
        double pull = one->weight / centre->weight * (one->offset[row] - centre->offset[row]);

        for (int axis = 0; axis < FP_TREND_AXES; axis++)
            rows[row][axis] += pull * (one->offset[axis] - centre->offset[axis]);
        rows[row][FP_TREND_AXES] += pull * (one->value - centre->value);
    }
}

/* Leaves only the diagonal. The ridge keeps every pivot positive. */
static void eliminate(equations rows)
{
    for (int pivot = 0; pivot < FP_TREND_AXES; pivot++)
        for (int row = 0; row < FP_TREND_AXES; row++) {
            double share = row == pivot ? 0 : rows[row][pivot] / rows[pivot][pivot];

            for (int column = pivot; column <= FP_TREND_AXES; column++)
                rows[row][column] -= share * rows[pivot][column];
        }
}

double fp_follow_trend(const fp_sighting *sightings, uint32_t count)
{
    fp_sighting centre = centre_of(sightings, count);
    double value = centre.value, least = INFINITY, most = -INFINITY;
    equations rows = {0};

    for (int axis = 0; axis < FP_TREND_AXES; axis++)
        rows[axis][axis] = ridge;
    for (uint32_t i = 0; i < count; i++) {
        add_sighting(rows, &sightings[i], &centre);
        least = fmin(least, sightings[i].value);
        most = fmax(most, sightings[i].value);
    }
    eliminate(rows);
    for (int axis = 0; axis < FP_TREND_AXES; axis++)
        value -= centre.offset[axis] * rows[axis][FP_TREND_AXES] / rows[axis][axis];
    return fmax(least, fmin(most, value));
}

static int compare_votes(const void *a, const void *b)
{
    double left = ((const fp_vote *)a)->value, right = ((const fp_vote *)b)->value;

    return (left > right) - (left < right);
}

void fp_sort_votes(fp_vote *votes, uint32_t count)
{
    qsort(votes, count, sizeof *votes, compare_votes);
}

double fp_weighted_median(const fp_vote *votes, uint32_t count)
{
    double total = 0, seen = 0;
    uint32_t at = 0;

    for (uint32_t i = 0; i < count; i++)
        total += votes[i].weight;
    while (at + 1 < count && 2 * (seen += votes[at].weight) < total)
        at++;
    return votes[at].value;
}
