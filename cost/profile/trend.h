/* Sums up a few weighted values as one. */
#ifndef FP_COST_PROFILE_TREND_H
#define FP_COST_PROFILE_TREND_H

#include <stdint.h>

enum { FP_TREND_AXES = 7 };

typedef struct {
    double offset[FP_TREND_AXES]; /* from the point whose value is sought */
    double value, weight;
} fp_sighting;

/* Follows the plane that fits them best, but never beyond their range. `count` is not 0. */
double fp_follow_trend(const fp_sighting *sightings, uint32_t count);

typedef struct {
    double value, weight;
    uint32_t voter;
} fp_vote;

void fp_sort_votes(fp_vote *votes, uint32_t count);
/* Of sorted votes, at least one; the lower on a tie. */
double fp_weighted_median(const fp_vote *votes, uint32_t count);

#endif
