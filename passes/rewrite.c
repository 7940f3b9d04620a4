#include "passes/rewrite.h"

#include "ir/verify.h"
#include "passes/rewrite/write_form.h"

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

static fp_status write_body(fp_rewriter *r, const fp_candidate *fusion, fp_ids members,
                            fp_ids results)
{
    const fp_form *form = r->forms[fusion->members[0]];
    fp_scope *body = &r->body;
    bool started = false;

    for (uint32_t i = 0; i < body->touched.count; i++)
        body->made[body->touched.items[i]] = body->aliases[body->touched.items[i]] = FP_NONE;
    body->touched.count = body->arguments.count = 0;
    body->is_generated = fp_is_generated(fusion);
    body->graph = FP_NEW(&r->model->arena, fp_graph, 1);
    FP_TRY_ALLOC(body->graph);
    if (form && form->starts_function)
        FP_TRY(fp_write_form(r, fusion, form, (fp_ids){0}, &started));
    for (uint32_t m = started ? form->member_count : 0; m < members.count; m++)
        FP_TRY(fp_copy_canonical(r, body, members.items[m], (fp_ids){0}));
    for (uint32_t i = 0; i < results.count; i++)
        FP_TRY(FP_PUSH(&r->model->arena, &body->graph->outputs, body->made[results.items[i]]));
    return FP_OK;
}

/* `members` are ascending. */
static fp_status write_call(fp_rewriter *r, const fp_candidate *fusion, fp_ids members,
                            fp_ids after)
{
    fp_call_params callee = {FP_FUSED_DOMAIN, fusion->kind};

    FP_TRY(fp_candidate_boundary(r->plan, fusion, r->scratch, &r->boundary));

    fp_ids results = FP_IDS(r->boundary.outputs);

    if (fusion->copy_count > 0) {
        uint32_t *all =
            fp_arena_copy(r->scratch, fusion->members, r->boundary.members.count, sizeof *all);

        FP_TRY_ALLOC(all);
        members = (fp_ids){all, r->boundary.members.count};
        fp_sort_ids(all, members.count);
    }
    FP_TRY(write_body(r, fusion, members, results));
    if (fp_is_generated(fusion)) {
        callee.domain = FP_GENERATED_DOMAIN;
        FP_TRY(fp_name_generated(r, fusion, &callee.function));
    }

    uint32_t *outputs = fp_new_ids(r->scratch, results.count);

    FP_TRY_ALLOC(outputs);
    for (uint32_t i = 0; i < results.count; i++) {
        FP_TRY(fp_declare(r, r->current, results.items[i], FP_ROLE_RESULT, &outputs[i]));
        if (fp_is_generated(fusion))
            FP_TRY(fp_shed_stale_annotation(r, outputs[i]));
    }

    fp_node_spec call = {
        .op = FP_OP_CALL,
        .name = r->canonical->nodes.items[fusion->members[0]].name,
        .label = fusion->kind,
        .params = &callee,
        .operands = FP_IDS(r->body.arguments),
        .outputs = {outputs, results.count},
        .after = after,
        .bodies = {r->body.graph},
    };

    return fp_add_node(r->model, r->current->graph, &call, r->error);
}

static fp_status write_fusion(fp_rewriter *r, const fp_candidate *fusion, fp_ids members,
                              fp_ids after)
{
    const fp_form *form = r->forms[fusion->members[0]];
    bool written = false;

    if (form && !form->starts_function)
        FP_TRY(fp_write_form(r, fusion, form, after, &written));
    if (!written &&
        (fp_is_generated(fusion) || fp_target_writes(r->plan->target, FP_WRITES_FUNCTION)))
        return write_call(r, fusion, members, after);
    for (uint32_t m = 0; !written && m < members.count; m++)
        FP_TRY(fp_copy_canonical(r, r->current, members.items[m], after));
    return FP_OK;
}

static fp_status write_kernels(fp_rewriter *r)
{
    fp_id_vec after = {0};

    for (fp_planned_step step = {0}; fp_next_step_in(r->plan, r->current->id, &step);) {
        const fp_candidate *fusion = step.fusion;
        fp_ids nodes = step.nodes;

        after.count = 0;
        FP_TRY(ordering_edges(r, nodes, &after));
        FP_TRY(fusion ? write_fusion(r, fusion, nodes, FP_IDS(after))
                      : fp_copy_canonical(r, r->current, nodes.items[0], FP_IDS(after)));
        for (uint32_t n = 0; n < nodes.count; n++)
            r->node_id[nodes.items[n]] = r->current->graph->nodes.count - 1;
    }
    return FP_OK;
}

