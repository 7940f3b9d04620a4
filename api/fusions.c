/* A plan as numbers and ids. */
#include "api/call.h"
#include "api/kernels.h"
#include "formats/text/fragment.h"
#include "fusion/custom/kind.h"
#include "report/plan.h"

enum { PS_PER_NS = 1000 };

static fp_estimate estimate_of(fp_price price)
{
    return (fp_estimate){price.flops, price.bytes_moved, price.overhead_ns};
}

static double nanoseconds(uint64_t picoseconds)
{
    return (double)picoseconds / PS_PER_NS;
}

static fp_totals totals_of(const fp_fusion_plan *plan, const fp_plan_total *total)
{
    fp_totals totals = {estimate_of(total->price), nanoseconds(total->price.time_ps),
                        total->kernels, total->uncounted};

    if (!fp_as_count(plan->canonical.model->exprs, total->peak_bytes, &totals.peak_bytes))
        totals.peak_bytes = 0;
    return totals;
}

fp_status fp_plan_get_summary(const fp_plan *plan, fp_plan_summary *summary, fp_error *error)
{
    FP_NEED(plan, error);
    FP_NEED(summary, error);

    const fp_fusion_plan *made = &plan->fusion;
    fp_plan_summary own = {
        .before = totals_of(made, &made->before),
        .baseline = totals_of(made, &made->baseline),
        .after = totals_of(made, &made->after),
        .lower_bound_ns = nanoseconds(made->lower_bound_ps),
        .fusion_count = made->fusions.count,
    };

    return fp_copy_result(&own, sizeof own, summary, error);
}

static fp_status list_nodes(const fp_plan *plan, const fp_candidate *chosen, fp_fusion *fusion)
{
    fp_arena *arena = &plan->model->arena;
    fp_id_vec positions = {0};

    FP_TRY(fp_candidate_nodes(&plan->fusion, chosen, arena, &positions));

    uint64_t *ids = FP_NEW(arena, uint64_t, positions.count);

    FP_TRY_ALLOC(ids);
    for (uint32_t i = 0; i < positions.count; i++)
        ids[i] = plan->source->is_built ? plan->source->node_ids[positions.items[i]]
                                        : positions.items[i];
    fusion->nodes = ids;
    fusion->node_count = positions.count;
    return FP_OK;
}

/* Leaves out those that canonicalising made. Within a registered kind, where the position of a
 * value has a meaning, one that is not among `needed` keeps its place as FP_NO_VALUE. */
static const fp_value *list_values(const fp_plan *plan, fp_ids tensors, const fp_ids *needed,
                                   size_t *count)
{
    fp_value *values = FP_NEW(&plan->model->arena, fp_value, tensors.count);

    for (uint32_t i = 0; values && i < tensors.count; i++) {
        uint32_t tensor = tensors.items[i];
        bool is_listed = tensor < plan->source->graph->tensors.count &&
                         (!needed || fp_find_id(*needed, tensor) != FP_NONE);

        if (is_listed || needed)
            values[(*count)++] = is_listed ? tensor : FP_NO_VALUE;
    }
    return values;
}

static fp_status list_boundary(const fp_plan *plan, const fp_candidate *chosen, fp_fusion *fusion)
{
    const fp_custom_match *custom = chosen->proposal ? chosen->proposal->custom : NULL;
    fp_boundary boundary = {0};

    FP_TRY(fp_candidate_boundary(&plan->fusion, chosen, &plan->model->arena, &boundary));

    fp_ids operands = FP_IDS(boundary.inputs), results = FP_IDS(boundary.outputs);

    fusion->operands = list_values(plan, custom ? custom->operands : operands,
                                   custom ? &custom->operands : NULL, &fusion->operand_count);
    fusion->results = list_values(plan, custom ? custom->results : results,
                                  custom ? &results : NULL, &fusion->result_count);
    return fp_arena_status(&plan->model->arena);
}

static fp_status list_views(const fp_plan *plan, const fp_fused_node *fused, fp_fusion *fusion)
{
    const char **views = FP_NEW(&plan->model->arena, const char *, fused->node.input_count + 1);

    FP_TRY_ALLOC(views);
    for (uint32_t i = 0; i <= fused->node.input_count; i++) {
        fp_text text = {&plan->model->arena};

        if (!fused->types[i])
            continue;
        FP_TRY(fp_write_type_text(plan->fusion.canonical.model, fused->types[i], &text));
        views[i] = fp_text_string(&text);
    }
    fusion->op_views = views;
    return FP_OK;
}

static fp_status name_op(const fp_plan *plan, const fp_proposal *proposal, fp_fusion *fusion)
{
    if (!proposal || proposal->node_count != 1 || fusion->result_count != 1)
        return FP_OK;

    const fp_node *node = &proposal->nodes->node;
    fp_text params = {&plan->model->arena};

    for (uint32_t slot = 0; slot < node->operand_count; slot++)
        if (node->inputs[slot] != FP_NONE &&
            node->inputs[slot] >= plan->source->graph->tensors.count)
            return FP_OK;
    if (node->params)
        fp_write_params_text(node->op, node->params, &params);
    fusion->op = fp_ops[node->op].name;
    fusion->params = fp_text_string(&params);
    fusion->op_operands = node->inputs;
    fusion->op_operand_count = node->operand_count;
    FP_TRY(fp_text_status(&params));
    return proposal->nodes->types ? list_views(plan, proposal->nodes, fusion) : FP_OK;
}

static fp_status describe(const fp_plan *plan, size_t index, fp_error *error)
{
    const fp_candidate *chosen = &plan->fusion.candidates[plan->fusion.fusions.items[index]];
    fp_price parts = fp_candidate_parts(&plan->fusion, chosen);
    fp_fusion fusion = {
        .kind = chosen->kind,
        .parts = estimate_of(parts),
        .fused = estimate_of(chosen->fused),
        .parts_ns = nanoseconds(parts.time_ps),
        .fused_ns = nanoseconds(chosen->fused.time_ps),
    };

    FP_TRY(list_nodes(plan, chosen, &fusion));
    if (plan->source->is_built) {
        FP_TRY(list_boundary(plan, chosen, &fusion));
        FP_TRY(fp_is_generated(chosen) ? fp_describe_function(plan, index, NULL, &fusion, error)
                                       : name_op(plan, chosen->proposal, &fusion));
    }
    plan->described[index] = fp_arena_copy(&plan->model->arena, &fusion, 1, sizeof fusion);
    return plan->described[index] ? FP_OK : FP_ERR_NOMEM;
}

fp_status fp_plan_get_fusion(const fp_plan *plan, size_t index, fp_fusion *fusion, fp_error *error)
{
    FP_NEED(plan, error);
    FP_NEED(fusion, error);
    if (index >= plan->fusion.fusions.count)
        return fp_fail(error, FP_ERR_ARGUMENT, "there is no fusion %zu: the plan has %u", index,
                       plan->fusion.fusions.count);
    if (!plan->described[index])
        FP_TRY(fp_finish(describe(plan, index, error), error));
    return fp_copy_result(plan->described[index], sizeof *fusion, fusion, error);
}
