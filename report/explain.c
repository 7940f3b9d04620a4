/* The answer of `fuseplan explain`, for a person. */
#include "report/explain.h"

#include <string.h>

#include "report/launch.h"
#include "report/page.h"
#include "report/sources.h"

enum { MAX_NAMES = 8, MAX_RIVALS = 3, MAX_OUTCOMES = 4 };

typedef struct {
    fp_stream *stream;
    const fp_fusion_plan *plan;
    fp_id_vec ids;
} page;

static const char *title_of(const page *p, uint32_t original)
{
    return fp_node_title(p->plan->canonical.source, original);
}

static const char *root_title(const page *p, const fp_candidate *candidate)
{
    return title_of(p, p->plan->canonical.survivor[candidate->members[0]]);
}

/* The length of the "/encoder/layer.0/" that exporters put before all of these names. */
static size_t shared_path(const page *p)
{
    const char *first = title_of(p, p->ids.items[0]);
    size_t length = strlen(first);

    for (uint32_t i = 1; i < p->ids.count; i++) {
        const char *other = title_of(p, p->ids.items[i]);
        size_t same = 0;

        while (same < length && first[same] == other[same])
            same++;
        length = same;
    }
    while (length > 0 && first[length - 1] != '/')
        length--;
    return length > 1 ? length : 0;
}

static fp_status add_names(page *p, const fp_candidate *candidate, fp_text *out)
{
    FP_TRY(fp_original_nodes(&p->plan->canonical, fp_members(candidate), &p->stream->scratch,
                             &p->ids));

    size_t path = shared_path(p);

    fp_text_append(out, title_of(p, p->ids.items[0]), path);
    fp_text_add(out, path ? "{" : "");
    for (uint32_t i = 0; i < p->ids.count; i++) {
        bool skipped = p->ids.count > MAX_NAMES && i >= MAX_NAMES - 2 && i + 1 < p->ids.count;

        if (!skipped)
            fp_text_format(out, "%s%s", i ? ", " : "", title_of(p, p->ids.items[i]) + path);
        else if (i == MAX_NAMES - 2)
            fp_text_format(out, ", %u more", p->ids.count - MAX_NAMES + 1);
    }
    fp_text_add(out, path ? "}" : "");
    return FP_OK;
}

static void add_prices(const page *p, const fp_candidate *candidate, fp_text *out)
{
    uint64_t parts = fp_candidate_parts(p->plan, candidate).time_ps;
    uint64_t fused = candidate->fused.time_ps;

    fp_text_format(out, "%s fused against %s apart, which %s %s", fp_in_time(fused).text,
                   fp_in_time(parts).text, fused > parts ? "loses" : "saves",
                   fp_in_time(fused > parts ? fused - parts : parts - fused).text);
}

/* Where the two times are from, and whether the estimates alone would decide otherwise. */
static void add_sources(const page *p, const fp_candidate *candidate, fp_text *out)
{
    fp_price parts = fp_candidate_parts(p->plan, candidate), fused = candidate->fused;
    uint64_t estimated_parts = fp_estimated_ps(&parts), estimated = fp_estimated_ps(&fused);

    if (!fused.sources)
        return;
    fp_text_format(out, " The fused time is %s; that of the parts is %s.",
                   fp_source_phrase(fused.sources), fp_source_phrase(parts.sources));
    if ((estimated < estimated_parts) != (fused.time_ps < parts.time_ps))
        fp_text_format(out,
                       " This reverses the static decision: the estimates were %s fused "
                       "against %s apart.",
                       fp_in_time(estimated).text, fp_in_time(estimated_parts).text);
}

/* What limits one kernel, if a routine of the target takes it. */
static void print_cause(page *p, const fp_launches *launches, const char *indent, const char *lead)
{
    fp_text line = {.arena = &p->stream->scratch};
    fp_dispatch dispatch;

    if (launches->count != 1 || !fp_target_dispatch(p->plan->target, &launches->last, &dispatch))
        return;
    fp_describe_launch(p->plan->target, &dispatch, &line);
    fp_paragraph(p->stream, "%s%s in the routine %s: %s.", indent, lead, dispatch.routine->name,
                 fp_text_string(&line));
}

