/* The price of several nodes run as one kernel. */
#include "fusion/custom/kind.h"
#include "fusion/key.h"

static fp_expr whole_bytes(fp_pricing *pricing, uint32_t tensor)
{
    const fp_type *type = pricing->graph->tensors.items[tensor].type;

    return fp_type_bytes(pricing->x, fp_pricer_type(pricing->pricer, type));
}

/* Each outside input once, or the parts of it that are read, and each value that leaves. */
static fp_status boundary_bytes(fp_pricing *pricing, const fp_flow *flow, fp_ids absorbed,
                                fp_expr *bytes)
{
    const fp_boundary *boundary = &flow->boundary;
    fp_exprs *x = pricing->x;

    FP_TRY(FP_RESERVE(pricing->arena, &pricing->reads, boundary->inputs.count));
    for (uint32_t i = 0; i < boundary->inputs.count; i++)
        pricing->reads.items[i] = FP_NOUGHT;
    for (uint32_t m = 0; m < boundary->members.count; m++) {
        const fp_node *node = &flow->graph->nodes.items[boundary->members.items[m]];

        for (uint32_t slot = 0; slot < node->input_count; slot++) {
            uint32_t tensor = node->inputs[slot];

            if (tensor == FP_NONE ||
                fp_is_member(flow, flow->graph->tensors.items[tensor].producer))
                continue;

            fp_expr *read = &pricing->reads.items[flow->tensors[tensor].note];

            *read = fp_add(x, *read,
                           fp_bytes_read_in_group(pricing->pricer, pricing->graph, node, slot));
        }
    }
    *bytes = FP_NOUGHT;
    for (uint32_t i = 0; i < boundary->inputs.count; i++) {
        uint32_t tensor = boundary->inputs.items[i];
        fp_expr read = pricing->reads.items[i];

        if (read != FP_NOUGHT && fp_find_id(absorbed, tensor) == FP_NONE)
            *bytes = fp_add(x, *bytes, fp_min(x, read, whole_bytes(pricing, tensor)));
    }
    for (uint32_t i = 0; i < boundary->outputs.count; i++)
        *bytes = fp_add(x, *bytes, whole_bytes(pricing, boundary->outputs.items[i]));
    return FP_OK;
}

static fp_formula sum_of_members(fp_pricing *pricing, fp_ids members, fp_workload *work)
{
    fp_formula sum = {.flops = FP_NOUGHT};

    for (uint32_t m = 0; m < members.count; m++) {
        const fp_price *price = &fp_signature_of(pricing, members.items[m])->price;
        fp_workload member = fp_member_workload(pricing, members.items[m]);

        fp_workload_join(work, &member);
        sum.flops = fp_add(pricing->x, sum.flops, fp_count(pricing->x, price->flops));
        if (price->overhead_ns > sum.overhead_ns)
            sum.overhead_ns = (uint32_t)price->overhead_ns;
    }
    return sum;
}

static fp_operand_view view_of(fp_pricing *pricing, uint32_t id, const fp_type *seen_as)
{
    if (id == FP_NONE)
        return (fp_operand_view){0};

    const fp_tensor *tensor = &pricing->graph->tensors.items[id];

    return (fp_operand_view){
        fp_pricer_type(pricing->pricer, seen_as ? seen_as : fp_stored_type(tensor)),
        tensor->role == FP_ROLE_LITERAL};
}

static fp_formula formula_of(fp_pricing *pricing, const fp_fused_node *fused, fp_workload *work,
                             bool *custom)
{
    const fp_node *node = &fused->node;
    fp_operand_view inputs[FP_MAX_FUSED_OPERANDS];
    fp_operand_view outputs[FP_MAX_FUSED_RESULTS] = {
        view_of(pricing, node->outputs[0], fused->types ? fused->types[node->input_count] : NULL)};
    fp_node_view view = {node->op, node->params,      inputs,
                         outputs,  node->input_count, node->output_count};

    for (uint32_t i = 1; i < node->output_count; i++)
        outputs[i] = view_of(pricing, node->outputs[i], NULL);
    for (uint32_t i = 0; i < node->input_count; i++)
        inputs[i] = view_of(pricing, node->inputs[i], fused->types ? fused->types[i] : NULL);
    *work = fp_view_workload(pricing->pricer, &view);
    *custom = fp_view_is_custom(pricing->pricer, &view);
    return fp_view_formula(pricing->pricer, &view);
}

