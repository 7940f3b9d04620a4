/* Finds every way in which a pattern's rules fit at a node. */
#ifndef FP_FUSION_MATCHER_H
#define FP_FUSION_MATCHER_H

#include "fusion/pattern_index.h"
#include "fusion/state.h"

typedef struct fp_matcher fp_matcher;
struct fp_matcher {
    fp_planner *planner;
    fp_pattern_index index;
    const fp_indexed_pattern *indexed;
    uint32_t root;
    fp_match match;
    fp_role_set bound;
    fp_refusal flaw;  /* the one way in which the match so far is off, if any */
    fp_op activation; /* what an FP_ACTIVATION rule matched */
    uint32_t steps_left;
    fp_status (*on_match)(fp_matcher *matcher);
};

/* Calls on_match for each fit of matcher->indexed at matcher->root. */
fp_status fp_run_matcher(fp_matcher *matcher);

#endif