static const char *article_of(const fp_candidate *fusion)
{
    return fusion->pinned ? "a pinned" : strspn(fusion->kind, "aeiou") ? "an" : "a";
}

static bool is_priced_by_schedule(const page *p, const fp_candidate *candidate)
{
    return fp_is_generated(candidate) && p->plan->backend->prices_schedules;
}

/* What limits each side of the decision, on a target that describes its device. */
static fp_status print_causes(page *p, const fp_candidate *candidate, const char *indent)
{
    uint32_t slowest = candidate->members[0];
    fp_launches launches;

    if (!candidate->priced || !fp_target_device(p->plan->target))
        return FP_OK;
    FP_TRY(fp_candidate_launches(p->plan, candidate, &launches));
    if (!is_priced_by_schedule(p, candidate))
        print_cause(p, &launches, indent, "Fused, it runs");
    for (uint32_t m = 1; m < candidate->member_count; m++)
        if (fp_node_time(p->plan, candidate->members[m]) >= fp_node_time(p->plan, slowest))
            slowest = candidate->members[m];

    const char *lead = fp_arena_format(&p->stream->scratch, "Apart, the slowest is %s, with %s",
                                       title_of(p, p->plan->canonical.survivor[slowest]),
                                       fp_in_time(fp_node_time(p->plan, slowest)).text);

    FP_TRY_ALLOC(lead);
    launches = fp_node_launches(p->plan, slowest);
    print_cause(p, &launches, indent, lead);
    return FP_OK;
}

static fp_status print_schedule(const page *p, const fp_candidate *fusion)
{
    if (!is_priced_by_schedule(p, fusion))
        return FP_OK;

    fp_arena scratch = fp_arena_make(&p->stream->scratch.allocator);
    fp_exprs *x = fp_exprs_fork(&scratch, p->plan->canonical.model->exprs);
    fp_kernel kernel;
    fp_status status =
        x ? fp_candidate_kernel(p->plan, fusion, x, &scratch, &kernel, NULL) : FP_ERR_NOMEM;

    if (status == FP_OK) {
        fp_paragraph(p->stream,
                     "  Its schedule takes %u launch%s at these sizes:", fusion->launches,
                     fusion->launches == 1 ? "" : "es");
        p->plan->backend->print(&kernel, "    ", &p->stream->text);
    }
    fp_arena_free(&scratch);
    return status;
}

fp_status fp_print_fusion(fp_stream *stream, const fp_plan *plan, const fp_candidate *fusion)
{
    page *p = &(page){stream, &plan->fusion};
    fp_text line = {.arena = &p->stream->scratch};
    fp_id_vec contents = {0};
    fp_price parts = fp_candidate_parts(p->plan, fusion);

    FP_TRY(add_names(p, fusion, &line));
    fp_paragraph(p->stream, "  Nodes: %s", fp_text_string(&line));
    fp_text_clear(&line);
    if (fusion->copy_count > 0) {
        FP_TRY(add_names(p, &(fp_candidate){.members = fp_copies(fusion).items, fusion->copy_count},
                         &line));
        fp_paragraph(p->stream, "  Computes again, which is cheaper than reading: %s",
                     fp_text_string(&line));
        fp_text_clear(&line);
    }
    FP_TRY(fp_candidate_contents(p->plan, fusion, &p->stream->scratch, &contents));
    for (uint32_t i = 0; i < contents.count && i < MAX_NAMES; i++)
        fp_text_format(&line, "%s%s", i ? ", " : "", p->plan->candidates[contents.items[i]].kind);
    if (contents.count > 0)
        fp_paragraph(p->stream, "  Holds: %s%s", fp_text_string(&line),
                     contents.count > MAX_NAMES ? " and more" : "");
    fp_text_clear(&line);
    add_prices(p, fusion, &line);
    fp_text_format(&line, ". It moves %s instead of %s.",
                   fp_in_bytes(fusion->fused.bytes_moved).text,
                   fp_in_bytes(parts.bytes_moved).text);
    add_sources(p, fusion, &line);
    fp_paragraph(p->stream, "  %s: %s", fusion->fused.sources ? "Time" : "Estimate",
                 fp_text_string(&line));
    FP_TRY(print_schedule(p, fusion));
    return print_causes(p, fusion, "  ");
}

