/* Tells the matcher which patterns, and which of their roles, are worth trying at a value. */
#ifndef FP_FUSION_PATTERN_INDEX_H
#define FP_FUSION_PATTERN_INDEX_H

#include "fusion/pattern.h"
#include "fusion/state.h"

/* A set of the ops that the graph has. With very many, some share a bit. */
typedef uint64_t fp_op_set;
typedef uint64_t fp_role_set;

/* Beside the ops, a set may hold these. */
#define FP_ANY_CONSTANT (UINT64_C(1) << 63)
#define FP_ANY_VALUE (UINT64_C(1) << 62)

typedef struct {
    const fp_pattern *pattern;
    const fp_kernel_spec *spec; /* the target's, or NULL */
    uint8_t root;
    /* By role. */
    uint8_t first_rule[FP_MAX_ROLES], rule_count[FP_MAX_ROLES];
    fp_role_set aliases[FP_MAX_ROLES]; /* those that may be the same value, itself included */
    fp_role_set reaches[FP_MAX_ROLES]; /* those that matching it may bind, itself included */
    fp_op_set made_by[FP_MAX_ROLES];   /* by the spellings whose ops the graph all has */
} fp_indexed_pattern;

typedef struct {
    fp_indexed_pattern *patterns; /* the built-in ones, then the framework's */
    fp_op_set *starts_at;         /* by pattern */
    size_t pattern_count;
    fp_op_set bit_of[FP_OP_COUNT]; /* 0 for an op that has not been seen */
    fp_op_set activations;
    uint32_t op_count;
    fp_op_set *ops_at; /* by node: its op, and those of the fusions found there */
} fp_pattern_index;

/* `index` starts as zero. */
fp_status fp_index_patterns(fp_pattern_index *index, const fp_planner *planner);

/* Lets rules for `op` match at the node, where a fusion of that op was found. */
void fp_index_fusion(fp_pattern_index *index, uint32_t node, fp_op op);

/* For another domain's operator, the op whose name it shares; else FP_OP_OPAQUE. */
fp_op fp_twin_of(const fp_node *node);

static inline fp_op_set fp_ops_of_rule(const fp_pattern_index *index,
                                       const fp_indexed_pattern *indexed, const fp_rule *rule)
{
    switch (rule->op) {
    case FP_RULE_ALIAS:
        return indexed->made_by[rule->operands[0]];
    case FP_RULE_ACTIVATION:
        return index->activations;
    case FP_RULE_EXACTLY:
    case FP_RULE_ROUGHLY:
        return FP_ANY_CONSTANT;
    default:
        return index->bit_of[rule->op];
    }
}

static inline bool fp_may_play(const fp_pattern_index *index, const fp_indexed_pattern *indexed,
                               uint8_t role, const fp_tensor *tensor)
{
    fp_op_set ops = FP_ANY_VALUE;

    if (tensor->producer != FP_NONE)
        ops |= index->ops_at[tensor->producer];
    if (tensor->stage != FP_STAGE_DATA || tensor->role == FP_ROLE_OVERRIDABLE)
        ops |= FP_ANY_CONSTANT;
    return ops & indexed->made_by[role];
}

#endif
