/* A generated kernel is written as a call to a function of its original nodes. A runtime that has
 * the library runs the kernel in the function's place, and any other runs the function. */
#include <string.h>

#include "backends/onnxruntime/symbols.h"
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

static bool is_operand(const fp_loop_kernel *kernel, uint32_t tensor)
{
    for (uint32_t i = 0; i < kernel->buffers.count; i++)
        if (kernel->buffers.items[i].role == FP_BUFFER_OPERAND &&
            kernel->buffers.items[i].tensor == tensor)
            return true;
    return false;
}

static bool is_exponent(const fp_loop_kernel *kernel, uint32_t tensor)
{
    for (uint32_t m = 0; m < kernel->group.members.count; m++) {
        const fp_node *node = &kernel->group.graph->nodes.items[kernel->group.members.items[m]];

        if (node->op == FP_OP_POW && node->inputs[1] == tensor)
            return true;
    }
    return false;
}

/* A kernel has the elements of the function's other small arguments built in. */
static fp_status expect_values(fp_rewriter *r, fp_loop_kernel *kernel, uint32_t original,
                               fp_operator_site *site)
{
    const fp_tensor *tensor = &kernel->group.graph->tensors.items[original];
    uint32_t position = fp_find_id(FP_IDS(r->body.graph->inputs), r->body.made[original]);
    fp_values values = tensor->values ? *tensor->values : (fp_values){0};
    bool is_float = fp_dtype_is_float(tensor->type->dtype), knows_any = is_float && values.reals;
    fp_expr *ints = FP_NEW(kernel->arena, fp_expr, values.count);

    FP_TRY_ALLOC(ints);
    if (position == FP_NONE || fp_dtype_bits(tensor->type->dtype) < 8 ||
        (is_float && is_operand(kernel, original) && !is_exponent(kernel, original)))
        return FP_OK;
    for (uint32_t i = 0; !is_float && values.ints && i < values.count; i++) {
        ints[i] = fp_find_symbols_of(kernel, values.ints[i]) ? values.ints[i] : FP_UNKNOWN;
        knows_any |= ints[i] != FP_UNKNOWN;
    }
    if (!knows_any || values.count == 0)
        return FP_OK;
    values.ints = ints;
    return FP_PUSH(kernel->arena, &site->expectations, ((fp_expectation){position, values}));
}

/* A kernel takes a Reshape's sizes as they are, where the operator gives a 0 other meanings. */
static fp_status expect_elements(fp_rewriter *r, fp_loop_kernel *kernel, uint32_t original,
                                 fp_operator_site *site)
{
    const fp_type *type = kernel->group.graph->tensors.items[original].type;
    uint32_t producer = r->body.graph->tensors.items[r->body.made[original]].producer;

    if (producer == FP_NONE || r->body.graph->nodes.items[producer].op != FP_OP_RESHAPE)
        return FP_OK;
    for (int axis = 0; axis < type->rank; axis++) {
        fp_expr size = type->dims[axis];

        if (!fp_proves_le(r->x, FP_ONE, size) &&
            fp_find_id(FP_IDS(site->reshaped), size) == FP_NONE && fp_find_symbols_of(kernel, size))
            FP_TRY(FP_PUSH(kernel->arena, &site->reshaped, size));
    }
    return FP_OK;
}

static fp_status add_operator(fp_rewriter *r, const fp_candidate *fusion, fp_arena *arena,
                              const char **name)
{
    fp_text body = {arena};
    fp_loop_kernel kernel;
    fp_operator_site site = {fusion->kind};
    fp_id_vec read = {0};

    FP_TRY(fp_candidate_kernel(r->plan, fusion, r->x, arena, &kernel));
    if (kernel.obstacle)
        return fp_fail(r->error, FP_ERR_INTERNAL, "cannot generate the planned %s: %s",
                       fusion->kind, kernel.obstacle);
    for (uint32_t i = 0; i < r->body.touched.count; i++) {
        FP_TRY(expect_values(r, &kernel, r->body.touched.items[i], &site));
        FP_TRY(expect_elements(r, &kernel, r->body.touched.items[i], &site));
    }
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
    site.body = (fp_blob){body.bytes, body.length};
    site.types = types;
    site.input_count = arguments.count;
    site.positions = read.items;
    return fp_library_add_operator(r->library, &kernel, &site, name);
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
    fp_tensor *result = &r->main.graph->tensors.items[id];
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
