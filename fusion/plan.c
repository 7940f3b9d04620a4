/* Reading a finished plan. */
#include "fusion/plan.h"

#include <string.h>

#include "fusion/state.h"

fp_cost fp_planned_cost(const fp_fusion_plan *plan, uint32_t node)
{
    const fp_signature *signature = fp_signature_of(&plan->planner->pricing, node);
    fp_exprs *x = plan->planner->x;
    fp_price price = signature->price;

    if (!signature->counted)
        return (fp_cost){.status = FP_UNCOUNTED, .reason = signature->why_uncounted};
    return (fp_cost){fp_count(x, price.flops), fp_count(x, price.bytes_moved),
                     fp_count(x, price.overhead_ns), .time_ps = price.time_ps, .timed = true};
}

fp_price fp_candidate_parts(const fp_fusion_plan *plan, const fp_candidate *candidate)
{
    return fp_parts_price(plan->planner, fp_members(candidate));
}

double fp_candidate_saving(const fp_fusion_plan *plan, const fp_candidate *candidate)
{
    uint64_t parts = fp_parts_time(plan->planner, fp_members(candidate));
    uint64_t fused = candidate->fused.time_ps;

    return parts >= fused ? (double)(parts - fused) : -(double)(fused - parts);
}

fp_status fp_candidate_results(const fp_fusion_plan *plan, const fp_candidate *candidate,
                               fp_ids *results)
{
    FP_TRY(fp_find_boundary(&plan->planner->flow, fp_members(candidate)));
    *results = FP_IDS(plan->planner->flow.boundary.outputs);
    return FP_OK;
}

fp_status fp_candidate_operands(const fp_fusion_plan *plan, const fp_candidate *candidate,
                                fp_ids *operands)
{
    FP_TRY(fp_find_boundary(&plan->planner->flow, fp_members(candidate)));
    *operands = FP_IDS(plan->planner->flow.boundary.inputs);
    return FP_OK;
}

bool fp_proposal_price(const fp_fusion_plan *plan, const fp_proposal *proposal, fp_price *price)
{
    fp_memo_record record = fp_price_in_turn(&plan->planner->pricing, NULL, proposal);

    *price = record.fused;
    return record.status == FP_COUNTED;
}

/* A plan keeps prices and no workloads, so the candidate is priced once more. */
fp_status fp_candidate_launches(const fp_fusion_plan *plan, const fp_candidate *candidate,
                                fp_launches *launches)
{
    fp_planner *planner = plan->planner;
    fp_candidate again = *candidate;

    *launches = (fp_launches){0};
    FP_TRY(fp_find_boundary(&planner->flow, fp_members(&again)));
    planner->pricing.witness = launches;

    fp_status status = fp_assess(planner, again.kernel, &again);

    planner->pricing.witness = NULL;
    return status == FP_OK ? fp_arena_status(planner->arena) : status;
}

fp_launches fp_node_launches(const fp_fusion_plan *plan, uint32_t node)
{
    const fp_signature *signature = fp_signature_of(&plan->planner->pricing, node);

    if (signature->price.time_ps == 0)
        return (fp_launches){0};
    return (fp_launches){1 + fp_body_count(&plan->planner->graph->nodes.items[node]),
                         fp_member_workload(&plan->planner->pricing, node)};
}

uint64_t fp_node_time(const fp_fusion_plan *plan, uint32_t node)
{
    return fp_signature_of(&plan->planner->pricing, node)->price.time_ps;
}

fp_status fp_launches_of(const fp_fusion_plan *plan, uint32_t node, uint32_t *count,
                         fp_workload *last)
{
    fp_launches launches = fp_node_launches(plan, node);

    if (plan->chosen_of[node] != FP_NONE)
        FP_TRY(fp_candidate_launches(plan, &plan->candidates[plan->chosen_of[node]], &launches));
    *count = launches.count;
    *last = launches.last;
    return FP_OK;
}

