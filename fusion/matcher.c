/* A backtracking search. It recurses over a pattern's roles, never over the graph. */
#include "fusion/matcher.h"

#include "fusion/guard.h"

/* Keeps the time for one pattern at one node constant, whatever the graph. */
enum { MAX_STEPS = 4096 };

/* "`role` is `tensor`", and the goals after it. */
typedef struct goal {
    uint8_t role;
    uint32_t tensor;
    const struct goal *next;
} goal;

static bool rule_takes(const fp_rule *rule, fp_op op)
{
    return rule->op == op || (rule->op == FP_RULE_ACTIVATION && fp_op_is(op, FP_TRAIT_ACTIVATION));
}

static fp_status solve(fp_matcher *matcher, const goal *goals);

/* Goes on with a flaw, which makes the match a near miss. Two flaws make it nothing. */
static fp_status solve_flawed(fp_matcher *matcher, const goal *goals, fp_refusal flaw)
{
    if (flaw.reason == FP_ACCEPTED)
        return solve(matcher, goals);
    if (matcher->flaw.reason != FP_ACCEPTED)
        return FP_OK;
    matcher->flaw = flaw;

    fp_status status = solve(matcher, goals);

    matcher->flaw = FP_ACCEPT;
    return status;
}

static fp_status solve_operands(fp_matcher *matcher, const fp_rule *rule, const fp_node *node,
                                bool swapped, fp_refusal flaw, const goal *rest)
{
    const fp_indexed_pattern *indexed = matcher->indexed;
    fp_role_set bound = matcher->bound;
    goal goals[FP_MAX_RULE_OPERANDS];
    uint32_t count = 0;

    for (uint32_t i = 0; i < FP_MAX_RULE_OPERANDS; i++) {
        uint8_t role = rule->operands[i];
        uint32_t slot = swapped ? i ^ 1 : i;

        if (role == FP_ANY)
            continue;

        const fp_tensor *operand = fp_input(matcher->match.graph, node, slot);

        /* Any value makes a near miss of a role that is bound by the time its turn comes. */
        if (!operand || !(fp_may_play(&matcher->index, indexed, role, operand) ||
                          (indexed->aliases[role] & bound)))
            return FP_OK;
        bound |= indexed->reaches[role];
        goals[count++] = (goal){role, node->inputs[slot]};
    }
    while (count-- > 0) {
        goals[count].next = rest;
        rest = &goals[count];
    }
    return solve_flawed(matcher, rest, flaw);
}

static fp_status try_node(fp_matcher *matcher, const fp_rule *rule, const fp_node *node,
                          fp_refusal flaw, const goal *rest)
{
    fp_op op = rule->op == FP_RULE_ACTIVATION ? node->op : rule->op;
    bool commutes = fp_op_is(op, FP_TRAIT_COMMUTES);
    bool may_be_backwards = op == FP_OP_SUB || op == FP_OP_DIV || op == FP_OP_POW;

    matcher->match.nodes[rule->role] = node;
    if (rule->op == FP_RULE_ACTIVATION)
        matcher->activation = op;
    FP_TRY(solve_operands(matcher, rule, node, false, flaw, rest));
    if (!(commutes || may_be_backwards) || node->operand_count != 2 ||
        node->inputs[0] == node->inputs[1] || flaw.reason != FP_ACCEPTED)
        return FP_OK;
    if (!commutes)
        flaw = FP_REFUSE(OPERAND, node->outputs[0], "has its operands the other way round");
    return solve_operands(matcher, rule, node, true, flaw, rest);
}

static fp_status try_real_node(fp_matcher *matcher, const fp_rule *rule, uint32_t id,
                               const goal *rest)
{
    const fp_node *node = &matcher->match.graph->nodes.items[id];
    fp_refusal flaw = FP_ACCEPT;

    if (node->op == FP_OP_OPAQUE && rule->op != FP_OP_OPAQUE && rule_takes(rule, fp_twin_of(node)))
        flaw = FP_REFUSE(DOMAIN, node->outputs[0],
                         "comes from another domain's operator, which only shares the name");
    else if (!rule_takes(rule, node->op))
        return FP_OK;
    fp_include(&matcher->match, id);
    return try_node(matcher, rule, node, flaw, rest);
}

