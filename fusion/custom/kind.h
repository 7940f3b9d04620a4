/* A fused kind that a framework registers. Its pattern is a small graph, which compiles to the
 * rules that built-in patterns have, and to a list of what their guard has to check. */
#ifndef FP_FUSION_CUSTOM_KIND_H
#define FP_FUSION_CUSTOM_KIND_H

#include "cost/estimate.h"
#include "fusion/pattern.h"

/* A match's tensors, in the order in which the pattern declares them. */
struct fp_custom_match {
    const fp_custom_kind *kind;
    fp_ids operands, results;
};

/* NULL accepts; else why not, in text that lives as long as the match's model. */
typedef const char *fp_custom_guard(void *context, const fp_match *m, const fp_custom_match *found);

/* `as_group` is the kernel's cost as the group of its members. */
typedef fp_formula fp_custom_cost(void *context, fp_exprs *x, const fp_node_view *view,
                                  fp_formula as_group);

/* One size that the pattern declares. */
typedef struct {
    enum { FP_ANY_SIZE, FP_FIXED_SIZE, FP_SHARED_SIZE } rule;
    uint64_t value; /* the size, or a number below FP_MAX_SHARED_SIZES that equal sizes share */
} fp_size_demand;

enum { FP_MAX_SHARED_SIZES = 64 };

/* What the pattern says of one role, beyond its rule. */
typedef struct {
    fp_dtype dtype; /* FP_DTYPE_UNKNOWN: any */
    int rank;       /* FP_RANK_UNKNOWN: any */
    const fp_size_demand *sizes;
    bool is_weight;

    bool is_literal;
    fp_reals numbers;

    /* Of a result. */
    const void *params;
    uint32_t operand_count;
} fp_role_demand;

struct fp_custom_kind {
    fp_pattern pattern;            /* first, so that the guard can get back here */
    const fp_role_demand *demands; /* by role */
    uint32_t role_end;
    fp_ids operands, results; /* roles */

    /* The framework's; either function may be NULL. */
    fp_custom_guard *guard;
    fp_custom_cost *cost;
    void *context;
};

/* Fills all but the framework's functions. `kind` lives in `home` and keeps no pointer into
 * `pattern`, which is sorted and verified. A graph that is no pattern is FP_ERR_ARGUMENT,
 * FP_ERR_LIMIT or FP_ERR_UNSUPPORTED. */
fp_status fp_compile_kind(fp_model *home, const char *name, const fp_model *pattern,
                          fp_custom_kind *kind, fp_error *error);

/* The guard of every such pattern. */
fp_refusal fp_check_custom_match(fp_match *m);

#endif
