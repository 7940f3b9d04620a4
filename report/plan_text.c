/* A plan for a person: one screen, whatever the size of the model. */
#include "report/plan.h"

#include <string.h>

#include "base/quote.h"
#include "report/outline.h"
#include "report/sources.h"
#include "report/verdict.h"

enum { MAX_FUSION_ROWS = 12, MAX_REFUSAL_ROWS = 4, MAX_LISTED_OPS = 48, MAX_SEEN_OPS = 256 };

/* Fusions of one kind, with the same ops and the same prices. */
typedef struct {
    const fp_candidate *first;
    uint32_t count;
    uint64_t parts_ps, fused_ps; /* of them all, on every trip */
} fusion_group;

typedef FP_VEC(fusion_group) group_vec;

typedef struct {
    fp_stream *stream;
    const fp_plan *plan;
    const fp_fusion_plan *fusion;
    fp_id_vec ids;
} plan_page;

static const fp_node *member(const plan_page *page, const fp_candidate *candidate, uint32_t index)
{
    return &page->fusion->canonical.model->graph->nodes.items[candidate->members[index]];
}

/* ---- Totals ---------------------------------------------------------------------------------- */

static void print_heading(const plan_page *page)
{
    fp_text verdict = {.arena = &page->stream->scratch};

    fp_plan_verdict(page->fusion, &verdict);
    fp_paragraph(page->stream, "%s: %s", fp_model_title(page->plan->model),
                 fp_text_string(&verdict));
    fp_sizes_paragraph(page->stream, &page->plan->sizes);
    fp_text_add(&page->stream->text, "\n");
}

static void print_bodies(fp_stream *stream, const fp_fusion_plan *plan)
{
    const fp_graph *graph = plan->canonical.model->graph;
    uint32_t inside = 0, whole = 0;
    uint64_t time = 0;

    for (uint32_t i = 0; i < plan->fusions.count; i++)
        inside += fp_host_of(graph, plan->candidates[plan->fusions.items[i]].members[0]) > 0;
    if (inside > 0)
        fp_paragraph(stream,
                     "Branches and loops hold %s. The totals count every trip of a loop, and one "
                     "branch of an If.",
                     fp_so_many(inside, "fusion").text);
    /* Or such a model would seem to have nothing left to gain. */
    for (uint32_t id = 0; id < graph->nodes.count; id++) {
        const fp_node *node = &graph->nodes.items[id];

        if (fp_body_count(node) > 0 && !fp_is_fused_call(node) && !fp_is_open(graph, node) &&
            plan->chosen_of[id] == FP_NONE) {
            time += fp_node_time(plan, id) * fp_runs_of(plan, id);
            whole++;
        }
    }
    if (time > 0)
        fp_paragraph(stream, "The plan leaves whole the bodies of %s, with an estimated %s.",
                     fp_so_many(whole, "node").text, fp_in_time(time).text);
}

static void print_uncounted(fp_stream *stream, const fp_fusion_plan *plan)
{
    const fp_graph *graph = plan->canonical.model->graph;
    fp_figure count = fp_so_many(plan->before.uncounted, "uncounted node");

    for (uint32_t id = 0; id < graph->nodes.count; id++)
        if (fp_why_uncounted(plan, id)) {
            fp_paragraph(stream, "These totals leave out %s, such as %s: %s.", count.text,
                         graph->nodes.items[id].label, fp_why_uncounted(plan, id));
            return;
        }
    fp_paragraph(stream, "These totals leave out %s.", count.text);
}

static void print_totals(const plan_page *page)
{
    fp_table totals = fp_plan_totals_table(page->stream, page->fusion);

    fp_table_print(&totals);
    fp_text_add(&page->stream->text, "\n");
}

/* For whoever came to make an ONNX model faster, and is not there yet; else NULL. */
static const char *advice_on_target(const fp_plan *plan)
{
    const fp_target *target = plan->fusion.target;

    if (!plan->source->is_onnx)
        return NULL;
    if (fp_target_is_nominal(target))
        return "For a faster model in ONNX Runtime, use `fuseplan tune`.";
    if (!fp_target_writes(target, FP_WRITES_MICROSOFT) || !fp_target_generated(target, NULL))
        return NULL;
    if (plan->fusion.backend)
        return "The plan counts on generated kernels; `fuseplan tune` builds them and measures the "
               "gain.";
    return fp_target_is_refined(target) ? NULL : "--kernels LIB.so may gain more.";
}

