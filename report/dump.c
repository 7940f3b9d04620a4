#include "report/dump.h"

#include "base/quote.h"
#include "formats/text/text.h"

static void add_time(fp_text *out, const char *before, uint64_t picoseconds)
{
    fp_text_add(out, before);
    fp_text_add_nanoseconds(out, picoseconds);
    fp_text_add(out, " ns");
}

static void start_node(fp_text *out, const fp_graph *graph, uint32_t node)
{
    fp_text_format(out, "# node %u, ", node);
    fp_text_add_printable(out, fp_node_title(graph, node));
    fp_text_add(out, ": ");
}

static void add_cost(fp_text *out, const fp_exprs *x, const fp_cost *cost)
{
    if (cost->status != FP_COUNTED) {
        fp_text_add(out, "uncounted");
        return;
    }
    fp_expr_print(x, cost->flops, FP_SPELL_PYTHON, out);
    fp_text_add(out, " flops");
    if (cost->timed)
        add_time(out, ", ", cost->time_ps);
}

static void add_node_costs(fp_stream *stream, const fp_pass_result *result)
{
    const fp_model *model = result->model;

    for (uint32_t n = 0; n < model->graph->nodes.count; n++) {
        fp_cost cost = result->costs ? result->costs[n] : fp_planned_cost(result->plan, n);

        start_node(&stream->text, model->graph, n);
        add_cost(&stream->text, model->exprs, &cost);
        fp_text_add(&stream->text, "\n");
        fp_stream_drain(stream);
    }
}

static void add_candidate(fp_stream *stream, const fp_fusion_plan *plan, const char *title,
                          const fp_candidate *candidate)
{
    fp_text *out = &stream->text;

    fp_text_format(out, "# %s %s of nodes", title, candidate->kind);
    for (uint32_t m = candidate->member_count; m-- > 0;)
        fp_text_format(out, " %u", candidate->members[m]);
    for (uint32_t m = 0; m < candidate->copy_count; m++)
        fp_text_format(out, m ? " %u" : ", and again %u", fp_copies(candidate).items[m]);
    if (candidate->priced) {
        add_time(out, ": ", fp_candidate_parts(plan, candidate).time_ps);
        add_time(out, " apart, ", candidate->fused.time_ps);
        fp_text_add(out, " fused");
    }
    if (candidate->refusal.reason != FP_ACCEPTED)
        fp_text_format(out, "; refused: %s", fp_reason_name(candidate->refusal.reason));
    fp_text_add(out, "\n");
    fp_stream_drain(stream);
}

static fp_status add_kernel(fp_stream *stream, const fp_fusion_plan *plan,
                            const fp_candidate *fusion, fp_arena *arena, fp_error *error)
{
    fp_kernel kernel;

    FP_TRY(fp_candidate_kernel(plan, fusion, plan->canonical.model->exprs, arena, &kernel, error));

    /* The back end has rewritten that one's arrays. */
    fp_kernel built = {arena, kernel.x, kernel.group};

    fp_build_kernel(&built, &plan->backend->numerics);
    FP_TRY(fp_arena_status(arena));
    fp_print_kernel(&built, "#   ", &stream->text);
    fp_text_add(&stream->text, "# schedule\n");
    plan->backend->print(&kernel, "#   ", &stream->text);
    return fp_arena_status(arena);
}

fp_status fp_dump_kernel(fp_stream *stream, const fp_fusion_plan *plan, const fp_candidate *fusion,
                         fp_error *error)
{
    fp_arena arena = fp_arena_make(&stream->scratch.allocator);
    fp_status status = add_kernel(stream, plan, fusion, &arena, error);

    fp_arena_free(&arena);
    return status;
}

static fp_status add_kernels(fp_stream *stream, const fp_fusion_plan *plan, fp_error *error)
{
    for (fp_planned_step step = {0}; fp_next_step(plan, &step);) {
        if (!step.fusion || !fp_is_generated(step.fusion))
            continue;
        add_candidate(stream, plan, "kernel", step.fusion);
        FP_TRY(fp_dump_kernel(stream, plan, step.fusion, error));
    }
    return FP_OK;
}

fp_status fp_report_dump(fp_stream *stream, const fp_pass_result *result, fp_error *error)
{
    const fp_fusion_plan *plan = result->plan;

    fp_text_format(&stream->text, "# after %s\n", fp_pass_names[result->pass]);
    FP_TRY(fp_text_write(result->model, FP_TEXT_WITH_TYPES, &stream->text));
    if (result->pass == FP_PASS_ANNOTATE)
        add_node_costs(stream, result);
    for (uint32_t i = 0; result->pass == FP_PASS_ENUMERATE && i < plan->candidate_count; i++)
        add_candidate(stream, plan, "candidate", &plan->candidates[i]);
    for (uint32_t i = 0; result->pass == FP_PASS_SELECT && i < plan->fusions.count; i++)
        add_candidate(stream, plan, "fusion", &plan->candidates[plan->fusions.items[i]]);
    return result->pass == FP_PASS_KERNELS ? add_kernels(stream, plan, error) : FP_OK;
}
