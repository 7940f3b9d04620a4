/* A plan and its explanations for programs: JSON and CSV. */
#include "report/plan.h"

#include "report/csv.h"
#include "report/explain.h"
#include "report/json.h"
#include "report/launch.h"
#include "report/sources.h"

/* The buffers that every candidate reuses. */
typedef struct {
    const fp_fusion_plan *plan;
    fp_arena *scratch;
    fp_id_vec nodes, contents;
    fp_text text;
} lister;

static lister lister_of(fp_stream *stream, const fp_plan *plan)
{
    return (lister){&plan->fusion, &stream->scratch, .text = {.arena = &stream->scratch}};
}

static const char *message_of(lister *l, const fp_candidate *candidate)
{
    fp_text_clear(&l->text);
    fp_candidate_message(l->plan, candidate, &l->text);
    return fp_text_string(&l->text);
}

static void write_price(fp_json *json, const char *key, fp_price price)
{
    fp_json_open(json, key, '{');
    fp_json_price(json, &price);
    fp_json_close(json, '}');
}

static fp_status write_members(fp_json *json, lister *l, const fp_candidate *candidate)
{
    FP_TRY(fp_original_nodes(&l->plan->canonical, fp_members(candidate), l->scratch, &l->nodes));
    fp_json_string(json, "kind", candidate->kind);
    fp_json_ids(json, "nodes", FP_IDS(l->nodes));
    fp_json_open(json, "names", '[');
    for (uint32_t i = 0; i < l->nodes.count; i++)
        fp_json_string(json, NULL, fp_node_title(l->plan->canonical.source, l->nodes.items[i]));
    fp_json_close(json, ']');

    const fp_graph *graph = l->plan->canonical.model->graph;
    uint32_t host = fp_host_of(graph, candidate->members[0]);

    if (host > 0) {
        fp_json_number(json, "inside", fp_scope_at(graph, host)->owner);
        fp_json_number(json, "runs", fp_runs_of(l->plan, candidate->members[0]));
    }
    return FP_OK;
}

static fp_status write_contents(fp_json *json, lister *l, const fp_candidate *fusion)
{
    FP_TRY(fp_candidate_contents(l->plan, fusion, l->scratch, &l->contents));
    fp_json_open(json, "contains", '[');
    for (uint32_t i = 0; i < l->contents.count; i++) {
        const fp_candidate *inner = &l->plan->candidates[l->contents.items[i]];

        FP_TRY(fp_original_nodes(&l->plan->canonical, fp_members(inner), l->scratch, &l->nodes));
        fp_json_open(json, NULL, '{');
        fp_json_string(json, "kind", inner->kind);
        fp_json_ids(json, "nodes", FP_IDS(l->nodes));
        fp_json_close(json, '}');
    }
    fp_json_close(json, ']');
    return FP_OK;
}

static void write_refusal(fp_json *json, lister *l, const char *reason,
                          const fp_candidate *candidate)
{
    fp_json_string(json, "reason", reason);
    fp_json_string(json, "message", message_of(l, candidate));
}

static fp_status write_prices(fp_json *json, const lister *l, const fp_candidate *candidate)
{
    fp_launches launches = {0};

    if (!candidate->priced)
        return FP_OK;
    write_price(json, "parts", fp_candidate_parts(l->plan, candidate));
    write_price(json, "fused", candidate->fused);
    if (fp_target_device(l->plan->target))
        FP_TRY(fp_candidate_launches(l->plan, candidate, &launches));
    if (launches.count == 1)
        fp_json_launch(json, l->plan->target, &launches.last);
    return FP_OK;
}

static fp_status write_candidate(fp_json *json, lister *l, const char *key,
                                 const fp_candidate *candidate)
{
    bool is_chosen = candidate->refusal.reason == FP_ACCEPTED;

    fp_json_open(json, key, '{');
    FP_TRY(write_members(json, l, candidate));
    if (!is_chosen)
        write_refusal(json, l, fp_reason_name(candidate->refusal.reason), candidate);
    FP_TRY(write_prices(json, l, candidate));
    if (is_chosen) {
        fp_json_string(json, "source", fp_source_name(candidate->fused.sources));
        FP_TRY(write_contents(json, l, candidate));
    }
    if (candidate->copy_count > 0) {
        FP_TRY(fp_original_nodes(&l->plan->canonical, fp_copies(candidate), l->scratch, &l->nodes));
        fp_json_ids(json, "recomputed", FP_IDS(l->nodes));
    }
    if (fp_is_generated(candidate))
        fp_json_flag(json, "generated", true);
    if (candidate->pinned)
        fp_json_flag(json, "pinned", true);
    fp_json_close(json, '}');
    return FP_OK;
}

static void write_total(fp_json *json, const char *key, const fp_fusion_plan *plan,
                        const fp_plan_total *total)
{
    fp_speller speller = {plan->canonical.model->exprs, &json->stream->scratch};

    fp_json_open(json, key, '{');
    fp_json_price(json, &total->price);
    fp_json_number(json, "kernels", total->kernels);
    fp_json_count(json, "peak_bytes", &speller, total->peak_bytes);
    fp_json_number(json, "uncounted", total->uncounted);
    fp_json_close(json, '}');
}

