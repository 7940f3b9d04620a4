/* Recurses over a pattern's roles, never over the graph. */
#include "fusion/pattern_index.h"

#include <string.h>

#include "fusion/custom/kind.h"

enum { OP_BITS = 62 };

fp_op fp_twin_of(const fp_node *node)
{
    const fp_opaque_params *params = node->params;
    fp_op op;

    if (node->op != FP_OP_OPAQUE || !*params->domain ||
        !fp_op_parse(params->type, strlen(params->type), &op))
        return FP_OP_OPAQUE;
    return op;
}

static void relate_roles(fp_indexed_pattern *indexed, uint8_t role)
{
    const fp_rule *rules = indexed->pattern->rules + indexed->first_rule[role];

    if (role == FP_ANY || indexed->reaches[role])
        return;
    indexed->aliases[role] = indexed->reaches[role] = UINT64_C(1) << role;
    for (uint32_t i = 0; i < indexed->rule_count[role]; i++) {
        for (uint32_t slot = 0; slot < FP_MAX_RULE_OPERANDS; slot++) {
            relate_roles(indexed, rules[i].operands[slot]);
            indexed->reaches[role] |= indexed->reaches[rules[i].operands[slot]];
        }
        if (rules[i].op == FP_RULE_ALIAS)
            indexed->aliases[role] |= indexed->aliases[rules[i].operands[0]];
    }
}

/* Sets made_by for the role and those below it, unless they are `done`. */
static void find_makers(const fp_pattern_index *index, fp_indexed_pattern *indexed, uint8_t role,
                        fp_role_set *done)
{
    const fp_rule *rules = indexed->pattern->rules + indexed->first_rule[role];
    fp_op_set ops = indexed->rule_count[role] ? 0 : FP_ANY_VALUE;

    *done |= UINT64_C(1) << role;
    indexed->made_by[role] = UINT64_MAX;
    for (uint32_t i = 0; i < indexed->rule_count[role]; i++) {
        bool possible = true;

        for (uint32_t slot = 0; slot < FP_MAX_RULE_OPERANDS; slot++) {
            uint8_t operand = rules[i].operands[slot];

            if (!(*done >> operand & 1))
                find_makers(index, indexed, operand, done);
            possible &= indexed->made_by[operand] != 0;
        }
        ops |= possible ? fp_ops_of_rule(index, indexed, &rules[i]) : 0;
    }
    indexed->made_by[role] = ops;
}

static void find_all_makers(fp_pattern_index *index)
{
    for (size_t p = 0; p < index->pattern_count; p++) {
        fp_indexed_pattern *indexed = &index->patterns[p];
        fp_role_set done = 0;

        find_makers(index, indexed, indexed->root, &done);
        index->starts_at[p] = indexed->made_by[indexed->root];
    }
}

/* Returns whether the op is new. */
static bool note_op(fp_pattern_index *index, uint32_t node, fp_op op)
{
    bool is_new = !index->bit_of[op];

    if (is_new) {
        index->bit_of[op] = UINT64_C(1) << index->op_count++ % OP_BITS;
        index->activations |= fp_op_is(op, FP_TRAIT_ACTIVATION) ? index->bit_of[op] : 0;
    }
    index->ops_at[node] |= index->bit_of[op];
    return is_new;
}

void fp_index_fusion(fp_pattern_index *index, uint32_t node, fp_op op)
{
    if (note_op(index, node, op))
        find_all_makers(index);
}

static void index_rules(fp_indexed_pattern *indexed, const fp_pattern *pattern)
{
    indexed->pattern = pattern;
    indexed->root = pattern->root ? pattern->root : FP_ROOT;
    for (size_t i = pattern->rule_count; i-- > 0;) {
        indexed->first_rule[pattern->rules[i].role] = (uint8_t)i;
        indexed->rule_count[pattern->rules[i].role]++;
    }
    relate_roles(indexed, indexed->root);
}

fp_status fp_index_patterns(fp_pattern_index *index, const fp_planner *planner)
{
    const fp_graph *graph = planner->graph;

    index->pattern_count = (size_t)FP_PATTERN_COUNT + planner->kinds.count;
    index->patterns = FP_NEW(planner->arena, fp_indexed_pattern, index->pattern_count);
    index->starts_at = FP_NEW(planner->arena, fp_op_set, index->pattern_count);
    index->ops_at = FP_NEW(planner->arena, fp_op_set, graph->nodes.count);
    FP_TRY_ALLOC(index->patterns && index->starts_at && index->ops_at);
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        note_op(index, n, node->op);
        if (node->op == FP_OP_OPAQUE)
            note_op(index, n, fp_twin_of(node));
    }
    for (size_t p = 0; p < index->pattern_count; p++) {
        const fp_pattern *pattern = p < FP_PATTERN_COUNT
                                        ? fp_patterns[p]
                                        : &planner->kinds.items[p - FP_PATTERN_COUNT].pattern;

        index_rules(&index->patterns[p], pattern);
        if (planner->target)
            index->patterns[p].spec = fp_target_spec(planner->target, pattern->name);
    }
    find_all_makers(index);
    return FP_OK;
}
