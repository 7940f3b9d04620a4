/* Local functions for new calls. Calls whose bodies come to the same bytes share one. */
#include <inttypes.h>
#include <string.h>

#include "formats/onnx/write/writer.h"

/* A subgraph is copied as it is, so the names that it reads and those that it hides must stay. */
static bool has_subgraphs(const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        if (fp_body_count(node) > 0 || node->input_count > node->operand_count)
            return true;
    }
    return false;
}

static fp_status write_body(onnx_writer *w, onnx_draft *out, const fp_graph *body)
{
    onnx_block block = {body, out, .is_function = true, .numbers_values = !has_subgraphs(body)};

    for (uint32_t i = 0; i < body->inputs.count; i++)
        fp_onnx_write_value(&block, ONNX_FUNCTION_INPUT, body->inputs.items[i]);
    for (uint32_t i = 0; i < body->outputs.count; i++)
        fp_onnx_write_value(&block, ONNX_FUNCTION_OUTPUT, body->outputs.items[i]);
    return fp_onnx_write_nodes(w, &block, ONNX_FUNCTION_NODE);
}

/* The kind itself, or else the kind and a number. NULL when out of memory. */
static const char *unused_name(onnx_writer *w, const char *kind)
{
    const char *name = kind;

    while (name && fp_onnx_pool_has(&w->function_names, (fp_blob){name, strlen(name)}))
        name = fp_arena_format(w->arena, "%s_%" PRIu32, kind, ++w->last_function_number);
    if (name)
        fp_pool_intern(w->arena, &w->function_names, name, strlen(name));
    return name;
}

static bool was_imported(const onnx_writer *w, const char *domain)
{
    for (uint32_t i = 0; i < w->imports.count; i++)
        if (!w->imports.items[i].is_new && strcmp(w->imports.items[i].domain, domain) == 0)
            return true;
    return false;
}

/* Equal keys are equal functions. */
static uint32_t intern_function(onnx_writer *w, const fp_call_params *callee, onnx_draft *body)
{
    size_t length = body->own.length;

    /* Such a name already stands for the body, and the library knows no other. */
    if (fp_is_generated_domain(callee->domain))
        return fp_pool_intern(w->arena, &w->bodies, callee->function, strlen(callee->function));
    fp_draft_string(body, ONNX_FUNCTION_NAME, callee->function);
    fp_draft_string(body, ONNX_FUNCTION_DOMAIN, callee->domain);
    /* What is only referred to cannot be compared. */
    if (body->splices.count > 0)
        fp_draft_number(body, ONNX_OPSET_VERSION, w->functions.count);

    uint32_t id =
        fp_pool_intern(w->arena, &w->bodies, fp_text_string(&body->own), body->own.length);

    body->own.length = length;
    return id;
}

fp_status fp_onnx_define_function(onnx_writer *w, const fp_node *call,
                                  const onnx_new_function **defined)
{
    const fp_call_params *callee = call->params;
    onnx_draft body = w->spare;
    bool was_in_function = w->is_in_function;

    w->spare = (onnx_draft){{w->arena}};
    w->is_in_function = true;
    FP_TRY(write_body(w, &body, call->extra->bodies[0]));
    w->is_in_function = was_in_function;

    uint32_t id = intern_function(w, callee, &body);

    FP_TRY(fp_arena_status(w->arena));
    if (id == w->functions.count) {
        onnx_new_function function = {callee->domain, callee->function, body,
                                      has_subgraphs(call->extra->bodies[0])};

        if (!fp_is_generated_domain(callee->domain) || was_imported(w, callee->domain))
            function.name = unused_name(w, callee->function);

        FP_TRY(FP_PUSH(w->arena, &w->functions, function));
    } else {
        fp_text_clear(&body.own);
        w->spare = body;
    }
    *defined = &w->functions.items[id];
    return fp_arena_status(w->arena);
}

/* Outside subgraphs, a fusion has operators of known domains alone. */
static void write_imports(const onnx_writer *w, onnx_draft *out, const onnx_new_function *function)
{
    for (uint32_t i = 0; i < w->imports.count; i++) {
        const onnx_import *import = &w->imports.items[i];

        if (function->has_subgraphs || import->is_new || import->is_known)
            fp_onnx_write_import(out, ONNX_FUNCTION_OPSET_IMPORT, import);
    }
}

void fp_onnx_write_function(const onnx_writer *w, onnx_draft *out,
                            const onnx_new_function *function)
{
    onnx_mark mark = fp_draft_open(out, ONNX_MODEL_FUNCTION);

    fp_draft_string(out, ONNX_FUNCTION_NAME, function->name);
    fp_draft_append(out, &function->body);
    if (fp_is_generated_domain(function->domain))
        fp_draft_string(out, ONNX_FUNCTION_ATTRIBUTE, ONNX_ORIGINAL);
    write_imports(w, out, function);
    fp_draft_string(out, ONNX_FUNCTION_DOMAIN, function->domain);
    fp_draft_close(out, mark);
}
