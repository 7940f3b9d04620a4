#include "fusion/generated/generated.h"

#include <string.h>

#include "fusion/generic/fit.h"

/* Of the flow's boundary. `x` is the planner's expressions, or a fork of them. */
static fp_status make_kernel(const fp_planner *planner, fp_exprs *x, fp_arena *arena,
                             fp_loop_kernel *kernel)
{
    const fp_boundary *boundary = &planner->flow.boundary;
    fp_ids given = boundary->members, leaving = FP_IDS(boundary->outputs);
    uint32_t *members = fp_arena_copy(arena, given.items, given.count, sizeof *members);
    uint32_t *results = fp_arena_copy(arena, leaving.items, leaving.count, sizeof *results);

    FP_TRY_ALLOC(members && results);
    fp_sort_ids(members, given.count);

    fp_group group = {x,
                      planner->graph,
                      {members, given.count},
                      {results, leaving.count},
                      fp_target_writes(planner->target, FP_WRITES_MICROSOFT)};

    return fp_make_kernel(arena, &group, kernel);
}

fp_status fp_candidate_kernel(const fp_fusion_plan *plan, const fp_candidate *candidate,
                              fp_exprs *x, fp_arena *arena, fp_loop_kernel *kernel)
{
    FP_TRY(fp_find_boundary(&plan->planner->flow, fp_members(candidate)));
    return make_kernel(plan->planner, x, arena, kernel);
}

/* Leaves only the kernel's verdict usable. */
static fp_status try_kernel(const fp_planner *planner, fp_loop_kernel *kernel)
{
    fp_arena scratch = fp_arena_make(&planner->arena->allocator);
    fp_status status = make_kernel(planner, planner->x, &scratch, kernel);

    fp_arena_free(&scratch);
    return status;
}

static fp_refusal refuse_claimed(const fp_planner *planner, uint32_t node)
{
    return FP_REFUSE(RUNTIME, fp_result_of(planner, node),
                     "comes from a node that the runtime works into a neighbour, or runs in that "
                     "neighbour's blocked layout");
}

fp_refusal fp_may_generate(const fp_planner *planner, uint32_t node)
{
    if (planner->claimant_of && planner->claimant_of[node] != FP_NONE)
        return refuse_claimed(planner, node);
    if (planner->obstacles && planner->obstacles[node])
        return FP_REFUSE(GENERATOR, FP_NONE, planner->obstacles[node]);
    return FP_ACCEPT;
}

fp_status fp_check_generated(fp_planner *planner, fp_refusal *refusal, bool *is_slow)
{
    fp_ids members = planner->flow.boundary.members;
    fp_loop_kernel kernel;

    for (uint32_t m = 0; planner->claimant_of && m < members.count; m++) {
        uint32_t claimant = planner->claimant_of[members.items[m]];

        if (claimant != FP_NONE && !fp_is_member(&planner->flow, claimant)) {
            *refusal = refuse_claimed(planner, members.items[m]);
            return FP_OK;
        }
    }
    FP_TRY(try_kernel(planner, &kernel));
    *refusal = kernel.obstacle ? FP_REFUSE(GENERATOR, FP_NONE, kernel.obstacle) : FP_ACCEPT;
    *is_slow = kernel.is_slow;
    return FP_OK;
}

/* Whether the node only prepares reals for the members of the flow's boundary. */
static bool only_prepares(const fp_planner *planner, uint32_t node)
{
    const fp_node *n = &planner->graph->nodes.items[node];
    fp_ids consumers = fp_list(planner->flow.dag.consumers, node);

    for (uint32_t i = 0; i < consumers.count; i++)
        if (!fp_is_member(&planner->flow, consumers.items[i]))
            return false;
    return !fp_is_member(&planner->flow, node) && !planner->flow.nodes[node].always_exits &&
           fp_op_is(n->op, FP_TRAIT_MAP | FP_TRAIT_MOVE | FP_TRAIT_VIEW) &&
           fp_check_fusable(planner, node).reason == FP_ACCEPTED &&
           fp_output(planner->graph, n, 0)->type->dtype == FP_DTYPE_F32;
}

