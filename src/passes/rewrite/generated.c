/* A generated kernel is written as a call to a function of its original nodes. A runtime that has
 * the library runs the kernel in the function's place, and any other runs the function. */
#include <string.h>

#include "passes/rewrite/rewriter.h"

static void put(fp_text *key, uint64_t word)
{
    fp_text_append(key, (const char *)&word, sizeof word);
}

/* Params are interned, so their addresses stand for them. */
static void describe_body(const fp_graph *body, fp_text *key)
{
    for (uint32_t n = 0; n < body->nodes.count; n++) {
        const fp_node *node = &body->nodes.items[n];

        put(key, (uint64_t)node->op << 48 | (uint64_t)node->input_count << 24 | node->output_count);
        put(key, (uintptr_t)node->params);
        fp_text_append(key, (const char *)node->inputs, node->input_count * sizeof(uint32_t));
        fp_text_append(key, (const char *)node->outputs, node->output_count * sizeof(uint32_t));
    }
    for (uint32_t t = 0; t < body->tensors.count; t++) {
        const fp_tensor *tensor = &body->tensors.items[t];
        const fp_values *values = tensor->role == FP_ROLE_LITERAL ? tensor->values : NULL;

        put(key, tensor->role);
        put(key, values ? values->count : tensor->role == FP_ROLE_LITERAL ? (uintptr_t)tensor : 0);
        if (values && values->reals)
            fp_text_append(key, (const char *)values->reals, values->count * sizeof(double));
        else if (values && values->ints)
            fp_text_append(key, (const char *)values->ints, values->count * sizeof(fp_expr));
    }
    fp_text_append(key, (const char *)body->outputs.items, body->outputs.count * sizeof(uint32_t));
}

static fp_status add_operator(fp_rewriter *r, const fp_candidate *fusion, fp_arena *arena,
                              const char **name)
{
    fp_text body = {arena};
    fp_loop_kernel kernel;
    fp_id_vec read = {0};

    FP_TRY(fp_candidate_kernel(r->plan, fusion, r->x, arena, &kernel));
    if (kernel.obstacle)
        return fp_fail(r->error, FP_ERR_INTERNAL, "cannot generate the planned %s: %s",
                       fusion->kind, kernel.obstacle);
    FP_TRY(fp_tensors_read(&kernel, arena, &read));
    for (uint32_t i = 0; i < read.count; i++) {
        FP_TRY(fp_need(r, &r->body, read.items[i], &read.items[i]));
        read.items[i] = fp_find_id(FP_IDS(r->body.graph->inputs), read.items[i]);
    }

    fp_ids arguments = FP_IDS(r->body.arguments);
    fp_dtype *types = FP_NEW(arena, fp_dtype, arguments.count);

    describe_body(r->body.graph, &body);
    FP_TRY(fp_arena_status(arena));
    for (uint32_t i = 0; i < arguments.count; i++)
        types[i] = r->main.graph->tensors.items[arguments.items[i]].type->dtype;

    fp_operator_site site = {
        fusion->kind, {body.bytes, body.length}, types, arguments.count, read.items};

    return fp_library_add_operator(r->library, &kernel, &site, name);
}

fp_status fp_name_generated(fp_rewriter *r, const fp_candidate *fusion, const char **name)
{
    fp_arena arena = fp_arena_make(&r->scratch->allocator);
    fp_status status = add_operator(r, fusion, &arena, name);

    fp_arena_free(&arena);
    return status;
}

fp_status fp_settle_domain(fp_rewriter *r)
{
    const char *domain = fp_library_domain(r->library);

    FP_TRY_ALLOC(domain);
    for (uint32_t n = 0; n < r->main.graph->nodes.count; n++) {
        fp_node *node = &r->main.graph->nodes.items[n];
        const fp_call_params *callee = node->params;

        if (node->op == FP_OP_CALL && strcmp(callee->domain, FP_GENERATED_DOMAIN) == 0 &&
            node->origin == FP_NONE)
            node->params =
                fp_intern_params(r->model, FP_OP_CALL, &(fp_call_params){domain, callee->function});
    }
    return fp_arena_status(&r->model->arena);
}