static void write_search(fp_json *json, const fp_fusion_plan *plan)
{
    fp_json_open(json, "search", '{');
    fp_json_number(json, "candidates", plan->candidate_count);
    fp_json_number(json, "steps", plan->steps);
    fp_json_flag(json, "out_of_budget", plan->out_of_budget);
    fp_json_number(json, "capped_nodes", plan->capped_roots);
    fp_json_close(json, '}');
    fp_json_open(json, "memo", '{');
    fp_json_number(json, "hits", plan->memo_hits);
    fp_json_number(json, "misses", plan->memo_misses);
    fp_json_close(json, '}');
}

fp_status fp_report_plan_json(fp_stream *stream, const fp_plan *plan)
{
    const fp_fusion_plan *fusion = &plan->fusion;
    fp_json json = fp_json_begin(stream, FP_PLAN_FORMAT);
    lister l = lister_of(stream, plan);

    fp_json_string(&json, "target", fp_target_name(fusion->target));
    fp_json_string(&json, "strategy", fp_selection_name(fusion->strategy));
    fp_json_dims(&json, &plan->sizes);
    fp_json_assumed_dims(&json, &plan->sizes);
    write_total(&json, "before", fusion, &fusion->before);
    write_total(&json, "after", fusion, &fusion->after);
    write_total(&json, "baseline", fusion, &fusion->baseline);
    if (fusion->spared_ps > 0)
        fp_json_time(&json, "spared_ns", fusion->spared_ps);
    fp_json_time(&json, "lower_bound_ns", fusion->lower_bound_ps);
    if (fusion->constrained)
        fp_json_time(&json, "unconstrained_ns", fusion->unconstrained_time_ps);
    fp_json_open_lines(&json, "fusions");
    for (uint32_t i = 0; i < fusion->fusions.count; i++)
        FP_TRY(write_candidate(&json, &l, NULL, &fusion->candidates[fusion->fusions.items[i]]));
    fp_json_close(&json, ']');
    fp_json_open_lines(&json, "rejected");
    for (uint32_t i = 0; i < fusion->candidate_count; i++)
        if (fp_reports_refusal(plan, &fusion->candidates[i]))
            FP_TRY(write_candidate(&json, &l, NULL, &fusion->candidates[i]));
    fp_json_close(&json, ']');
    write_search(&json, fusion);
    fp_json_end(&json);
    return FP_OK;
}

static fp_status write_standing(fp_json *json, lister *l, const fp_standing *standing)
{
    static const char *const fates[] = {
        [FP_FATE_KEPT] = "unfused", [FP_FATE_FOLDED] = "folded",   [FP_FATE_NO_OP] = "no_op",
        [FP_FATE_DEAD] = "dead",    [FP_FATE_INLINED] = "inlined", [FP_FATE_CLOSED] = "closed"};
    const fp_graph *source = l->plan->canonical.source;

    fp_json_open(json, NULL, '{');
    fp_json_number(json, "id", standing->node);
    fp_json_string(json, "name", fp_node_title(source, standing->node));
    fp_json_string(json, "op", source->nodes.items[standing->node].label);
    fp_json_string(json, "status", standing->fusion ? "fused" : fates[standing->fate]);
    if (source->nodes.items[standing->node].scope > 0)
        fp_json_number(json, "inside",
                       fp_scope_at(source, source->nodes.items[standing->node].scope)->owner);
    if (standing->why_uncounted)
        fp_json_string(json, "uncounted", standing->why_uncounted);
    else
        write_price(json, "cost", standing->price);
    if (standing->fusion)
        FP_TRY(write_candidate(json, l, "fusion", standing->fusion));
    fp_json_close(json, '}');
    return FP_OK;
}

static fp_status write_alternative(fp_json *json, lister *l, const fp_alternative *alternative)
{
    fp_json_open(json, NULL, '{');
    FP_TRY(write_members(json, l, &alternative->candidate));
    write_refusal(json, l, fp_alternative_verdict(alternative), &alternative->candidate);
    fp_json_string(json, "advice", fp_candidate_advice(l->plan, &alternative->candidate));
    FP_TRY(write_prices(json, l, &alternative->candidate));
    fp_json_open(json, "rivals", '[');
    for (uint32_t i = 0; i < alternative->rivals.count; i++)
        FP_TRY(write_candidate(json, l, NULL, &l->plan->candidates[alternative->rivals.items[i]]));
    fp_json_close(json, ']');
    if (alternative->forceable)
        fp_json_time(json, "forced_ns", alternative->forced_time_ps);
    fp_json_close(json, '}');
    return FP_OK;
}