/* A result that nothing outside needs is omitted, since the kernel does not write it. */
static fp_formula custom_formula(fp_pricing *pricing, const fp_flow *flow,
                                 const fp_custom_match *match, fp_formula as_group)
{
    fp_operand_view inputs[FP_MAX_ROLES], outputs[FP_MAX_ROLES] = {0};
    fp_node_view view = {FP_OP_CALL,          NULL, inputs, outputs, match->operands.count,
                         match->results.count};

    for (uint32_t i = 0; i < view.input_count; i++)
        inputs[i] = view_of(pricing, match->operands.items[i], NULL);
    for (uint32_t i = 0; i < view.output_count; i++)
        if (fp_leaves(flow, match->results.items[i]))
            outputs[i] = view_of(pricing, match->results.items[i], NULL);
    return match->kind->cost(match->kind->context, pricing->x, &view, as_group);
}

static void add_kernel(fp_pricing *pricing, const fp_kernel *kernel, fp_formula formula,
                       fp_workload *work, fp_memo_record *record)
{
    fp_price price;

    if (kernel)
        work->kind = kernel->kind;
    if (formula.status != FP_COUNTED)
        record->status = formula.status;
    else if (formula.flops == FP_UNKNOWN || formula.bytes_moved == FP_UNKNOWN)
        record->status = FP_UNCOUNTED;
    else if (!fp_workload_count(pricing->x, work, &formula) ||
             !fp_target_time(pricing->target, kernel, work, &price) ||
             !fp_price_add(&record->fused, &price))
        record->status = FP_INFEASIBLE;
    else if (pricing->witness && price.time_ps > 0)
        *pricing->witness = (fp_launches){pricing->witness->count + 1, *work};
}

fp_memo_record fp_price_in_turn(fp_pricing *pricing, const fp_kernel *kernel,
                                const fp_proposal *proposal)
{
    fp_memo_record record = {.status = FP_COUNTED};
    fp_workload work;
    bool custom;

    for (uint32_t i = 0; i < proposal->node_count; i++)
        add_kernel(pricing, kernel, formula_of(pricing, &proposal->nodes[i], &work, &custom), &work,
                   &record);
    return record;
}

static fp_status work_out(fp_pricing *pricing, const fp_flow *flow, const fp_kernel *kernel,
                          const fp_proposal *proposal, fp_memo_record *record)
{
    uint32_t node_count = proposal ? proposal->node_count : 0;
    fp_workload work = {0};
    bool custom = false;

    *record = (fp_memo_record){.status = FP_COUNTED};
    if (node_count > 1 || (proposal && proposal->is_exact)) {
        *record = fp_price_in_turn(pricing, kernel, proposal);
        return FP_OK;
    }

    fp_formula formula = node_count ? formula_of(pricing, proposal->nodes, &work, &custom)
                                    : sum_of_members(pricing, flow->boundary.members, &work);

    /* The boundary knows what a formula cannot: that two operands are one tensor, and which inner
     * values are written. */
    if (!custom)
        FP_TRY(boundary_bytes(pricing, flow, proposal ? proposal->absorbed : (fp_ids){0},
                              &formula.bytes_moved));
    if (proposal && proposal->custom && proposal->custom->kind->cost)
        formula = custom_formula(pricing, flow, proposal->custom, formula);
    add_kernel(pricing, kernel, formula, &work, record);
    return FP_OK;
}

fp_status fp_price_group(fp_pricing *pricing, const fp_flow *flow, const fp_kernel *kernel,
                         const fp_proposal *proposal, fp_memo_record *record)
{
    fp_memo_key key = {0};

    if (pricing->witness)
        return work_out(pricing, flow, kernel, proposal, record);
    if (pricing->memo.limit > 0)
        FP_TRY(fp_digest_group(pricing, flow, kernel, proposal, &key));

    const fp_memo_record *known = fp_memo_find(&pricing->memo, key);

    if (known) {
        *record = *known;
        return FP_OK;
    }
    FP_TRY(work_out(pricing, flow, kernel, proposal, record));
    FP_TRY(fp_arena_status(pricing->arena));
    return fp_memo_insert(&pricing->memo, key, record);
}
