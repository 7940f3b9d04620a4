/* Finds every way in which a pattern's rules fit at a node. */
#ifndef FP_FUSION_MATCHER_H
#define FP_FUSION_MATCHER_H

#include "fusion/pattern.h"
#include "fusion/state.h"

/* A pattern, indexed. */
typedef struct {
    const fp_pattern *pattern;
    const fp_kernel *kernel; /* the target's, or NULL */
    uint8_t first_rule[FP_MAX_ROLES], rule_count[FP_MAX_ROLES];
    bool starts_at[FP_OP_COUNT];
} fp_indexed_pattern;

typedef struct fp_matcher fp_matcher;
struct fp_matcher {
    fp_planner *planner;
    const fp_indexed_pattern *indexed;
    uint32_t root;
    fp_match match;
    fp_refusal flaw;  /* the one way in which the match so far is off, if any */
    fp_op activation; /* what an FP_ACTIVATION rule matched */
    uint32_t steps_left;
    fp_status (*on_match)(fp_matcher *matcher);
};

void fp_index_pattern(const fp_pattern *pattern, fp_indexed_pattern *indexed);

/* Calls on_match for each fit of matcher->indexed at matcher->root. */
fp_status fp_run_matcher(fp_matcher *matcher);

#endif
