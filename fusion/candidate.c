/* The checks and the price that every candidate gets, whatever found it. */
#include <string.h>

#include "fusion/generated.h"

/* Cannot overflow: the whole graph's total was checked. */
fp_price fp_parts_price(const fp_planner *planner, fp_ids members)
{
    fp_price sum = {0};

    for (uint32_t m = 0; m < members.count; m++)
        (void)fp_price_add(&sum, &fp_signature_of(&planner->pricing, members.items[m])->price);
    return sum;
}

uint64_t fp_parts_time(const fp_planner *planner, fp_ids members)
{
    uint64_t sum = 0;

    for (uint32_t m = 0; m < members.count; m++)
        sum += fp_signature_of(&planner->pricing, members.items[m])->price.time_ps;
    return sum;
}

static fp_refusal check_member(const fp_planner *planner, const fp_kernel_spec *spec,
                               uint32_t member)
{
    const fp_signature *signature = fp_signature_of(&planner->pricing, member);
    uint32_t result = fp_result_of(planner, member);

    if (!signature->counted)
        return FP_REFUSE(UNKNOWN, result, "has no cost estimate, so nothing shows a gain");
    if (planner->graph->nodes.items[member].in_place)
        return FP_REFUSE(ESCAPES, result, "is written in place, where others may read it");
    if (signature->dtypes & ~spec->dtypes)
        return FP_REFUSE(DTYPE, result, "is computed in a dtype that the target's kernel lacks");
    if (spec->max_row && signature->row > spec->max_row)
        return FP_REFUSE(LIMIT, result, "reduces rows longer than the kernel's max_row");
    return FP_ACCEPT;
}

static uint32_t count_data_inputs(const fp_planner *planner)
{
    const fp_id_vec *inputs = &planner->flow.boundary.inputs;
    uint32_t count = 0;

    /* Numbers known ahead are compiled into the kernel. */
    for (uint32_t i = 0; i < inputs->count; i++) {
        const fp_tensor *tensor = &planner->graph->tensors.items[inputs->items[i]];

        count += tensor->stage == FP_STAGE_DATA || !tensor->values ||
                 (tensor->values->reals && tensor->values->count > 1);
    }
    return count;
}

static fp_refusal check_target(const fp_planner *planner, const fp_kernel_spec *spec,
                               fp_ids members)
{
    uint32_t ops = 0;

    if (!spec)
        return FP_REFUSE(UNSUPPORTED, FP_NONE, "the target has no kernel of this kind");
    for (uint32_t m = 0; m < members.count; m++) {
        FP_REQUIRE(check_member(planner, spec, members.items[m]));
        ops += !fp_is_free(&planner->pricing, members.items[m]);
    }
    if (spec->max_nodes && ops > spec->max_nodes)
        return FP_REFUSE(LIMIT, FP_NONE, "it has more ops than the kernel's max_nodes");
    if (spec->max_inputs && count_data_inputs(planner) > spec->max_inputs)
        return FP_REFUSE(LIMIT, FP_NONE, "it reads more tensors than the kernel's max_inputs");
    return FP_ACCEPT;
}

static fp_refusal check_bans(const fp_planner *planner, const fp_kernel_spec *spec,
                             const fp_candidate *candidate)
{
    for (uint32_t i = 0; i < planner->banned_kinds.count; i++) {
        const char *kind = planner->banned_kinds.items[i];

        if (fp_same_word(kind, strlen(kind), candidate->kind) ||
            fp_same_word(kind, strlen(kind), spec->kind))
            return FP_REFUSE(BANNED, FP_NONE, "its kind is banned");
    }
    for (uint32_t m = 0; planner->banned && m < candidate->member_count; m++)
        if (planner->banned[candidate->members[m]])
            return FP_REFUSE(BANNED, fp_result_of(planner, candidate->members[m]),
                             "comes from a banned node");
    return FP_ACCEPT;
}

fp_status fp_assess(fp_planner *planner, const fp_kernel_spec *spec, uint32_t convexity_steps,
                    fp_candidate *candidate)
{
    const fp_proposal *written = candidate->proposal;
    fp_kernel_work work = {0};
    fp_memo_record record;

    FP_TRY(fp_find_boundary(&planner->flow, fp_members(candidate)));
    candidate->refusal = FP_ACCEPT;
    if (convexity_steps > 0)
        FP_TRY(fp_check_convex(&planner->flow, convexity_steps, &candidate->refusal));
    if (candidate->refusal.reason != FP_ACCEPTED)
        return FP_OK;

    fp_form_query query = {&planner->canonical,
                           planner->target,
                           candidate,
                           FP_IDS(planner->flow.boundary.outputs),
                           FP_IDS(planner->flow.boundary.inputs),
                           planner->form_context};

    candidate->single_exit = planner->flow.boundary.single_exit;
    candidate->refusal = check_target(planner, spec, fp_members(candidate));
    if (spec && spec->is_generated && candidate->refusal.reason == FP_ACCEPTED)
        FP_TRY(fp_ask_backend(planner, &planner->flow, &candidate->refusal, &work));
    else if (planner->check_form && candidate->refusal.reason == FP_ACCEPTED)
        FP_TRY(planner->check_form(&query, &candidate->refusal, &written));
    if (!spec || candidate->refusal.reason != FP_ACCEPTED)
        return FP_OK;
    /* A schedule that gives its launches is priced whole, below. */
    candidate->operations = work.launches ? 0 : work.operations;
    FP_TRY(fp_price_group(&planner->pricing, &planner->flow,
                          (fp_priced_as){spec, written, candidate->operations}, &record));
    if (record.status != FP_COUNTED) {
        candidate->refusal =
            record.status == FP_INFEASIBLE
                ? FP_REFUSE(INFEASIBLE, FP_NONE, "the fused kernel cannot run these sizes")
                : FP_REFUSE(UNKNOWN, FP_NONE, "the fused kernel has no cost estimate");
        return FP_OK;
    }
    fp_price_schedule(planner, spec, fp_members(candidate), &work, &record.fused);
    candidate->priced = true;
    candidate->launches = written && written->node_count > 1 ? (uint8_t)written->node_count : 1;
    if (work.launches > 1)
        candidate->launches = (uint8_t)work.launches;
    candidate->fused = record.fused;
    candidate->workspace = work.workspace;
    candidate->spec = spec;
    candidate->priced_as = written;
    candidate->made_by_runtime = spec->made_by_runtime;
    candidate->refusal = check_bans(planner, spec, candidate);
    if (candidate->refusal.reason == FP_ACCEPTED &&
        record.fused.time_ps >= fp_parts_time(planner, fp_members(candidate)))
        candidate->refusal = FP_REFUSE(NO_GAIN, FP_NONE, NULL);
    if (candidate->refusal.reason == FP_ACCEPTED && work.drawback)
        candidate->refusal = FP_REFUSE(NO_GAIN, FP_NONE, work.drawback);
    return FP_OK;
}

fp_status fp_add_candidate(fp_planner *planner, fp_candidate candidate)
{
    candidate.members =
        fp_arena_copy(planner->arena, candidate.members,
                      candidate.member_count + candidate.copy_count, sizeof(uint32_t));
    FP_TRY_ALLOC(candidate.members);
    return FP_PUSH(planner->arena, &planner->candidates, candidate);
}