/* The node whose body it is in, and the nodes that are in its own. */
static void print_nesting(const page *p, uint32_t original)
{
    const fp_graph *source = p->plan->canonical.source;
    const fp_node *node = &source->nodes.items[original];
    fp_node_range inner = fp_nodes_within(source, node);

    if (node->scope > 0) {
        uint32_t id = fp_scope_at(source, node->scope)->owner,
                 kept = p->plan->canonical.node_of[original];
        const fp_node *owner = &source->nodes.items[id];
        const char *part = owner->op != FP_OP_IF                    ? "body"
                           : owner->extra->scopes[0] == node->scope ? "then branch"
                                                                    : "else branch";
        uint64_t runs = kept == FP_NONE ? 1 : fp_runs_of(p->plan, kept);
        const char *how_often = fp_arena_format(&p->stream->scratch, ", and runs %s at these sizes",
                                                fp_so_many(runs, "time").text);

        fp_paragraph(p->stream, "  It is in the %s of %s (#%u, %s)%s.", part, title_of(p, id), id,
                     owner->label, runs != 1 && how_often ? how_often : "");
    }
    if (inner.first + 1 == inner.end)
        fp_paragraph(p->stream, "  It holds the node #%u.", inner.first);
    else if (inner.first < inner.end)
        fp_paragraph(p->stream, "  It holds the nodes #%u to #%u.", inner.first, inner.end - 1);
}

fp_status fp_print_standing(fp_stream *stream, const fp_plan *plan, const fp_standing *standing)
{
    static const char *const vanished[] = {
        [FP_FATE_FOLDED] = "follows from weights and sizes alone",
        [FP_FATE_NO_OP] = "returns its operand unchanged",
        [FP_FATE_DEAD] = "is needed by no output",
    };
    const page *p = &(page){stream, &plan->fusion};
    const fp_node *node = &p->plan->canonical.source->nodes.items[standing->node];
    const char *who = fp_arena_format(&p->stream->scratch, "%s (#%u, %s)",
                                      title_of(p, standing->node), standing->node, node->label);

    FP_TRY_ALLOC(who);
    if (standing->fate == FP_FATE_INLINED)
        fp_paragraph(p->stream, "%s is inlined: its function's nodes are planned in its place.",
                     who);
    else if (standing->fate == FP_FATE_CLOSED)
        fp_paragraph(p->stream, "%s is not planned by itself: the body around it is left whole.",
                     who);
    else if (standing->fate != FP_FATE_KEPT)
        fp_paragraph(p->stream, "%s %s, so it costs nothing and has nothing to fuse.", who,
                     vanished[standing->fate]);
    else if (standing->fusion)
        fp_paragraph(p->stream, "%s is in %s %s fusion.", who, article_of(standing->fusion),
                     standing->fusion->kind);
    else if (fp_is_open(p->plan->canonical.source, node))
        fp_paragraph(p->stream, "%s is no kernel: the nodes inside it are priced and fused.", who);
    else if (standing->why_uncounted)
        fp_paragraph(p->stream, "%s is not fused, and is uncounted: %s.", who,
                     standing->why_uncounted);
    else if (standing->price.time_ps == 0)
        fp_paragraph(p->stream,
                     "%s is not fused. It launches no kernel, so there is nothing to save.", who);
    else if (standing->price.sources)
        fp_paragraph(p->stream, "%s is not fused. Alone it takes %s, which is %s.", who,
                     fp_in_time(standing->price.time_ps).text,
                     fp_source_phrase(standing->price.sources));
    else
        fp_paragraph(p->stream, "%s is not fused. Alone it takes an estimated %s.", who,
                     fp_in_time(standing->price.time_ps).text);
    fp_print_remark(stream, plan, standing->node);
    print_nesting(p, standing->node);
    return FP_OK;
}