static void print_caveats(const plan_page *page)
{
    const fp_fusion_plan *plan = page->fusion;
    const char *advice = advice_on_target(page->plan);

    fp_print_plan_sources(page->stream, plan);
    if (plan->before.uncounted > 0)
        print_uncounted(page->stream, plan);
    print_bodies(page->stream, plan);
    if (fp_runtime_fuses(plan))
        fp_paragraph(page->stream, "Without even the runtime's own fusions: %s, in %s.",
                     fp_in_time(plan->before.price.time_ps + plan->spared_ps).text,
                     fp_so_many(plan->before.kernels, "kernel").text);
    if (plan->spared_ps > plan->baseline.price.time_ps / 100)
        fp_paragraph(
            page->stream,
            "Of the gain, %s is the runtime's own time for nodes that the plan does without.",
            fp_in_time(plan->spared_ps).text);
    if (fp_target_is_nominal(plan->target))
        fp_paragraph(
            page->stream,
            "This target is nominal: its times rank the fusions, and promise no speed-up.");
    if (advice)
        fp_paragraph(page->stream, "%s", advice);
}

static void print_optimality(const plan_page *page)
{
    const fp_fusion_plan *plan = page->fusion;
    uint64_t time = plan->after.price.time_ps, free_time = plan->unconstrained_time_ps;
    uint64_t gap = time > plan->lower_bound_ps ? time - plan->lower_bound_ps : 0;
    fp_text verdict = {.arena = &page->stream->scratch};

    if (plan->strategy != FP_SELECT_OPTIMAL)
        fp_text_format(&verdict, "Strategy: %s. ", fp_selection_name(plan->strategy));
    if (gap > 0)
        fp_text_format(&verdict, "%sThe optimum may be up to %s (%s) cheaper",
                       plan->out_of_budget ? "The search ran out of its --budget. " : "",
                       fp_in_time(gap).text, fp_share(gap, time).text);
    else
        fp_text_format(&verdict, "Proven optimal among %s%s",
                       fp_so_many(plan->candidate_count, "candidate").text,
                       plan->constrained ? ", given the pins and bans" : "");
    if (plan->capped_roots > 0)
        fp_text_format(&verdict, "; in %s, a cap left some generic groups untried",
                       fp_so_many(plan->capped_roots, "place").text);
    fp_paragraph(page->stream, "%s.", fp_text_string(&verdict));
    if (plan->recomputing_saves_ps > 0)
        fp_paragraph(
            page->stream, "Computing cheap values again in each reader%s then saves %s more.",
            plan->backend && plan->backend->prices_schedules ? ", and joining kernels," : "",
            fp_in_time(plan->recomputing_saves_ps).text);
    if (plan->constrained && time == free_time)
        fp_paragraph(page->stream, "The pins and bans cost nothing.");
    else if (plan->constrained)
        fp_paragraph(page->stream, "The pins and bans %s %s: without them the plan takes %s.",
                     time > free_time ? "cost" : "save",
                     fp_in_time(time > free_time ? time - free_time : free_time - time).text,
                     fp_in_time(free_time).text);
}

/* ---- Fusions --------------------------------------------------------------------------------- */

static fp_status group_fusions(const plan_page *page, group_vec *groups)
{
    fp_arena *scratch = &page->stream->scratch;
    fp_text key = {.arena = scratch};
    fp_pool keys = {0};

    for (uint32_t i = 0; i < page->fusion->fusions.count; i++) {
        const fp_candidate *fusion = &page->fusion->candidates[page->fusion->fusions.items[i]];
        fp_price prices[] = {fp_candidate_parts(page->fusion, fusion), fusion->fused};
        uint64_t ops = 0, runs = fp_runs_of(page->fusion, fusion->members[0]);

        /* What the runtime saves by itself is no gain. */
        prices[1].time_ps += fp_runtime_saving(page->fusion, fusion);
        /* In any order, since equal layers may be numbered differently. */
        for (uint32_t m = 0; m < fusion->member_count; m++)
            ops += fp_hash(&member(page, fusion, m)->op, sizeof(uint16_t));
        fp_text_clear(&key);
        fp_text_append(&key, (const char *)prices, sizeof prices);
        fp_text_append(&key, (const char *)&ops, sizeof ops);
        fp_text_add(&key, fusion->kind);

        uint32_t id = fp_pool_intern(scratch, &keys, key.bytes, key.length);

        FP_TRY(fp_arena_status(scratch));
        if (id == groups->count)
            FP_TRY(FP_PUSH(scratch, groups, ((fusion_group){fusion})));
        FP_TRY_ALLOC(groups->items);
        groups->items[id].count++;
        groups->items[id].parts_ps += prices[0].time_ps * runs;
        groups->items[id].fused_ps += prices[1].time_ps * runs;
    }
    return FP_OK;
}

