#include "cost/fusion.h"

#include "cost/pricing.h"
#include "cost/total.h"

static fp_expr whole_bytes(fp_pricer *pricer, const fp_graph *graph, uint32_t tensor)
{
    return fp_type_bytes(pricer->model->exprs,
                         fp_pricer_type(pricer, graph->tensors.items[tensor].type));
}

/* A copy into a tensor writes only its source. */
static fp_expr written_bytes(fp_pricer *pricer, const fp_graph *graph, uint32_t result)
{
    uint32_t producer = graph->tensors.items[result].producer;
    bool is_in_part = producer != FP_NONE && graph->nodes.items[producer].op == FP_OP_INDEX_COPY;

    return whole_bytes(pricer, graph, is_in_part ? graph->nodes.items[producer].inputs[2] : result);
}

/* Each value from outside once, or the parts read if those are less, and each result once. */
static fp_expr boundary_bytes(fp_pricer *pricer, const fp_fused_group *group)
{
    fp_exprs *x = pricer->model->exprs;
    const fp_graph *graph = group->graph;
    fp_expr bytes = FP_NOUGHT;

    if (FP_EXTEND(&pricer->model->arena, &pricer->reads, graph->tensors.count) != FP_OK)
        return FP_UNKNOWN;

    fp_tensor_read *reads = pricer->reads.items;
    uint32_t inside = ++pricer->clock, outside = ++pricer->clock;

    for (uint32_t i = 0; i < group->absorbed.count; i++)
        reads[group->absorbed.items[i]].stamp = inside;
    for (uint32_t m = 0; m < group->members.count; m++) {
        const fp_node *node = &graph->nodes.items[group->members.items[m]];

        for (uint32_t slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] != FP_NONE)
                reads[node->outputs[slot]].stamp = inside;
    }
    for (uint32_t m = 0; m < group->members.count; m++) {
        const fp_node *node = &graph->nodes.items[group->members.items[m]];

        for (uint32_t slot = 0; slot < node->input_count; slot++) {
            uint32_t tensor = node->inputs[slot];

            if (tensor == FP_NONE || reads[tensor].stamp == inside)
                continue;

            fp_expr before = reads[tensor].stamp == outside ? reads[tensor].bytes : FP_NOUGHT;
            fp_expr now = fp_add(x, before, fp_bytes_read_in_group(pricer, graph, node, slot));

            if (now != FP_NOUGHT)
                now = fp_min(x, now, whole_bytes(pricer, graph, tensor));
            reads[tensor] = (fp_tensor_read){outside, now};
            bytes = fp_add(x, bytes, fp_sub(x, now, before));
        }
    }
    for (uint32_t i = 0; i < group->results.count; i++)
        bytes = fp_add(x, bytes, written_bytes(pricer, graph, group->results.items[i]));
    return bytes;
}

static fp_formula member_formula(fp_pricer *pricer, const fp_fused_group *group, uint32_t member,
                                 const fp_workload *work)
{
    fp_exprs *x = pricer->model->exprs;

    if (group->price_of) {
        const fp_price *price = group->price_of(group->context, member);

        return (fp_formula){fp_count(x, price->flops), .overhead_ns = (uint32_t)price->overhead_ns};
    }

    const fp_node *node = &group->graph->nodes.items[member];
    fp_formula formula = fp_node_formula(pricer, group->graph, node);
    uint64_t overhead;

    formula.overhead_ns =
        fp_as_count(x, fp_lone_cost(pricer, node, &formula, *work).overhead_ns, &overhead)
            ? (uint32_t)overhead
            : 0;
    return formula;
}

static fp_formula sum_of_members(fp_pricer *pricer, const fp_fused_group *group, fp_workload *work)
{
    fp_formula sum = fp_free_formula();

    *work = (fp_workload){0};
    for (uint32_t m = 0; m < group->members.count; m++) {
        uint32_t id = group->members.items[m];
        fp_workload part = fp_node_workload(pricer, group->graph, &group->graph->nodes.items[id]);
        fp_formula member = member_formula(pricer, group, id, &part);

        if (member.status != FP_COUNTED)
            return fp_uncounted(FP_UNCOUNTED_BODY);
        sum.flops = fp_add(pricer->model->exprs, sum.flops, member.flops);
        if (member.overhead_ns > sum.overhead_ns)
            sum.overhead_ns = member.overhead_ns;
        fp_workload_join(work, &part);
    }
    return sum;
}

fp_operand_view fp_operand_seen_as(fp_pricer *pricer, const fp_graph *graph, uint32_t tensor,
                                   const fp_type *seen_as)
{
    if (tensor == FP_NONE)
        return (fp_operand_view){0};

    const fp_tensor *own = &graph->tensors.items[tensor];

    return (fp_operand_view){fp_pricer_type(pricer, seen_as ? seen_as : fp_stored_type(own)),
                             own->role == FP_ROLE_LITERAL, own->role == FP_ROLE_INPUT};
}

fp_formula fp_launch_formula(fp_pricer *pricer, const fp_fused_group *group, uint32_t launch,
                             fp_workload *work)
{
    bool has_own_bytes = group->is_exact || group->step_count > 1;
    fp_formula formula;

    if (group->step_count > 0) {
        const fp_fused_node *step = &group->steps[launch];
        fp_node_view view = fp_view_seen_as(pricer, group->graph, &step->node, step->types);

        has_own_bytes |= fp_view_is_custom(pricer, &view);
        *work = fp_view_workload(pricer, &view);
        formula = fp_view_formula(pricer, &view);
    } else {
        formula = sum_of_members(pricer, group, work);
    }
    work->kind = group->kind ? group->kind : work->kind;
    if (group->count_operations)
        work->operations =
            group->count_operations(group, pricer->model->exprs, pricer->options.sizes);
    if (has_own_bytes || formula.status != FP_COUNTED)
        return formula;
    /* The boundary knows what a formula cannot: that two operands are one tensor, and which inner
     * values are written. */
    formula.bytes_moved = boundary_bytes(pricer, group);
    return formula.bytes_moved == FP_UNKNOWN ? fp_uncounted(FP_UNCOUNTED_BODY) : formula;
}

fp_cost fp_cost_of_fusion(fp_pricer *pricer, const fp_node *call)
{
    const fp_graph *body = call->extra->bodies[0];
    const fp_fused_group plain = {((const fp_call_params *)call->params)->function,
                                  body,
                                  {body->order, body->nodes.count},
                                  FP_IDS(body->outputs)};
    const fp_fused_group *group = call->extra->fusion ? call->extra->fusion : &plain;
    const fp_kernel_spec *spec = fp_target_spec(pricer->options.target, group->kind);
    fp_tally tally = {0};

    for (uint32_t launch = 0; launch < fp_launch_count(group); launch++) {
        fp_workload work;
        fp_formula formula = fp_launch_formula(pricer, group, launch, &work);
        fp_cost cost = fp_launch_cost(pricer, spec, &formula, work);

        if (cost.status != FP_COUNTED || fp_launch_count(group) == 1)
            return cost;
        if (!fp_tally_add(pricer->model->exprs, &tally, &cost))
            return (fp_cost){.flops = FP_OVERFLOW};
    }
    return fp_tally_total(pricer->model->exprs, &tally).cost;
}
