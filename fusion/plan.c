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

static bool next_step(const fp_fusion_plan *plan, uint32_t first, uint32_t end,
                      fp_planned_step *step)
{
    const uint32_t *next =
        step->nodes.items ? step->nodes.items + step->nodes.count : plan->order + first;

    if (next == plan->order + end)
        return false;
    step->fusion =
        plan->chosen_of[*next] == FP_NONE ? NULL : &plan->candidates[plan->chosen_of[*next]];
    step->nodes = (fp_ids){next, step->fusion ? step->fusion->member_count : 1};
    return true;
}

bool fp_next_step(const fp_fusion_plan *plan, fp_planned_step *step)
{
    return next_step(plan, 0, plan->planner->graph->nodes.count, step);
}

bool fp_next_step_in(const fp_fusion_plan *plan, uint32_t scope, fp_planned_step *step)
{
    return next_step(plan, plan->canonical.first_in[scope], plan->canonical.first_in[scope + 1],
                     step);
}

static fp_status find_boundary(const fp_flow *flow, fp_arena *scratch, fp_arena *arena,
                               fp_boundary *boundary)
{
    fp_pool tensors = {0}; /* the members' own come first */
    fp_id_vec uses = {0};  /* of those, that lie outside */

    for (uint32_t m = 0; m < boundary->members.count; m++) {
        const fp_node *node = &flow->graph->nodes.items[boundary->members.items[m]];

        for (uint32_t i = 0; i < node->output_count; i++)
            if (node->outputs[i] != FP_NONE) {
                fp_pool_intern(scratch, &tensors, &node->outputs[i], sizeof(uint32_t));
                FP_TRY(FP_PUSH(scratch, &uses, flow->tensors[node->outputs[i]].uses));
            }
    }
    for (uint32_t m = 0; m < boundary->members.count; m++) {
        const fp_node *node = &flow->graph->nodes.items[boundary->members.items[m]];

        for (uint32_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i] == FP_NONE)
                continue;

            uint32_t id = fp_pool_intern(scratch, &tensors, &node->inputs[i], sizeof(uint32_t));

            if (id < uses.count)
                uses.items[id] -= uses.items[id] > 0;
            else if (id == uses.count + boundary->inputs.count)
                FP_TRY(FP_PUSH(arena, &boundary->inputs, node->inputs[i]));
        }
    }
    FP_TRY(fp_arena_status(scratch));
    for (uint32_t id = 0; id < uses.count; id++)
        if (uses.items[id] > 0)
            FP_TRY(FP_PUSH(arena, &boundary->outputs,
                           *(const uint32_t *)tensors.blobs.items[id].bytes));
    return FP_OK;
}

fp_status fp_candidate_boundary(const fp_fusion_plan *plan, const fp_candidate *candidate,
                                fp_arena *arena, fp_boundary *boundary)
{
    fp_arena scratch = fp_arena_make(&arena->allocator);

    boundary->members =
        (fp_ids){candidate->members, candidate->member_count + candidate->copy_count};
    boundary->inputs.count = boundary->outputs.count = 0;

    fp_status status = find_boundary(&plan->planner->flow, &scratch, arena, boundary);

    fp_arena_free(&scratch);
    return status;
}

bool fp_proposal_price(const fp_fusion_plan *plan, const fp_proposal *proposal, fp_price *price)
{
    fp_memo_record record = fp_price_afresh(&plan->planner->pricing, &(fp_boundary){0},
                                            (fp_priced_as){NULL, proposal}, &(fp_launches){0});

    *price = record.fused;
    return record.status == FP_COUNTED;
}

/* A plan keeps prices and no workloads, so the candidate is priced once more. */
fp_status fp_candidate_launches(const fp_fusion_plan *plan, const fp_candidate *candidate,
                                fp_launches *launches)
{
    fp_arena scratch = fp_arena_make(&plan->planner->arena->allocator);
    fp_boundary boundary = {0};
    fp_status status = fp_candidate_boundary(plan, candidate, &scratch, &boundary);

    if (status == FP_OK)
        fp_price_afresh(
            &plan->planner->pricing, &boundary,
            (fp_priced_as){candidate->spec, candidate->priced_as, candidate->operations}, launches);
    fp_arena_free(&scratch);
    return status == FP_OK ? fp_arena_status(plan->planner->arena) : status;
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

const char *fp_why_uncounted(const fp_fusion_plan *plan, uint32_t node)
{
    return fp_signature_of(&plan->planner->pricing, node)->why_uncounted;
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

fp_status fp_original_nodes(const fp_canonical *canonical, fp_ids nodes, fp_arena *arena,
                            fp_id_vec *ids)
{
    ids->count = 0;
    for (uint32_t m = nodes.count; m-- > 0;) {
        fp_ids originals = fp_list(canonical->originals, nodes.items[m]);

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

static bool is_claimed(const fp_fusion_plan *plan, uint32_t node, const fp_candidate *outer,
                       const fp_pool *claimed)
{
    return plan->chosen_of[node] != (uint32_t)(outer - plan->candidates) ||
           fp_pool_find(claimed, &node, sizeof node) != FP_NONE;
}

/* The largest such match at `root` whose members are all unclaimed, or FP_NONE. */
static uint32_t largest_at(const fp_fusion_plan *plan, const fp_candidate *outer, uint32_t root,
                           const fp_pool *claimed)
{
    const fp_planner *planner = plan->planner;
    uint32_t best = FP_NONE, best_size = 0;

    for (uint32_t i = planner->first_named[root]; i < planner->first_named[root + 1]; i++) {
        const fp_candidate *inner = &plan->candidates[i];
        bool fits = inner->member_count > best_size && is_own_thing(inner, outer);

        for (uint32_t m = 0; fits && m < inner->member_count; m++)
            fits = !is_claimed(plan, inner->members[m], outer, claimed);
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
    fp_arena scratch = fp_arena_make(&arena->allocator);
    uint32_t count = candidate->member_count;
    uint32_t *members = fp_arena_copy(&scratch, candidate->members, count, sizeof *members);
    fp_pool claimed = {0};

    ids->count = 0;
    fp_sort_ids(members, members ? count : 0);
    for (uint32_t m = count; members && m-- > 0;) {
        uint32_t found = largest_at(plan, candidate, members[m], &claimed);

        if (found == FP_NONE || FP_PUSH(arena, ids, found) != FP_OK)
            continue;
        for (uint32_t i = 0; i < plan->candidates[found].member_count; i++)
            fp_pool_intern(&scratch, &claimed, &plan->candidates[found].members[i],
                           sizeof(uint32_t));
    }
    fp_sort_ids(ids->items, ids->count);

    fp_status status = fp_arena_status(&scratch);

    fp_arena_free(&scratch);
    return status == FP_OK ? fp_arena_status(arena) : status;
}

bool fp_candidate_is_notable(const fp_candidate *candidate)
{
    fp_reason reason = candidate->refusal.reason;

    if (candidate->is_regrouped)
        return false;
    return candidate->proposal || (reason != FP_REJECT_OVERLAP && reason != FP_REJECT_STRATEGY);
}