/* The named candidate among `contents` that holds a node, or NULL. */
static const fp_candidate *holder_of(const plan_page *page, fp_ids contents, uint32_t node)
{
    for (uint32_t i = 0; i < contents.count; i++) {
        const fp_candidate *inner = &page->fusion->candidates[contents.items[i]];

        if (fp_find_id((fp_ids){inner->members, inner->member_count}, node) != FP_NONE)
            return inner;
    }
    return NULL;
}

/* What a member is called in its fusion's list of ops; NULL to leave it out. */
static const char *word_for(const plan_page *page, const fp_candidate *fusion, uint32_t id)
{
    const fp_node *node = &page->fusion->canonical.model->graph->nodes.items[id];
    const fp_candidate *inner = holder_of(page, FP_IDS(page->ids), id);

    /* A part that only starts the fusion's own name, as matmul_bias does, says nothing. */
    if (inner && strncmp(inner->kind, fusion->kind, strlen(inner->kind)) != 0)
        return inner->members[0] == id ? inner->kind : NULL;
    return fp_op_is(node->op, FP_TRAIT_VIEW) ? NULL : node->label;
}

/* "MatMul Add×2 gelu": its ops in order, a recognised part by its name, and without reshapes. */
static fp_status list_ops(plan_page *page, const fp_candidate *fusion, fp_text *out)
{
    uint32_t count = fusion->member_count, word_count = 0;
    uint32_t *members = fp_arena_copy(out->arena, fusion->members, count, sizeof *members);
    const char *words[MAX_LISTED_OPS];

    FP_TRY_ALLOC(members);
    FP_TRY(fp_candidate_contents(page->fusion, fusion, out->arena, &page->ids));
    fp_sort_ids(members, count);
    for (uint32_t i = 0; i < count && i < MAX_SEEN_OPS && word_count < MAX_LISTED_OPS; i++) {
        words[word_count] = word_for(page, fusion, members[i]);
        word_count += words[word_count] != NULL;
    }
    for (uint32_t i = 0, run; i < word_count; i += run) {
        for (run = 1; i + run < word_count && strcmp(words[i + run], words[i]) == 0;)
            run++;
        fp_text_format(out, "%s%s", i ? " " : "", words[i]);
        if (run > 1)
            fp_text_add(out, fp_times(run).text);
    }
    fp_text_add(out, word_count == MAX_LISTED_OPS || count > MAX_SEEN_OPS ? " …" : "");
    return FP_OK;
}

/* The user's node for a candidate's result; FP_NONE if it stands for none. */
static uint32_t last_node(const plan_page *page, const fp_candidate *candidate)
{
    fp_ids originals = fp_list(page->fusion->canonical.originals, candidate->members[0]);

    return originals.count ? originals.items[0] : FP_NONE;
}

static const char *title_of(const plan_page *page, const fp_candidate *candidate)
{
    uint32_t node = candidate ? last_node(page, candidate) : FP_NONE;

    return node == FP_NONE ? "" : fp_node_title(page->fusion->canonical.source, node);
}

static void add_fusion_row(const plan_page *page, fp_table *table, const fusion_group *group,
                           const char *kind, const char *ops)
{
    fp_arena *scratch = &page->stream->scratch;
    bool saves = group->parts_ps >= group->fused_ps;
    uint64_t time = saves ? group->parts_ps - group->fused_ps : group->fused_ps - group->parts_ps;

    FP_ROW(table, fp_arena_format(scratch, "%s%s", saves ? "" : "-", fp_in_time(time).text),
           fp_times(group->count).text, kind, ops, title_of(page, group->first),
           group->first && group->first->fused.sources ? fp_source_name(group->first->fused.sources)
                                                       : "");
}

