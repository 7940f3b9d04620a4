/* A runtime spends time on every node, also on the views and the arithmetic on sizes that have no
 * price. In decoding those are most of the nodes, and a generated kernel needs none of them. */
#include <math.h>

#include "fusion/state.h"

static bool is_in_generated_kernel(const fp_fusion_plan *plan, uint32_t original)
{
    uint32_t node = plan->canonical.node_of[original];

    return node != FP_NONE && plan->chosen_of[node] != FP_NONE &&
           fp_is_generated(&plan->candidates[plan->chosen_of[node]]);
}

/* Counts by scope the nodes without a kernel that only generated kernels would have needed. */
static void count_needless(const fp_fusion_plan *plan, bool *is_needed, uint64_t *counts)
{
    const fp_graph *graph = plan->canonical.source;

    for (uint32_t turn = graph->nodes.count; turn-- > 0;) {
        uint32_t id = graph->order[turn];
        const fp_node *node = &graph->nodes.items[id];
        const fp_tensor *result = fp_output(graph, node, 0);
        uint8_t fate = plan->canonical.fate[id];

        if (!result || (fate != FP_FATE_KEPT && fate != FP_FATE_FOLDED))
            continue;
        if (fate == FP_FATE_KEPT ? is_in_generated_kernel(plan, id)
                                 : !is_needed[node->outputs[0]]) {
            counts[fp_host_of(graph, id)] += fate == FP_FATE_KEPT
                                                 ? fp_op_is(node->op, FP_TRAIT_VIEW)
                                                 : result->stage == FP_STAGE_SIZE;
            continue;
        }
        for (uint32_t slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot] != FP_NONE)
                is_needed[node->inputs[slot]] = true;
    }
}

/* Over one run of the model. Of an If's two branches, one runs. */
static double add_up(const fp_planner *planner, const uint64_t *counts)
{
    double sum = (double)counts[0];

    for (uint32_t s = 1; s < fp_scope_count(planner->graph); s++) {
        uint32_t owner = fp_planned_owner(&planner->canonical, s);
        const uint32_t *both =
            owner == FP_NONE ? NULL : planner->graph->nodes.items[owner].extra->scopes;
        bool is_toss_up =
            both && both[1] && planner->scopes[both[0]].trips && planner->scopes[both[1]].trips;

        sum += (double)counts[s] * (double)planner->scopes[s].runs / (is_toss_up ? 2 : 1);
    }
    return sum;
}

fp_status fp_charge_spared_nodes(const fp_planner *planner, fp_fusion_plan *plan)
{
    const fp_device_model *device = fp_target_device(plan->target);
    fp_price *baseline = &plan->baseline.price;

    if (!device || device->node_ns + device->node_miss_ns == 0)
        return FP_OK;

    fp_arena scratch = fp_arena_make(&planner->arena->allocator);
    bool *is_needed = FP_NEW(&scratch, bool, plan->canonical.source->tensors.count);
    uint64_t *counts = FP_NEW(&scratch, uint64_t, fp_scope_count(planner->graph));
    fp_status status = fp_arena_status(&scratch);

    if (status == FP_OK) {
        count_needless(plan, is_needed, counts);

        /* An estimate has a kernel's misses. A calibration, which repeats each kernel, has none. */
        double kernels =
            baseline->sources ? fmax((double)plan->baseline.kernels - plan->after.kernels, 0) : 0;
        double others = add_up(planner, counts);
        double missed = 1 - fp_share_cached(&device->chip, (double)baseline->bytes_moved);
        double ns = others * device->node_ns + (kernels + others) * missed * device->node_miss_ns;

        plan->spared_ps =
            (uint64_t)fmin(round(1e3 * ns), (double)(UINT64_MAX - baseline->time_ps) / 2);
        baseline->time_ps += plan->spared_ps;
    }
    fp_arena_free(&scratch);
    return status;
}
