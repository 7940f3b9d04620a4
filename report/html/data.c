#include "report/html/data.h"

#include <math.h>

#include "base/quote.h"
#include "report/diagram.h"
#include "report/html/prose.h"
#include "report/json.h"
#include "report/outline.h"
#include "report/sources.h"

typedef struct {
    fp_json json;
    const fp_plan *plan;
    const fp_fusion_plan *fusion;
    fp_arena *scratch;
    fp_diagram diagram;
    fp_prose prose;
    fp_id_vec ids;
    fp_text phrase, printable;
} writer;

/* As the text reports show it, so that a name cannot reorder the words around it. */
static void write_text(writer *w, const char *key, const char *text)
{
    fp_text_clear(&w->printable);
    fp_text_add_printable(&w->printable, text);
    fp_json_string(&w->json, key, fp_text_string(&w->printable));
}

static void write_summary(writer *w)
{
    const fp_target *target = w->fusion->target;
    fp_table totals = fp_plan_totals_table(w->json.stream, w->fusion);

    write_text(w, "title", fp_model_title(w->plan->model));
    fp_json_ids(&w->json, "heading", FP_IDS(w->prose.heading));
    fp_json_ids(&w->json, "notes", FP_IDS(w->prose.notes));
    fp_json_open(&w->json, "totals", '[');
    for (uint32_t i = 0; i < totals.cells.count; i++)
        fp_json_string(&w->json, NULL, totals.cells.items[i]);
    fp_json_close(&w->json, ']');
    fp_json_number(&w->json, "flops_per_ms", llround(fp_target_flops_per_ns(target) * 1e6));
    fp_json_number(&w->json, "bytes_per_ms", llround(fp_target_bytes_per_ns(target) * 1e6));
}

/* `node` is canonical, and one of those that the price is for. */
static void write_cost(writer *w, uint32_t node, fp_price price)
{
    if (fp_runs_of(w->fusion, node) != 1)
        fp_json_number(&w->json, "runs", fp_runs_of(w->fusion, node));
    fp_json_number(&w->json, "flops", price.flops);
    fp_json_number(&w->json, "bytes", price.bytes_moved);
    fp_json_time(&w->json, "ns", price.time_ps);
    if (price.sources)
        fp_json_string(&w->json, "basis", fp_basis_name(price.sources));
}

/* A node that was merged into an equal one has that one's box, and no cost. */
static fp_status write_node(writer *w, uint32_t original)
{
    const fp_canonical *canonical = &w->fusion->canonical;
    uint32_t node = canonical->node_of[original];
    bool abridged;

    FP_TRY(fp_prose_explain(&w->prose, original, &w->ids, &abridged));
    fp_json_open(&w->json, NULL, '{');
    write_text(w, "name", fp_node_title(canonical->source, original));
    write_text(w, "op", canonical->source->nodes.items[original].label);
    fp_json_ids(&w->json, "explanation", FP_IDS(w->ids));
    if (abridged)
        fp_json_flag(&w->json, "abridged", true);
    if (node != FP_NONE)
        fp_json_number(&w->json, "box", w->diagram.box_of[node]);
    if (node != FP_NONE && canonical->survivor[node] == original) {
        write_cost(
            w, node,
            fp_candidate_parts(w->fusion, &(fp_candidate){.members = &node, .member_count = 1}));
        if (fp_planned_cost(w->fusion, node).status != FP_COUNTED)
            fp_json_flag(&w->json, "uncounted", true);
        if (fp_is_open(canonical->source, &canonical->source->nodes.items[original]))
            fp_json_flag(&w->json, "open", true);
    }
    fp_json_close(&w->json, '}');
    return FP_OK;
}

/* The user's nodes, in the order in which they run. */
static fp_status write_members(writer *w, fp_ids members)
{
    w->ids.count = 0;
    for (uint32_t m = 0; m < members.count; m++)
        FP_TRY(FP_PUSH(w->scratch, &w->ids, members.items[m]));
    fp_sort_ids(w->ids.items, w->ids.count);
    for (uint32_t m = 0; m < members.count; m++)
        w->ids.items[m] = w->fusion->canonical.survivor[w->ids.items[m]];
    fp_json_ids(&w->json, "members", FP_IDS(w->ids));
    return FP_OK;
}

static void write_result(writer *w, const fp_box *box)
{
    const fp_model *model = w->fusion->canonical.model;
    bool is_port = box->kind == FP_BOX_INPUT || box->kind == FP_BOX_OUTPUT;
    const fp_tensor *tensor = is_port
                                  ? &model->graph->tensors.items[box->id]
                                  : fp_output(model->graph, &model->graph->nodes.items[box->id], 0);

    if (!tensor)
        return;
    if (is_port)
        write_text(w, "name", tensor->name);
    fp_text_clear(&w->phrase);
    fp_type_print(model->exprs, tensor->type, FP_SPELL_PYTHON, &w->phrase);
    write_text(w, "type", fp_text_string(&w->phrase));
}