static fp_status try_fusion(fp_matcher *matcher, const fp_rule *rule, uint32_t index,
                            const goal *rest)
{
    const fp_candidate *found = &matcher->planner->candidates.items[index];
    const fp_proposal *proposal = found->proposal;

    if (!proposal || proposal->node_count != 1 || !rule_takes(rule, proposal->nodes->node.op))
        return FP_OK;
    for (uint32_t m = 0; m < found->member_count; m++)
        fp_include(&matcher->match, found->members[m]);
    for (uint32_t i = 0; i < proposal->absorbed.count; i++)
        fp_absorb(&matcher->match, proposal->absorbed.items[i]);
    matcher->match.nested[rule->role] = proposal->nodes;
    return try_node(matcher, rule, &proposal->nodes->node, FP_ACCEPT, rest);
}

static fp_status try_number(fp_matcher *matcher, const fp_rule *rule, const goal *current)
{
    fp_match *m = &matcher->match;
    fp_match_counts counts = m->counts;
    fp_refusal flaw = rule->op == FP_RULE_EXACTLY
                          ? fp_check_exactly(m, current->tensor, rule->number)
                          : fp_check_roughly(m, current->tensor, rule->number);

    if (flaw.reason != FP_UNRELATED)
        FP_TRY(solve_flawed(matcher, current->next, flaw));
    m->counts = counts;
    return FP_OK;
}

static fp_status try_rule(fp_matcher *matcher, const fp_rule *rule, const goal *current)
{
    fp_match *m = &matcher->match;
    const uint32_t *first_named = matcher->planner->first_named;
    uint32_t producer = m->graph->tensors.items[current->tensor].producer;
    fp_match_counts counts = m->counts;

    if (rule->op == FP_RULE_ALIAS)
        return solve(matcher, &(goal){rule->operands[0], current->tensor, current->next});
    if (rule->op == FP_RULE_EXACTLY || rule->op == FP_RULE_ROUGHLY)
        return try_number(matcher, rule, current);
    if (producer == FP_NONE ||
        !(fp_ops_of_rule(&matcher->index, matcher->indexed, rule) &
          matcher->index.ops_at[producer]) ||
        m->graph->nodes.items[producer].outputs[0] != current->tensor)
        return FP_OK;
    FP_TRY(try_real_node(matcher, rule, producer, current->next));
    for (uint32_t i = first_named[producer]; i < first_named[producer + 1]; i++) {
        m->counts = counts;
        FP_TRY(try_fusion(matcher, rule, i, current->next));
    }
    m->counts = counts;
    m->nodes[rule->role] = NULL;
    m->nested[rule->role] = NULL;
    return FP_OK;
}

static fp_status solve(fp_matcher *matcher, const goal *goals)
{
    if (matcher->steps_left == 0)
        return FP_OK;
    matcher->steps_left--;
    if (!goals)
        return matcher->on_match(matcher);

    const fp_indexed_pattern *indexed = matcher->indexed;
    const fp_rule *rules = indexed->pattern->rules + indexed->first_rule[goals->role];
    uint32_t *value = &matcher->match.values[goals->role];

    if (*value == goals->tensor)
        return solve(matcher, goals->next);
    if (*value != FP_NONE)
        return solve_flawed(matcher, goals->next,
                            FP_REFUSE(OPERAND, goals->tensor,
                                      "stands where the pattern reads an earlier operand again"));
    *value = goals->tensor;
    matcher->bound ^= UINT64_C(1) << goals->role;
    if (indexed->rule_count[goals->role] == 0)
        FP_TRY(solve(matcher, goals->next));
    for (uint32_t i = 0; i < indexed->rule_count[goals->role]; i++)
        FP_TRY(try_rule(matcher, &rules[i], goals));
    *value = FP_NONE;
    matcher->bound ^= UINT64_C(1) << goals->role;
    return FP_OK;
}

fp_status fp_run_matcher(fp_matcher *matcher)
{
    goal first = {matcher->indexed->root, fp_result_of(matcher->planner, matcher->root), NULL};

    matcher->steps_left = MAX_STEPS;
    matcher->activation = FP_OP_OPAQUE;
    matcher->match.overflowed = false;
    return first.tensor == FP_NONE ? FP_OK : solve(matcher, &first);
}