/* Attention copies its operands to scratch anyway, so it can work in their biases, splits and
 * rotations for next to nothing. */
static fp_status offer_with_preparation(fp_planner *planner, fp_candidate core)
{
    enum { MAX_MEMBERS = 96 };
    uint32_t members[MAX_MEMBERS], count = core.member_count;

    if (count > MAX_MEMBERS)
        return FP_OK;
    memcpy(members, core.members, count * sizeof *members);
    FP_TRY(fp_find_boundary(&planner->flow, (fp_ids){members, count}));
    for (uint32_t m = 0; m < count; m++) {
        fp_ids producers = fp_list(planner->flow.dag.producers, members[m]);

        for (uint32_t i = 0; i < producers.count && count < MAX_MEMBERS; i++) {
            if (!only_prepares(planner, producers.items[i]))
                continue;
            members[count++] = producers.items[i];
            FP_TRY(fp_find_boundary(&planner->flow, (fp_ids){members, count}));
        }
    }

    fp_candidate grown = {core.kind, core.proposal, members, count};

    FP_TRY(fp_check_convex(&planner->flow, FP_CONVEXITY_STEPS, &grown.refusal));
    if (count > core.member_count && grown.refusal.reason == FP_ACCEPTED)
        FP_TRY(fp_assess(planner, core.kernel, &grown));
    return grown.priced ? fp_add_candidate(planner, grown) : FP_OK;
}

static bool is_attention(const fp_candidate *candidate)
{
    return candidate->proposal->node_count == 1 &&
           candidate->proposal->nodes->node.op == FP_OP_FLASH_ATTN;
}

static fp_status offer_named(fp_planner *planner, uint32_t index)
{
    fp_candidate named = planner->candidates.items[index];
    fp_candidate twin = {named.kind, named.proposal, named.members, named.member_count};
    const fp_kernel *kernel = named.proposal && !named.proposal->custom
                                  ? fp_target_generated(planner->target, named.proposal->kernel)
                                  : NULL;

    if (!kernel)
        return FP_OK;
    FP_TRY(fp_find_boundary(&planner->flow, fp_members(&twin)));
    FP_TRY(fp_assess(planner, kernel, &twin));
    if (twin.priced && is_attention(&twin))
        FP_TRY(offer_with_preparation(planner, twin));
    if (named.priced &&
        (twin.refusal.reason != FP_ACCEPTED || twin.fused.time_ps >= named.fused.time_ps))
        return FP_OK;
    /* The runtime's own has to stay, since the baseline is made of those. */
    if (named.made_by_runtime)
        return FP_PUSH(planner->arena, &planner->candidates, twin);
    planner->candidates.items[index] = twin;
    return FP_OK;
}

static fp_status offer_single(fp_planner *planner, uint32_t node, const char **obstacle)
{
    const char *kind = fp_ops[planner->graph->nodes.items[node].op].name;
    const fp_kernel *kernel = fp_target_generated(planner->target, kind);
    fp_candidate single = {kind, NULL, &node, 1};
    fp_loop_kernel alone;

    FP_TRY(fp_find_boundary(&planner->flow, fp_members(&single)));
    FP_TRY(try_kernel(planner, &alone));
    /* An obstacle that is not the op's own may go in a larger group. */
    *obstacle = alone.culprit == node ? alone.obstacle : NULL;
    if (!kernel)
        return FP_OK;
    FP_TRY(fp_assess(planner, kernel, &single));
    return fp_add_candidate(planner, single);
}

fp_status fp_offer_generated(fp_planner *planner)
{
    const char **obstacles = FP_NEW(planner->arena, const char *, planner->graph->nodes.count);

    FP_TRY_ALLOC(obstacles);
    if (fp_target_writes(planner->target, FP_WRITES_MICROSOFT))
        FP_TRY(fp_find_claims(planner, &planner->claimant_of));
    for (uint32_t node = 0; node < planner->graph->nodes.count; node++)
        FP_TRY(offer_single(planner, node, &obstacles[node]));
    planner->obstacles = obstacles;
    for (uint32_t i = 0; i < planner->first_named[planner->graph->nodes.count]; i++)
        FP_TRY(offer_named(planner, i));
    return FP_OK;
}