static fp_json begin_explanation(fp_stream *stream, const fp_plan *plan)
{
    fp_json json = fp_json_begin(stream, "fuseplan.explanation");

    fp_json_string(&json, "target", fp_target_name(plan->fusion.target));
    fp_json_dims(&json, &plan->sizes);
    fp_json_assumed_dims(&json, &plan->sizes);
    fp_json_time(&json, "plan_ns", plan->fusion.after.price.time_ps);
    return json;
}

static fp_status write_explanation(fp_json *json, lister *l, const fp_explanation *explanation)
{
    fp_json_open_lines(json, "nodes");
    for (uint32_t i = 0; i < explanation->node_count; i++)
        FP_TRY(write_standing(json, l, &explanation->nodes[i]));
    fp_json_close(json, ']');
    if (explanation->node_count == 2)
        fp_json_flag(json, "together", explanation->together);
    fp_json_open_lines(json, "alternatives");
    for (uint32_t i = 0; i < explanation->alternative_count; i++)
        FP_TRY(write_alternative(json, l, &explanation->alternatives[i]));
    fp_json_close(json, ']');
    return FP_OK;
}

fp_status fp_report_explanation_json(fp_stream *stream, const fp_plan *plan,
                                     const fp_explanation *explanation)
{
    fp_json json = begin_explanation(stream, plan);
    lister l = lister_of(stream, plan);

    FP_TRY(write_explanation(&json, &l, explanation));
    fp_json_end(&json);
    return FP_OK;
}

fp_status fp_report_outcomes_json(fp_stream *stream, const fp_plan *plan, const char *type,
                                  const fp_outcomes *outcomes)
{
    fp_json json = begin_explanation(stream, plan);
    lister l = lister_of(stream, plan);

    fp_json_string(&json, "op", type);
    fp_json_open_lines(&json, "outcomes");
    for (uint32_t i = 0; i < outcomes->count; i++) {
        fp_json_open(&json, NULL, '{');
        fp_json_ids(&json, "ids", FP_IDS(outcomes->items[i].nodes));
        fp_json_time(&json, "time_ns", outcomes->items[i].time_ps);
        FP_TRY(write_explanation(&json, &l, &outcomes->items[i].costliest));
        fp_json_close(&json, '}');
    }
    fp_json_close(&json, ']');
    fp_json_end(&json);
    return FP_OK;
}

static void write_price_fields(fp_csv *csv, const fp_price *price)
{
    if (!price) {
        for (int i = 0; i < 4; i++)
            fp_csv_string(csv, NULL);
        return;
    }
    fp_csv_number(csv, price->flops);
    fp_csv_number(csv, price->bytes_moved);
    fp_csv_time(csv, price->time_ps);
    fp_csv_string(csv, fp_source_name(price->sources));
}

static void write_node_field(fp_csv *csv, lister *l, bool as_names)
{
    fp_text_clear(&l->text);
    for (uint32_t i = 0; i < l->nodes.count; i++) {
        fp_text_add(&l->text, i ? " " : "");
        if (as_names)
            fp_text_add(&l->text, fp_node_title(l->plan->canonical.source, l->nodes.items[i]));
        else
            fp_text_add_number(&l->text, l->nodes.items[i]);
    }
    fp_csv_string(csv, fp_text_string(&l->text));
}

static fp_status write_row(fp_csv *csv, lister *l, const fp_candidate *candidate)
{
    bool is_chosen = candidate->refusal.reason == FP_ACCEPTED;
    fp_price parts = candidate->priced ? fp_candidate_parts(l->plan, candidate) : (fp_price){0};

    FP_TRY(fp_original_nodes(&l->plan->canonical, fp_members(candidate), l->scratch, &l->nodes));
    fp_csv_string(csv, is_chosen ? "fused" : fp_reason_name(candidate->refusal.reason));
    fp_csv_string(csv, candidate->kind);
    write_node_field(csv, l, false);
    write_node_field(csv, l, true);
    write_price_fields(csv, candidate->priced ? &parts : NULL);
    write_price_fields(csv, candidate->priced ? &candidate->fused : NULL);
    fp_csv_string(csv, is_chosen ? NULL : message_of(l, candidate));
    fp_csv_end_row(csv);
    return FP_OK;
}

fp_status fp_report_plan_csv(fp_stream *stream, const fp_plan *plan)
{
    const fp_fusion_plan *fusion = &plan->fusion;
    lister l = lister_of(stream, plan);
    fp_csv csv = {stream};

    fp_text_add(&stream->text, "decision,kind,nodes,names,parts_flops,parts_bytes,parts_time_ns,"
                               "parts_source,fused_flops,fused_bytes,fused_time_ns,fused_source,"
                               "message\n");
    for (uint32_t i = 0; i < fusion->fusions.count; i++)
        FP_TRY(write_row(&csv, &l, &fusion->candidates[fusion->fusions.items[i]]));
    for (uint32_t i = 0; i < fusion->candidate_count; i++)
        if (fp_reports_refusal(plan, &fusion->candidates[i]))
            FP_TRY(write_row(&csv, &l, &fusion->candidates[i]));
    return FP_OK;
}
