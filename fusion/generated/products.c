/* A generated product copies its operands and its result in any case, so it can work the nodes
 * before and after it into those copies for next to nothing. */
#include <string.h>

#include "fusion/generated/generated.h"
#include "fusion/generic/fit.h"

enum { MAX_MEMBERS = 96, MAX_EPILOGUE = 24 };

static bool works_on_reals(const fp_planner *planner, uint32_t node, uint32_t traits)
{
    const fp_node *n = &planner->graph->nodes.items[node];

    return !fp_is_member(&planner->flow, node) && fp_op_is(n->op, traits) &&
           fp_check_fusable(planner, node).reason == FP_ACCEPTED &&
           fp_output(planner->graph, n, 0)->type->dtype == FP_DTYPE_F32;
}

/* Of the candidate whose boundary is the flow's. One that cannot run is not worth a report. */
static fp_status offer(fp_planner *planner, const fp_kernel *kernel, fp_candidate candidate)
{
    FP_TRY(fp_check_convex(&planner->flow, FP_CONVEXITY_STEPS, &candidate.refusal));
    if (candidate.refusal.reason == FP_ACCEPTED)
        FP_TRY(fp_assess(planner, kernel, &candidate));
    return candidate.priced ? fp_add_candidate(planner, candidate) : FP_OK;
}

/* Whether the node serves only the members of the flow's boundary. */
static bool only_prepares(const fp_planner *planner, uint32_t node)
{
    fp_ids consumers = fp_list(planner->flow.dag.consumers, node);

    for (uint32_t i = 0; i < consumers.count; i++)
        if (!fp_is_member(&planner->flow, consumers.items[i]))
            return false;
    return !planner->flow.nodes[node].always_exits &&
           works_on_reals(planner, node, FP_TRAIT_MAP | FP_TRAIT_MOVE | FP_TRAIT_VIEW);
}

fp_status fp_offer_with_preparation(fp_planner *planner, fp_candidate core)
{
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
    if (count == core.member_count)
        return FP_OK;
    return offer(planner, core.kernel, (fp_candidate){core.kind, core.proposal, members, count});
}

static fp_expr elements_of(const fp_planner *planner, uint32_t node)
{
    return fp_elements(planner->x, planner->graph->tensors.items[fp_result_of(planner, node)].type);
}

/* The earliest reader of a member that could join, after `root` and no larger; or FP_NONE. */
static uint32_t next_of_epilogue(const fp_planner *planner, fp_ids members)
{
    uint32_t root = members.items[0], next = FP_NONE;

    for (uint32_t m = 0; m < members.count; m++) {
        fp_ids consumers = fp_list(planner->flow.dag.consumers, members.items[m]);

        for (uint32_t i = 0; i < consumers.count && i < MAX_EPILOGUE; i++) {
            uint32_t node = consumers.items[i];

            if (node > root && node < next &&
                (works_on_reals(planner, node, FP_TRAIT_MAP | FP_TRAIT_VIEW) ||
                 (planner->graph->nodes.items[node].op == FP_OP_TRANSPOSE &&
                  works_on_reals(planner, node, FP_TRAIT_MOVE))) &&
                elements_of(planner, node) == elements_of(planner, root))
                next = node;
        }
    }
    return next;
}

fp_status fp_offer_with_epilogues(fp_planner *planner, fp_candidate core)
{
    uint32_t room[MAX_EPILOGUE], *members = room + MAX_EPILOGUE - 1, count = 1;

    *members = core.members[0];
    FP_TRY(fp_find_boundary(&planner->flow, (fp_ids){members, count}));
    while (count < MAX_EPILOGUE) {
        uint32_t next = next_of_epilogue(planner, (fp_ids){members, count});

        if (next == FP_NONE)
            break;
        *--members = next;
        FP_TRY(fp_find_boundary(&planner->flow, (fp_ids){members, ++count}));
        /* Training keeps an activation's operand too. */
        if (planner->flow.boundary.outputs.count <= 2 && !fp_is_free(&planner->pricing, next))
            FP_TRY(offer(planner, core.kernel, (fp_candidate){core.kind, NULL, members, count}));
    }
    return FP_OK;
}