static void add_rivals(const page *p, const fp_alternative *alternative, fp_text *out)
{
    for (uint32_t i = 0; i < alternative->rivals.count && i < MAX_RIVALS; i++) {
        const fp_candidate *rival = &p->plan->candidates[alternative->rivals.items[i]];
        double saving = fp_candidate_saving(p->plan, rival);

        fp_text_format(out, "%s the %s%s at %s, which %s %s", i ? ", and" : " It overlaps",
                       rival->pinned ? "pinned " : "", rival->kind, root_title(p, rival),
                       saving < 0 ? "loses" : "saves",
                       fp_in_time((uint64_t)(saving < 0 ? -saving : saving)).text);
    }
    if (alternative->rivals.count > MAX_RIVALS)
        fp_text_format(out, ", and %u more", alternative->rivals.count - MAX_RIVALS);
    fp_text_add(out, alternative->rivals.count ? "." : "");
}

static void add_margin(const page *p, const fp_alternative *alternative, fp_text *out)
{
    uint64_t now = p->plan->after.price.time_ps, forced = alternative->forced_time_ps;

    if (!alternative->forceable)
        fp_text_add(out, " No plan has both it and the pins.");
    else if (forced == now)
        fp_text_add(out, " The best plan with it takes the same time.");
    else
        fp_text_format(out, " The best plan with it is %s %s.",
                       fp_in_time(forced > now ? forced - now : now - forced).text,
                       forced > now ? "slower" : "faster");
}

static fp_status print_alternative(page *p, const fp_alternative *alternative)
{
    const fp_candidate *candidate = &alternative->candidate;
    fp_reason reason = candidate->refusal.reason;
    fp_text line = {.arena = &p->stream->scratch};

    FP_TRY(add_names(p, candidate, &line));
    fp_paragraph(p->stream, "  %s of %s", candidate->kind, fp_text_string(&line));
    fp_text_clear(&line);
    fp_text_format(&line, "%s: ", fp_alternative_verdict(alternative));
    if (!candidate->priced || reason == FP_REJECT_BANNED) {
        fp_candidate_message(p->plan, candidate, &line);
        fp_text_add(&line, ".");
    } else {
        add_prices(p, candidate, &line);
        fp_text_add(&line, ".");
        add_sources(p, candidate, &line);
    }
    if (fp_could_gain(alternative)) {
        add_rivals(p, alternative, &line);
        if (alternative->weighed)
            add_margin(p, alternative, &line);
    }
    fp_paragraph(p->stream, "    %s", fp_text_string(&line));
    FP_TRY(print_causes(p, candidate, "    "));
    fp_paragraph(p->stream, "    What to do: %s", fp_candidate_advice(p->plan, candidate));
    return FP_OK;
}

fp_status fp_print_alternatives(fp_stream *stream, const fp_plan *plan,
                                const fp_explanation *explanation)
{
    page p = {stream, &plan->fusion};
    const fp_standing *nodes = explanation->nodes;

    if (explanation->alternative_count > 0)
        fp_text_add(&stream->text, explanation->node_count == 1 && nodes[0].fusion
                                       ? "\nAlso considered\n"
                                       : "\nWhy not\n");
    for (uint32_t i = 0; i < explanation->alternative_count; i++)
        FP_TRY(print_alternative(&p, &explanation->alternatives[i]));
    if (explanation->unlisted > 0)
        fp_paragraph(stream, "  And %u more of less note, which `plan --candidates` lists as JSON.",
                     explanation->unlisted);
    return FP_OK;
}

static void print_footer(fp_stream *stream, const fp_plan *plan)
{
    fp_text_add(&stream->text, "\n");
    fp_paragraph(stream, "Target: %s%s", fp_target_name(plan->fusion.target),
                 plan->fusion.backend ? ", with generated kernels" : "");
    fp_sizes_paragraph(stream, &plan->sizes);
}

