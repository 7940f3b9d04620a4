/* A call that stands for a fusion is one kernel, at the price that the planner gave it. */
#include "cost/pricing.h"
#include "cost/total.h"

static fp_expr whole_bytes(fp_pricer *pricer, const fp_tensor *tensor)
{
    return tensor->role == FP_ROLE_LITERAL
               ? FP_NOUGHT
               : fp_type_bytes(pricer->model->exprs, fp_pricer_type(pricer, tensor->type));
}

/* Each value from outside once, or the parts read if those are less, and each result once. */
static fp_expr boundary_bytes(fp_pricer *pricer, const fp_graph *group)
{
    fp_exprs *x = pricer->model->exprs;
    fp_arena *arena = &pricer->model->arena;
    fp_expr *read = FP_NEW(arena, fp_expr, group->tensors.count);
    fp_expr bytes = FP_NOUGHT;

    if (!read)
        return FP_UNKNOWN;
    for (uint32_t t = 0; t < group->tensors.count; t++)
        read[t] = FP_NOUGHT;
    for (uint32_t i = 0; i < group->nodes.count; i++) {
        const fp_node *node = &group->nodes.items[i];

        for (uint32_t slot = 0; slot < node->input_count && !fp_node_is_folded(group, node); slot++)
            if (node->inputs[slot] != FP_NONE)
                read[node->inputs[slot]] = fp_add(
                    x, read[node->inputs[slot]], fp_bytes_read_in_group(pricer, group, node, slot));
    }
    for (uint32_t t = 0; t < group->tensors.count; t++) {
        const fp_tensor *tensor = &group->tensors.items[t];

        if (read[t] != FP_NOUGHT && (tensor->producer == FP_NONE || tensor->stage != FP_STAGE_DATA))
            bytes = fp_add(x, bytes, fp_min(x, read[t], whole_bytes(pricer, tensor)));
    }
    for (uint32_t i = 0; i < group->outputs.count; i++)
        bytes =
            fp_add(x, bytes, whole_bytes(pricer, &group->tensors.items[group->outputs.items[i]]));
    fp_arena_release(arena, read, group->tensors.count * sizeof *read);
    return bytes;
}

static fp_formula with_boundary(fp_pricer *pricer, fp_formula formula, const fp_graph *group)
{
    if (formula.status != FP_COUNTED)
        return formula;
    formula.bytes_moved = boundary_bytes(pricer, group);
    return formula.bytes_moved == FP_UNKNOWN ? fp_uncounted(FP_UNCOUNTED_BODY) : formula;
}

static fp_cost launch(const fp_pricer *pricer, const char *kind, fp_formula formula,
                      fp_workload work)
{
    work.kind = kind;
    return fp_launch_cost(pricer, fp_target_kernel(pricer->options.target, kind), &formula, work);
}

static fp_cost group_cost(fp_pricer *pricer, const char *kind, const fp_graph *group)
{
    fp_exprs *x = pricer->model->exprs;
    fp_formula sum = fp_free_formula();
    fp_workload work = {0};

    for (uint32_t i = 0; i < group->nodes.count; i++) {
        fp_cost member = fp_cost_of(pricer, group, &group->nodes.items[i]);
        fp_workload part = fp_node_workload(pricer, group, &group->nodes.items[i]);
        uint64_t overhead;

        if (member.status != FP_COUNTED)
            return launch(pricer, kind, fp_uncounted(FP_UNCOUNTED_BODY), work);
        sum.flops = fp_add(x, sum.flops, member.flops);
        if (fp_as_count(x, member.overhead_ns, &overhead) && overhead > sum.overhead_ns)
            sum.overhead_ns = (uint32_t)overhead;
        fp_workload_join(&work, &part);
    }
    return launch(pricer, kind, with_boundary(pricer, sum, group), work);
}

static fp_cost steps_cost(fp_pricer *pricer, const fp_fused_kernel *fused)
{
    const fp_graph *steps = &fused->steps;
    fp_tally tally = {0};

    for (uint32_t i = 0; i < steps->nodes.count; i++) {
        fp_node_view view = fp_view_of(pricer, steps, &steps->nodes.items[i]);
        bool has_own_bytes = steps->nodes.count > 1 || fp_view_is_custom(pricer, &view);
        fp_workload work = fp_view_workload(pricer, &view);
        fp_formula formula = fp_view_formula(pricer, &view);

        if (!has_own_bytes)
            formula = with_boundary(pricer, formula, &fused->members);

        fp_cost cost = launch(pricer, fused->name, formula, work);

        if (cost.status != FP_COUNTED)
            return cost;
        if (!fp_tally_add(pricer->model->exprs, &tally, &cost))
            return (fp_cost){.flops = FP_OVERFLOW};
    }
    return fp_tally_total(pricer->model->exprs, &tally).cost;
}

fp_cost fp_cost_of_fusion(fp_pricer *pricer, const fp_node *call)
{
    const fp_fused_kernel *fused = call->extra->kernel;

    if (!fused)
        return group_cost(pricer, ((const fp_call_params *)call->params)->function,
                          call->extra->bodies[0]);
    return fused->steps.nodes.count > 0 ? steps_cost(pricer, fused)
                                        : group_cost(pricer, fused->name, &fused->members);
}