static fp_status print_fusions(plan_page *page)
{
    fp_arena *scratch = &page->stream->scratch;
    fp_table table = {page->stream, "rrleml"};
    fusion_group rest = {0};
    group_vec groups = {0};

    FP_TRY(group_fusions(page, &groups));

    fp_ranked *ranked = FP_NEW(scratch, fp_ranked, groups.count);

    FP_TRY_ALLOC(ranked);
    /* Biased, so that a loss ranks below every saving. */
    for (uint32_t i = 0; i < groups.count; i++)
        ranked[i] = (fp_ranked){
            (1ULL << 63) + groups.items[i].parts_ps / 2 - groups.items[i].fused_ps / 2, i};
    fp_rank(ranked, groups.count);
    FP_ROW(&table, "saves", "", "kind", "ops", "first at", "source");
    for (uint32_t i = 0; i < groups.count; i++) {
        const fusion_group *group = &groups.items[ranked[i].id];
        fp_text ops = {.arena = scratch};

        if (i < MAX_FUSION_ROWS || groups.count == MAX_FUSION_ROWS + 1) {
            FP_TRY(list_ops(page, group->first, &ops));
            add_fusion_row(page, &table, group, group->first->kind, fp_text_string(&ops));
            continue;
        }
        rest.count += group->count;
        rest.parts_ps += group->parts_ps;
        rest.fused_ps += group->fused_ps;
    }
    if (rest.count > 0)
        add_fusion_row(page, &table, &rest, "others", "");
    fp_text_format(&page->stream->text, "\nFusions, by estimated time saved%s\n",
                   fp_runtime_fuses(page->fusion) ? " over the runtime alone" : "");
    fp_table_print(&table);
    return FP_OK;
}

/* ---- Refusals -------------------------------------------------------------------------------- */

static const char *example_of(const plan_page *page, const fp_candidate *candidate)
{
    uint32_t node = last_node(page, candidate);

    return node == FP_NONE
               ? candidate->kind
               : fp_arena_format(&page->stream->scratch, "%s at #%u", candidate->kind, node);
}

static void print_refusals(const plan_page *page)
{
    const fp_candidate *first[FP_REASON_COUNT] = {0};
    fp_ranked reasons[FP_REASON_COUNT];
    fp_table table = {page->stream, "rlll"};

    for (uint32_t reason = 0; reason < FP_REASON_COUNT; reason++)
        reasons[reason] = (fp_ranked){0, reason};
    for (uint32_t i = 0; i < page->fusion->candidate_count; i++) {
        const fp_candidate *candidate = &page->fusion->candidates[i];
        fp_reason reason = candidate->refusal.reason;

        if (fp_reports_refusal(page->plan, candidate) && reasons[reason].weight++ == 0)
            first[reason] = candidate;
    }
    fp_rank(reasons, FP_REASON_COUNT);
    if (reasons[0].weight == 0)
        return;
    FP_ROW(&table, "", "reason", "meaning", "such as");
    for (uint32_t i = 0; i < MAX_REFUSAL_ROWS && reasons[i].weight > 0; i++) {
        fp_reason reason = reasons[i].id;

        FP_ROW(&table, fp_times(reasons[i].weight).text, fp_reason_name(reason),
               fp_reason_meaning(reason), example_of(page, first[reason]));
    }
    fp_text_add(&page->stream->text, "\nCommonest refusals\n");
    fp_table_print(&table);
}

void fp_print_plan_heading(fp_stream *stream, const fp_plan *plan)
{
    print_heading(&(plan_page){stream, plan, &plan->fusion});
}

void fp_print_remark(fp_stream *stream, const fp_plan *plan, uint32_t node)
{
    fp_text remark = {&stream->scratch};

    if (!plan->source->is_built || !plan->source->remarks[node])
        return;
    fp_text_add_printable(&remark, plan->source->remarks[node]);
    fp_paragraph(stream, "%s", fp_text_string(&remark));
}

void fp_print_plan_notes(fp_stream *stream, const fp_plan *plan)
{
    plan_page page = {stream, plan, &plan->fusion};

    print_caveats(&page);
    print_optimality(&page);
    for (uint32_t node = 0; node < plan->source->graph->nodes.count; node++)
        fp_print_remark(stream, plan, node);
}

fp_status fp_report_plan_text(fp_stream *stream, const fp_plan *plan)
{
    plan_page page = {stream, plan, &plan->fusion};

    print_heading(&page);
    print_totals(&page);
    fp_print_plan_notes(stream, plan);
    if (plan->fusion.fusions.count > 0)
        FP_TRY(print_fusions(&page));
    print_refusals(&page);
    return FP_OK;
}

void fp_report_plan_summary(fp_text *out, const fp_plan *plan)
{
    const char *advice = advice_on_target(plan);
    fp_text verdict = {.arena = out->arena};

    fp_plan_verdict(&plan->fusion, &verdict);
    fp_text_add_printable(out, fp_text_string(&verdict));
    if (advice)
        fp_text_format(out, ". %s", advice);
    fp_text_add(out, "\n");
}
