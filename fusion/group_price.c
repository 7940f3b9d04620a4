/* The price of several nodes run as one kernel, through the memo. */
#include "fusion/custom/kind.h"
#include "fusion/key.h"

/* A result that nothing outside needs is omitted, since the kernel does not write it. */
static fp_formula custom_formula(const fp_pricing *pricing, fp_ids results,
                                 const fp_custom_match *match, fp_formula as_group)
{
    fp_operand_view inputs[FP_MAX_ROLES], outputs[FP_MAX_ROLES] = {0};
    fp_node_view view = {FP_OP_CALL,          NULL, inputs, outputs, match->operands.count,
                         match->results.count};

    for (uint32_t i = 0; i < view.input_count; i++)
        inputs[i] =
            fp_operand_seen_as(pricing->pricer, pricing->graph, match->operands.items[i], NULL);
    for (uint32_t i = 0; i < view.output_count; i++)
        if (fp_find_id(results, match->results.items[i]) != FP_NONE)
            outputs[i] =
                fp_operand_seen_as(pricing->pricer, pricing->graph, match->results.items[i], NULL);
    return match->kind->cost(match->kind->context, pricing->x, &view, as_group);
}

static const fp_price *price_of(const void *pricing, uint32_t member)
{
    return &fp_signature_of(pricing, member)->price;
}

fp_memo_record fp_price_afresh(const fp_pricing *pricing, const fp_boundary *boundary,
                               fp_priced_as as, fp_launches *launches)
{
    const fp_kernel_spec *spec = as.spec;
    const fp_proposal *proposal = as.proposal;
    fp_fused_group group = fp_group_of(spec ? spec->kind : NULL, pricing->graph, boundary->members,
                                       FP_IDS(boundary->outputs), proposal);
    fp_memo_record record = {.status = FP_COUNTED};

    group.price_of = price_of;
    group.context = pricing;
    *launches = (fp_launches){0};
    for (uint32_t launch = 0; launch < fp_launch_count(&group); launch++) {
        fp_workload work;
        fp_formula formula = fp_launch_formula(pricing->pricer, &group, launch, &work);
        fp_price price;

        work.operations = as.operations;
        if (proposal && proposal->custom && proposal->custom->kind->cost)
            formula = custom_formula(pricing, group.results, proposal->custom, formula);
        if (formula.status != FP_COUNTED)
            record.status = formula.status;
        else if (formula.flops == FP_UNKNOWN || formula.bytes_moved == FP_UNKNOWN)
            record.status = FP_UNCOUNTED;
        else if (!fp_workload_count(pricing->x, &work, &formula) ||
                 !fp_target_time(pricing->target, spec, &work, &price) ||
                 !fp_price_add(&record.fused, &price))
            record.status = FP_INFEASIBLE;
        else if (price.time_ps > 0)
            *launches = (fp_launches){launches->count + 1, work};
    }
    return record;
}

fp_status fp_price_group(fp_pricing *pricing, const fp_flow *flow, fp_priced_as as,
                         fp_memo_record *record)
{
    fp_memo_key key = {0};

    if (pricing->memo.limit > 0)
        FP_TRY(fp_digest_group(pricing, flow, as, &key));

    const fp_memo_record *known = fp_memo_find(&pricing->memo, key);

    if (known) {
        *record = *known;
        return FP_OK;
    }
    *record = fp_price_afresh(pricing, &flow->boundary, as, &(fp_launches){0});
    FP_TRY(fp_arena_status(fp_exprs_arena(pricing->x)));
    return fp_memo_insert(&pricing->memo, key, record);
}