static fp_status write_box(writer *w, uint32_t id)
{
    const fp_box *box = &w->diagram.boxes[id];
    const fp_candidate *fusion = fp_box_fusion(w->fusion, box);

    fp_json_open(&w->json, NULL, '{');
    FP_TRY(write_members(w, fp_box_members(w->fusion, box)));
    write_result(w, box);
    if (fusion) {
        write_text(w, "kind", fusion->kind);
        write_cost(w, box->id, fusion->fused);
    }
    if (fusion && fp_runtime_fuses(w->fusion))
        fp_json_time(&w->json, "runtime_saves", fp_runtime_saving(w->fusion, fusion));
    if (fusion && fp_is_generated(fusion)) {
        FP_TRY(fp_prose_kernel(&w->prose, fusion, &w->ids));
        fp_json_ids(&w->json, "kernel", FP_IDS(w->ids));
    }
    if (box->is_extra)
        fp_json_flag(&w->json, "extra", true);
    fp_json_number(&w->json, "row", box->row);
    fp_json_integer(&w->json, "x", box->x);
    fp_json_open(&w->json, "lane", '[');
    for (uint32_t i = 0; i < box->lane_length; i++)
        fp_json_integer(&w->json, NULL, box->lane[i]);
    fp_json_close(&w->json, ']');
    fp_json_ids(&w->json, "consumers", fp_list(w->diagram.consumers, id));
    fp_json_close(&w->json, '}');
    return FP_OK;
}

static fp_status write_refusal(writer *w, const fp_candidate *candidate)
{
    fp_json_open(&w->json, NULL, '{');
    write_text(w, "kind", candidate->kind);
    FP_TRY(write_members(w, (fp_ids){candidate->members, candidate->member_count}));
    fp_json_string(&w->json, "reason", fp_reason_name(candidate->refusal.reason));
    fp_text_clear(&w->phrase);
    fp_candidate_message(w->fusion, candidate, &w->phrase);
    write_text(w, "message", fp_text_string(&w->phrase));
    if (candidate->priced)
        write_cost(w, candidate->members[0], candidate->fused);
    fp_json_close(&w->json, '}');
    return FP_OK;
}

static void write_repeat(writer *w, fp_repeat repeat)
{
    fp_json_open(&w->json, NULL, '{');
    fp_json_number(&w->json, "first", repeat.first_row);
    fp_json_number(&w->json, "period", repeat.period);
    fp_json_number(&w->json, "count", repeat.count);
    fp_json_close(&w->json, '}');
}

static fp_status write_graph(writer *w)
{
    fp_json_open_lines(&w->json, "nodes");
    for (uint32_t i = 0; i < w->fusion->canonical.source->nodes.count; i++)
        FP_TRY(write_node(w, i));
    fp_json_close(&w->json, ']');
    fp_json_open_lines(&w->json, "boxes");
    for (uint32_t i = 0; i < w->diagram.box_count; i++)
        FP_TRY(write_box(w, i));
    fp_json_close(&w->json, ']');
    fp_json_open_lines(&w->json, "repeats");
    for (uint32_t i = 0; i < w->diagram.repeats.count; i++)
        write_repeat(w, w->diagram.repeats.items[i]);
    fp_json_close(&w->json, ']');
    return FP_OK;
}

fp_status fp_write_page_data(fp_stream *stream, const fp_plan *plan)
{
    fp_arena *scratch = &stream->scratch;
    writer w = {fp_json_begin(stream, "fuseplan.page"),
                plan,
                &plan->fusion,
                scratch,
                .phrase = {scratch},
                .printable = {scratch}};

    FP_TRY(fp_draw_plan(w.fusion, scratch, &w.diagram));
    FP_TRY(fp_prose_open(&w.prose, plan, scratch));
    write_summary(&w);
    FP_TRY(write_graph(&w));
    fp_json_open_lines(&w.json, "refusals");
    for (uint32_t i = 0; i < w.fusion->candidate_count; i++)
        if (fp_reports_refusal(plan, &w.fusion->candidates[i]))
            FP_TRY(write_refusal(&w, &w.fusion->candidates[i]));
    fp_json_close(&w.json, ']');
    fp_json_open_lines(&w.json, "paragraphs");
    for (uint32_t i = 0; i < w.prose.paragraphs.blobs.count; i++)
        fp_json_string(&w.json, NULL, w.prose.paragraphs.blobs.items[i].bytes);
    fp_json_close(&w.json, ']');
    fp_json_end(&w.json);
    return fp_arena_status(&w.fusion->canonical.model->arena);
}
