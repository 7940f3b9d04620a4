/* A generated kernel is written as a call to a function of its original nodes. A runtime that has
 * the library runs the kernel in the function's place, and any other runs the function. */
#include <string.h>

#include "passes/rewrite/rewriter.h"

static fp_status pass_to_kernel(void *rewriter, uint32_t original, uint32_t *position)
{
    fp_rewriter *r = rewriter;
    uint32_t id;

    FP_TRY(fp_need(r, &r->body, original, &id));
    /* A size that the body works out for itself. */
    if (r->body.graph->tensors.items[id].role != FP_ROLE_INPUT) {
        const char *name = fp_fresh_name(r, "size");

        FP_TRY_ALLOC(name);
        FP_TRY(fp_need(r, r->current, original, &id));
        FP_TRY(fp_pass_to_body(r, id, &id));
        r->body.graph->tensors.items[id].name = name;
    }
    *position = fp_find_id(FP_IDS(r->body.graph->inputs), id);
    return FP_OK;
}

static fp_status add_operator(fp_rewriter *r, const fp_candidate *fusion, fp_arena *arena,
                              const char **name)
{
    fp_kernel kernel;
    fp_call_site site = {fusion->kind, .body = r->body.graph, FP_IDS(r->body.touched),
                         r->body.made, pass_to_kernel,        r};

    FP_TRY(fp_candidate_kernel(r->plan, fusion, r->x, arena, &kernel, r->error));
    if (r->plan->backend->domain)
        FP_TRY(r->plan->backend->emit(r->library, &kernel, &site));
    *name = site.name ? site.name
                      : fp_arena_format(r->scratch, "%s_%u", fusion->kind, fusion->members[0]);
    return *name ? FP_OK : FP_ERR_NOMEM;
}

fp_status fp_name_generated(fp_rewriter *r, const fp_candidate *fusion, const char **name)
{
    fp_arena arena = fp_arena_make(&r->scratch->allocator);
    fp_status status = add_operator(r, fusion, &arena, name);

    fp_arena_free(&arena);
    return status;
}

fp_status fp_shed_stale_annotation(fp_rewriter *r, uint32_t id)
{
    fp_tensor *result = &r->current->graph->tensors.items[id];
    const fp_type *stated = result->declared;
    int64_t number;

    if (!stated || stated->rank == FP_RANK_UNKNOWN)
        return FP_OK;

    bool is_stale = stated->rank != result->type->rank;

    for (int axis = 0; !is_stale && axis < stated->rank; axis++)
        is_stale = fp_as_int(r->x, stated->dims[axis], &number) &&
                   stated->dims[axis] != result->type->dims[axis];
    if (!is_stale)
        return FP_OK;
    result->declared = NULL;
    result->name = fp_fresh_name(r, "result");
    return result->name ? FP_OK : FP_ERR_NOMEM;
}

fp_status fp_settle_domain(fp_rewriter *r)
{
    const char *domain = r->plan->backend->domain(r->library);

    FP_TRY_ALLOC(domain);
    for (uint32_t g = 0; g < r->graphs.count; g++) {
        for (uint32_t n = 0; n < r->graphs.items[g]->nodes.count; n++) {
            fp_node *node = &r->graphs.items[g]->nodes.items[n];
            const fp_call_params *callee = node->params;

            if (node->op == FP_OP_CALL && strcmp(callee->domain, FP_GENERATED_DOMAIN) == 0 &&
                node->origin == FP_NONE)
                node->params = fp_intern_params(r->model, FP_OP_CALL,
                                                &(fp_call_params){domain, callee->function});
        }
    }
    return fp_arena_status(&r->model->arena);
}