fp_status fp_write_scope(fp_rewriter *r)
{
    fp_graph_scope scope = r->current->outer
                               ? *fp_scope_at(r->source, r->current->id)
                               : (fp_graph_scope){r->source, .outputs = FP_IDS(r->source->outputs)};
    uint32_t id;

    FP_TRY(FP_PUSH(r->scratch, &r->graphs, r->current->graph));
    for (uint32_t i = 0; i < scope.outputs.count; i++)
        r->is_output[scope.outputs.items[i]] = true;
    for (uint32_t i = 0; i < scope.body->inputs.count; i++) {
        uint32_t input = scope.body->inputs.items[i];

        FP_TRY(fp_declare(r, r->current, scope.tensor_ids ? scope.tensor_ids[input] : input,
                          scope.body->tensors.items[input].role, &id));
    }
    FP_TRY(write_kernels(r));
    for (uint32_t i = 0; i < scope.outputs.count; i++) {
        FP_TRY(fp_need_by_name(r, r->current, scope.outputs.items[i], &id));
        FP_TRY(FP_PUSH(&r->model->arena, &r->current->graph->outputs, id));
    }
    return FP_OK;
}

static fp_scope make_scope(fp_rewriter *r, fp_graph *graph)
{
    uint32_t count = r->source->tensors.count;

    return (fp_scope){graph, fp_new_ids(r->scratch, count), fp_new_ids(r->scratch, count)};
}

static fp_status rewrite(fp_rewriter *r, fp_scope *main)
{
    *main = make_scope(r, r->model->graph);
    r->current = main;
    r->body = make_scope(r, NULL);
    r->is_output = FP_NEW(r->scratch, bool, r->source->tensors.count);
    r->node_id = fp_new_ids(r->scratch, r->canonical->nodes.count);
    FP_TRY(fp_arena_status(r->scratch));
    FP_TRY(fp_collect_names(r, r->source));
    FP_TRY(fp_write_scope(r));
    if (r->plan->backend && r->plan->backend->domain)
        FP_TRY(fp_settle_domain(r));
    FP_TRY(fp_arena_status(&r->model->arena));
    FP_TRY(fp_graph_sort(&r->model->arena, main->graph, r->error));
    return fp_verify(r->model, r->error);
}

/* Forms are found in the canonical model, so this comes before the fork that inherits their types.
 */
static fp_status choose_forms(fp_rewriter *r)
{
    const fp_fusion_plan *plan = r->plan;

    r->forms = FP_NEW(r->scratch, const fp_form *, r->canonical->nodes.count);
    FP_TRY_ALLOC(r->forms);
    for (uint32_t i = 0; i < plan->fusions.count; i++) {
        const fp_candidate *fusion = &plan->candidates[plan->fusions.items[i]];

        if (!fp_is_generated(fusion))
            FP_TRY(fp_choose_form(plan, fusion, r->scratch, &r->forms[fusion->members[0]]));
    }
    return FP_OK;
}

fp_status fp_rewrite(const fp_fusion_plan *plan, fp_library *library, fp_model **rewritten,
                     fp_error *error)
{
    const fp_model *canonical = plan->canonical.model;
    fp_arena scratch = fp_arena_make(&canonical->arena.allocator);
    fp_library unwanted = fp_library_make(&scratch);
    fp_rewriter r = {plan,  plan->canonical.source,       canonical->graph, .scratch = &scratch,
                     error, library ? library : &unwanted};
    fp_scope main;
    fp_status status = choose_forms(&r);

    if (status == FP_OK) {
        r.model = fp_model_fork(canonical);
        r.x = r.model ? r.model->exprs : NULL;
        status = r.model ? rewrite(&r, &main) : FP_ERR_NOMEM;
    }
    fp_arena_free(&scratch);
    if (status != FP_OK)
        fp_model_release(r.model);
    *rewritten = status == FP_OK ? r.model : NULL;
    return status;
}