fp_status fp_report_explanation_text(fp_stream *stream, const fp_plan *plan,
                                     const fp_explanation *explanation)
{
    page p = {stream, &plan->fusion};
    const fp_standing *nodes = explanation->nodes;

    if (explanation->node_count == 2)
        fp_paragraph(stream, "%s and %s are %s.", title_of(&p, nodes[0].node),
                     title_of(&p, nodes[1].node),
                     !explanation->together ? "not fused together"
                     : nodes[0].fusion      ? "fused together"
                                            : "merged into one node");
    for (uint32_t i = 0; i < (explanation->together ? 1 : explanation->node_count); i++) {
        FP_TRY(fp_print_standing(stream, plan, &nodes[i]));
        if (nodes[i].fusion)
            FP_TRY(fp_print_fusion(stream, plan, nodes[i].fusion));
    }
    FP_TRY(fp_print_alternatives(stream, plan, explanation));
    print_footer(stream, plan);
    return FP_OK;
}

/* ---- An op type ------------------------------------------------------------------------------ */

/* NULL when out of memory. */
static const char *outcome_phrase(fp_stream *stream, const fp_explanation *explanation)
{
    static const char *const fates[] = {
        [FP_FATE_KEPT] = "not fused",       [FP_FATE_FOLDED] = "known from weights and sizes",
        [FP_FATE_NO_OP] = "without effect", [FP_FATE_DEAD] = "needed by no output",
        [FP_FATE_INLINED] = "inlined",      [FP_FATE_CLOSED] = "in a body that is left whole",
    };
    const fp_standing *standing = explanation->nodes;
    const fp_alternative *nearest = explanation->alternatives;

    if (standing->fusion)
        return fp_arena_format(&stream->scratch, "fused as %s", standing->fusion->kind);
    if (standing->why_uncounted)
        return "uncounted";
    if (explanation->alternative_count == 0)
        return fates[standing->fate];
    return fp_arena_format(&stream->scratch, "not fused as %s: %s", nearest->candidate.kind,
                           fp_alternative_verdict(nearest));
}

static fp_status print_outcome_table(fp_stream *stream, const fp_outcomes *outcomes)
{
    fp_table table = {stream, "rlrl"};

    FP_ROW(&table, "nodes", "outcome", "time alone", "costliest");
    for (uint32_t i = 0; i < outcomes->count; i++) {
        const fp_outcome *outcome = &outcomes->items[i];
        const char *phrase = outcome_phrase(stream, &outcome->costliest);
        const char *id = fp_arena_format(&stream->scratch, "#%u", outcome->costliest.nodes[0].node);

        FP_TRY_ALLOC(phrase && id);
        FP_ROW(&table, fp_in_full(outcome->nodes.count).text, phrase,
               outcome->time_ps > 0 ? fp_in_time(outcome->time_ps).text : "", id);
    }
    fp_table_print(&table);
    return FP_OK;
}

fp_status fp_report_outcomes_text(fp_stream *stream, const fp_plan *plan, const char *type,
                                  const fp_outcomes *outcomes)
{
    uint32_t count = 0, fused = 0;

    for (uint32_t i = 0; i < outcomes->count; i++) {
        count += outcomes->items[i].nodes.count;
        fused += outcomes->items[i].costliest.nodes[0].fusion ? outcomes->items[i].nodes.count : 0;
    }
    fp_paragraph(stream, "%s: %s, %s fused. Times are %s.", type, fp_so_many(count, "node").text,
                 fp_in_full(fused).text,
                 plan->fusion.before.price.sources ? "corrected by the profile" : "estimates");
    fp_text_add(&stream->text, "\n");
    FP_TRY(print_outcome_table(stream, outcomes));
    for (uint32_t i = 0; i < outcomes->count && i < MAX_OUTCOMES; i++) {
        const fp_explanation *costliest = &outcomes->items[i].costliest;
        const fp_candidate *fusion = costliest->nodes[0].fusion;

        fp_text_add(&stream->text, "\n");
        FP_TRY(fp_print_standing(stream, plan, costliest->nodes));
        FP_TRY(fusion ? fp_print_fusion(stream, plan, fusion)
                      : fp_print_alternatives(stream, plan, costliest));
    }
    print_footer(stream, plan);
    return FP_OK;
}
