/* Adding costs up. */
#ifndef FP_COST_TOTAL_H
#define FP_COST_TOTAL_H

#include "cost/estimate.h"

/* The sum of the counted nodes: it is partial unless `uncounted` is 0. */
typedef struct {
    fp_cost cost; /* timed when every counted node is; its reason is the first uncounted node's */
    uint32_t nodes;
    uint32_t kernels;   /* the counted nodes that are not free */
    uint32_t uncounted; /* infeasible ones too */
} fp_total;

enum { FP_PENDING_TERMS = 16 };

/* Interning each step of a long sum would fill the arena. So numbers stay out of the expression,
 * and the few terms that a model's layers repeat are counted before they join it. */
typedef struct {
    uint64_t number;
    fp_expr symbolic; /* once `has_symbolic` */
    bool has_symbolic;
    uint32_t pending_count;
    fp_expr pending[FP_PENDING_TERMS];
    uint32_t repeats[FP_PENDING_TERMS];
} fp_running_sum;

/* A total in the making. Zero is the empty one. */
typedef struct {
    fp_running_sum flops, bytes_moved, overhead_ns;
    uint64_t time_ps;
    uint8_t sources;
    uint32_t nodes, kernels, uncounted, untimed;
    const char *reason;
} fp_tally;

/* False on overflow. That of a symbolic sum may show only in its value, as FP_OVERFLOW. */
bool fp_running_sum_add(fp_exprs *x, fp_running_sum *sum, fp_expr term);
fp_expr fp_running_sum_value(fp_exprs *x, const fp_running_sum *sum);

/* The same holds here. A part of a total that fits never overflows. */
bool fp_tally_add(fp_exprs *x, fp_tally *tally, const fp_cost *cost);
fp_total fp_tally_total(fp_exprs *x, const fp_tally *tally);

#endif