bool fp_is_generic(const fp_candidate *candidate)
{
    return strcmp(candidate->kind, FP_GENERIC_KIND) == 0;
}

fp_status fp_candidate_nodes(const fp_fusion_plan *plan, const fp_candidate *candidate,
                             fp_arena *arena, fp_id_vec *ids)
{
    ids->count = 0;
    for (uint32_t m = candidate->member_count; m-- > 0;) {
        fp_ids originals = fp_list(plan->canonical.originals, candidate->members[m]);

        for (uint32_t i = 0; i < originals.count; i++)
            FP_TRY(FP_PUSH(arena, ids, originals.items[i]));
    }
    fp_sort_ids(ids->items, ids->count);
    return FP_OK;
}

/* Whether a match is worth naming inside `outer`: a step on the way to it, such as the matmul_bias
 * of a matmul_bias_relu, is not. */
static bool is_own_thing(const fp_candidate *inner, const fp_candidate *outer)
{
    if (!inner->proposal || inner->proposal->node_count != 1 ||
        (outer->proposal && inner->member_count == outer->member_count))
        return false;

    fp_op op = inner->proposal->nodes->node.op;

    /* Of a residual and a norm, the norm is the name to look for. */
    if (op == FP_OP_ADD_LAYER_NORM || op == FP_OP_ADD_RMS_NORM || op == FP_OP_MATMUL)
        return false;
    return !outer->proposal || outer->proposal->node_count != 1 ||
           outer->proposal->nodes->node.op != op;
}

/* The largest such match at `root` whose members are all unclaimed, or FP_NONE. */
static uint32_t largest_at(const fp_fusion_plan *plan, const fp_candidate *outer, uint32_t root,
                           const bool *claimed)
{
    const fp_planner *planner = plan->planner;
    uint32_t best = FP_NONE, best_size = 0;

    for (uint32_t i = planner->first_named[root]; i < planner->first_named[root + 1]; i++) {
        const fp_candidate *inner = &plan->candidates[i];
        bool fits = inner->member_count > best_size && is_own_thing(inner, outer);

        for (uint32_t m = 0; fits && m < inner->member_count; m++)
            fits = fp_is_member(&planner->flow, inner->members[m]) &&
                   !claimed[planner->flow.nodes[inner->members[m]].position];
        if (fits) {
            best = i;
            best_size = inner->member_count;
        }
    }
    return best;
}

fp_status fp_candidate_contents(const fp_fusion_plan *plan, const fp_candidate *candidate,
                                fp_arena *arena, fp_id_vec *ids)
{
    fp_planner *planner = plan->planner;
    uint32_t count = candidate->member_count;

    ids->count = planner->claimed.count = planner->sorted.count = 0;
    FP_TRY(FP_EXTEND(planner->arena, &planner->claimed, count));
    for (uint32_t m = 0; m < count; m++)
        FP_TRY(FP_PUSH(planner->arena, &planner->sorted, candidate->members[m]));
    fp_sort_ids(planner->sorted.items, count);
    FP_TRY(fp_find_boundary(&planner->flow, FP_IDS(planner->sorted)));
    for (uint32_t m = count; m-- > 0;) {
        uint32_t found =
            largest_at(plan, candidate, planner->sorted.items[m], planner->claimed.items);

        if (found == FP_NONE)
            continue;
        for (uint32_t i = 0; i < plan->candidates[found].member_count; i++)
            planner->claimed
                .items[planner->flow.nodes[plan->candidates[found].members[i]].position] = true;
        FP_TRY(FP_PUSH(arena, ids, found));
    }
    fp_sort_ids(ids->items, ids->count);
    return FP_OK;
}

bool fp_candidate_is_notable(const fp_candidate *candidate)
{
    fp_reason reason = candidate->refusal.reason;

    return candidate->proposal || (reason != FP_REJECT_OVERLAP && reason != FP_REJECT_STRATEGY);
}
