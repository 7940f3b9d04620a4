#include "passes/rewrite.h"

#include "fusion/schedule.h"
#include "ir/verify.h"
#include "passes/rewrite/rewriter.h"

/* The nodes already written that these canonical ones must run after. */
static fp_status ordering_edges(fp_rewriter *r, fp_ids nodes, fp_id_vec *after)
{
    for (uint32_t n = 0; n < nodes.count; n++) {
        fp_ids before = fp_runs_after(&r->canonical->nodes.items[nodes.items[n]]);

        for (uint32_t i = 0; i < before.count; i++)
            if (r->node_id[before.items[i]] != FP_NONE)
                FP_TRY(FP_PUSH(r->scratch, after, r->node_id[before.items[i]]));
    }
    return FP_OK;
}

static fp_status write_body(fp_rewriter *r, fp_ids members, fp_ids results)
{
    fp_scope *body = &r->body;

    for (uint32_t i = 0; i < body->touched.count; i++)
        body->made[body->touched.items[i]] = body->aliases[body->touched.items[i]] = FP_NONE;
    body->touched.count = body->arguments.count = 0;
    body->graph = FP_NEW(&r->model->arena, fp_graph, 1);
    FP_TRY_ALLOC(body->graph);
    for (uint32_t m = 0; m < members.count; m++)
        FP_TRY(fp_copy_canonical(r, body, members.items[m], (fp_ids){0}));
    for (uint32_t i = 0; i < results.count; i++)
        FP_TRY(FP_PUSH(&r->model->arena, &body->graph->outputs, body->made[results.items[i]]));
    return FP_OK;
}

/* `members` are ascending. */
static fp_status write_call(fp_rewriter *r, const fp_candidate *fusion, fp_ids members,
                            fp_ids after)
{
    fp_ids results;

    FP_TRY(fp_candidate_results(r->plan, fusion, &results));
    FP_TRY(write_body(r, members, results));

    uint32_t *outputs = fp_new_ids(r->scratch, results.count);

    FP_TRY_ALLOC(outputs);
    for (uint32_t i = 0; i < results.count; i++)
        FP_TRY(fp_declare(r, &r->main, results.items[i], FP_ROLE_RESULT, &outputs[i]));

    fp_node_spec call = {
        .op = FP_OP_CALL,
        .name = r->canonical->nodes.items[fusion->members[0]].name,
        .label = fusion->kind,
        .params = &(fp_call_params){FP_FUSED_DOMAIN, fusion->kind},
        .operands = FP_IDS(r->body.arguments),
        .outputs = {outputs, results.count},
        .after = after,
        .bodies = {r->body.graph},
    };

    return fp_add_node(r->model, r->main.graph, &call, r->error);
}

static fp_status write_kernels(fp_rewriter *r)
{
    const fp_fusion_plan *plan = r->plan;
    fp_schedule schedule;
    fp_id_vec after = {0};

    FP_TRY(fp_schedule_fusions(plan->planner, FP_IDS(plan->fusions), r->scratch, &schedule));
    for (uint32_t at = 0; at < r->canonical->nodes.count;) {
        uint32_t chosen = plan->chosen_of[schedule.order[at]];
        const fp_candidate *fusion = chosen == FP_NONE ? NULL : &plan->candidates[chosen];
        fp_ids nodes = {schedule.order + at, fusion ? fusion->member_count : 1};

        after.count = 0;
        FP_TRY(ordering_edges(r, nodes, &after));
        FP_TRY(fusion ? write_call(r, fusion, nodes, FP_IDS(after))
                      : fp_copy_canonical(r, &r->main, nodes.items[0], FP_IDS(after)));
        for (uint32_t n = 0; n < nodes.count; n++)
            r->node_id[nodes.items[n]] = r->main.graph->nodes.count - 1;
        at += nodes.count;
    }
    return FP_OK;
}

static fp_scope make_scope(fp_rewriter *r, fp_graph *graph)
{
    uint32_t count = r->source->tensors.count;

    return (fp_scope){graph, fp_new_ids(r->scratch, count), fp_new_ids(r->scratch, count)};
}

static fp_status rewrite(fp_rewriter *r)
{
    const fp_graph *source = r->source;
    fp_graph *graph = r->model->graph;
    uint32_t id;

    r->main = make_scope(r, graph);
    r->body = make_scope(r, NULL);
    r->is_output = FP_NEW(r->scratch, bool, source->tensors.count);
    r->node_id = fp_new_ids(r->scratch, r->canonical->nodes.count);
    FP_TRY(fp_arena_status(r->scratch));
    FP_TRY(fp_collect_names(r, source));
    for (uint32_t i = 0; i < source->outputs.count; i++)
        r->is_output[source->outputs.items[i]] = true;
    for (uint32_t i = 0; i < source->inputs.count; i++)
        FP_TRY(fp_declare(r, &r->main, source->inputs.items[i],
                          source->tensors.items[source->inputs.items[i]].role, &id));
    FP_TRY(write_kernels(r));
    for (uint32_t i = 0; i < source->outputs.count; i++) {
        FP_TRY(fp_need_by_name(r, &r->main, source->outputs.items[i], &id));
        FP_TRY(FP_PUSH(&r->model->arena, &graph->outputs, id));
    }
    FP_TRY(fp_arena_status(&r->model->arena));
    FP_TRY(fp_graph_sort(&r->model->arena, graph, r->error));
    return fp_verify(r->model, r->error);
}

fp_status fp_rewrite(const fp_fusion_plan *plan, fp_model **rewritten, fp_error *error)
{
    fp_model *model = fp_model_fork(plan->canonical.model);

    FP_TRY_ALLOC(model);

    fp_arena scratch = fp_arena_make(&model->arena.allocator);
    fp_status status =
        rewrite(&(fp_rewriter){plan, plan->canonical.source, plan->canonical.model->graph, model,
                               model->exprs, &scratch, error});

    fp_arena_free(&scratch);
    if (status != FP_OK)
        fp_model_release(model);
    *rewritten = status == FP_OK ? model : NULL;
    return status;
}
