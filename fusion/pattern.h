/* A pattern is data: rules that say which op makes each of its values, and a guard.
 *
 * Values are named by roles, numbered from FP_ROOT. A role with several rules has several
 * spellings, and a role with none is an operand. A role that appears twice is the same value, and
 * commutative ops match both ways round (L10). A rule matches a real node, or a fusion that an
 * earlier pattern found: a rule for FP_OP_SOFTMAX also takes a softmax that is spelled out.
 *
 * The matcher refuses cycles and escaping values (L1, L2), and reports swapped operands, foreign
 * operators (L3) and wrong constants as near misses. A guard holds only what is special to its
 * pattern. */
#ifndef FP_FUSION_PATTERN_H
#define FP_FUSION_PATTERN_H

#include "base/suggest.h"
#include "fusion/flow.h"
#include "fusion/proposal.h"
#include "ir/model.h"

enum {
    FP_ANY = 0, /* an operand that the rule does not look at; so are those after its last */
    FP_ROOT = 1,
    FP_MAX_ROLES = 64,
    FP_MAX_RULE_OPERANDS = 4,
    FP_MAX_FUSED_OPERANDS = 9,
    FP_MAX_FUSED_RESULTS = 4,
    FP_MAX_MATCH_NODES = 64,
    FP_MAX_MATCH_VALUES = 24,
};

/* Beside the op kinds, what a rule can ask for. */
enum { FP_RULE_ALIAS = FP_OP_COUNT, FP_RULE_ACTIVATION, FP_RULE_EXACTLY, FP_RULE_ROUGHLY };

typedef struct {
    uint8_t role;
    uint16_t op;
    uint8_t operands[FP_MAX_RULE_OPERANDS];
    double number;
} fp_rule;

/* clang-format off */
/* role = op(operands...) */
#define FP_RULE(role, op, ...) {role, FP_OP_##op, {__VA_ARGS__}}
/* `role` is `other` itself: this is how a step becomes optional. */
#define FP_ALIAS(role, other) {role, FP_RULE_ALIAS, {other}}
/* role = any op with FP_TRAIT_ACTIVATION (operand) */
#define FP_ACTIVATION(role, operand) {role, FP_RULE_ACTIVATION, {operand}}
/* `role` is this constant, which the kernel absorbs (L5, L7). See fp_check_roughly. */
#define FP_EXACTLY(role, number) {role, FP_RULE_EXACTLY, {0}, number}
#define FP_ROUGHLY(role, number) {role, FP_RULE_ROUGHLY, {0}, number}
/* clang-format on */

/* The fused node that a guard describes. */
typedef struct {
    fp_op op;
    fp_any_params params;
    uint32_t operands[FP_MAX_FUSED_OPERANDS];
    uint32_t operand_count;
    const fp_type *types[FP_MAX_FUSED_OPERANDS]; /* see fp_fused_node */
    const fp_type *result_type;
    uint32_t result_slot; /* which output of the root it writes first */
} fp_sketch;

/* The part of a match that grows; the matcher takes it back when it tries another way. */
typedef struct {
    uint32_t members, absorbed, kept;
} fp_match_counts;

typedef struct fp_pattern fp_pattern;

typedef struct {
    fp_model *model;
    fp_exprs *x;
    const fp_graph *graph;
    const fp_flow *flow;    /* for its DAG and its use counts */
    const fp_graph *source; /* the user's graph, where folded tensors still have producers */

    uint32_t values[FP_MAX_ROLES]; /* by role: a tensor, or FP_NONE when this spelling lacks it */
    const fp_node *nodes[FP_MAX_ROLES]; /* by role: the real or fused node of its rule, or NULL */
    const fp_fused_node *nested[FP_MAX_ROLES]; /* by role: when that node is a fused one */

    /* Added to through fusion/guard.h. */
    uint32_t members[FP_MAX_MATCH_NODES];
    uint32_t absorbed[FP_MAX_MATCH_VALUES];
    uint32_t kept[FP_MAX_MATCH_NODES];
    fp_match_counts counts;
    bool overflowed;

    const fp_pattern *pattern;
    uint8_t variant;

    /* The trials of large constants so far, by their outcome: see fp_passes. */
    fp_pool passed, failed;

    /* Set by the guard. */
    const char *kind; /* else the pattern's name, with the op in place of "activation" */
    const fp_custom_match *custom;
    fp_sketch sketches[2];
    uint32_t sketch_count;
    double reals[4]; /* storage for a list in a sketch's params */
    int64_t ints[4 * FP_MAX_RANK];
} fp_match;

struct fp_pattern {
    const char *name; /* of its kernel in a target */
    /* Those of one role stand together, in the order to try them. Patterns may share a table. */
    const fp_rule *rules;
    size_t rule_count;
    uint8_t root; /* the role to start from; 0 means FP_ROOT */
    fp_refusal (*guard)(fp_match *m);
    /* How many ways the guard has to complete one match, such as with and without a neighbour. It
     * is called once for each, with m->variant counting from 0. 0 means 1. */
    uint8_t variants;
    bool matches_one_node; /* as when the node has a body; other matches need two members */
};

#define FP_RULES(table) .rules = (table), .rule_count = FP_COUNT_OF(table)

#define FP_PATTERN(name) extern const fp_pattern fp_pattern_##name;
#include "fusion/patterns.def"
#undef FP_PATTERN

enum {
#define FP_PATTERN(name) FP_PATTERN_##name,
#include "fusion/patterns.def"
#undef FP_PATTERN
    FP_PATTERN_COUNT
};

extern const fp_pattern *const fp_patterns[FP_PATTERN_COUNT];

/* A kernel's name, or a kind that adds the matched ops to the start of one: conv_bn_relu. */
bool fp_is_kind(const char *word);
void fp_suggest_kinds(fp_suggestion *suggestion);

#endif
