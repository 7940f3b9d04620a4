/* Chooses the fusions of a canonical graph. */
#ifndef FP_FUSION_PLANNER_H
#define FP_FUSION_PLANNER_H

#include "cost/pricer.h"
#include "fusion/plan.h"

typedef struct {
    const char *const *items;
    uint32_t count;
} fp_words;

typedef struct {
    const fp_target *target;
    const fp_bindings *bindings; /* or NULL */
    const fp_subst *sizes;       /* over the model's expressions; binds every symbol. Or NULL. */
    fp_selection strategy;
    fp_words pins;               /* each lists nodes, with commas between */
    fp_words bans;               /* each is a kind or a node */
    const char *cache_directory; /* or NULL */
    uint32_t budget;             /* 0 for the default */
    bool no_memo;
} fp_plan_settings;

/* Fills everything but the price of the constraints. All memory is the canonical model's. */
fp_status fp_plan_fusions(const fp_canonical *canonical, const fp_plan_settings *settings,
                          fp_fusion_plan *plan, fp_error *error);

#endif
