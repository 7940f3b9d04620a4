#include "formats/text/text.h"

#include <inttypes.h>
#include <string.h>

#include "formats/text/literal.h"

typedef struct {
    const fp_graph *graph;
    const char **names; /* by tensor; NULL for a literal that is written where it is used */
    fp_pool taken;
    int nesting;
    fp_text_style style;
} graph_writer;

static fp_status write_graph(fp_printer *p, graph_writer *w);

static bool claim(fp_printer *p, graph_writer *w, uint32_t tensor, const char *name)
{
    uint32_t count = w->taken.blobs.count;
    uint32_t id = fp_pool_intern(p->scratch, &w->taken, name, strlen(name));

    if (id == count)
        w->names[tensor] = w->taken.blobs.items[id].bytes;
    return id == count;
}

static fp_status invent_name(fp_printer *p, graph_writer *w, uint32_t tensor)
{
    const char *name = w->graph->tensors.items[tensor].name;

    if (w->names[tensor])
        return FP_OK;
    fp_text_clear(&p->spelling);
    fp_text_format(&p->spelling, "%s.%" PRIu32, *name ? name : "t", tensor);
    while (!claim(p, w, tensor, fp_text_string(&p->spelling))) {
        fp_text_add(&p->spelling, "_");
        FP_TRY(fp_arena_status(p->scratch));
    }
    return FP_OK;
}

/* Of a canonical or rewritten graph, some tensors are left over and never defined. */
static bool needs_name(const fp_tensor *tensor)
{
    return tensor->role == FP_ROLE_RESULT ? tensor->producer != FP_NONE
                                          : tensor->role != FP_ROLE_LITERAL;
}

/* Captures already have the names of their sources. */
static fp_status choose_names(fp_printer *p, graph_writer *w)
{
    const fp_graph *graph = w->graph;

    for (uint32_t t = 0; t < graph->tensors.count; t++)
        if (!w->names[t] && needs_name(&graph->tensors.items[t]) && *graph->tensors.items[t].name)
            claim(p, w, t, graph->tensors.items[t].name);
    for (uint32_t t = 0; t < graph->tensors.count; t++)
        if (needs_name(&graph->tensors.items[t]))
            FP_TRY(invent_name(p, w, t));
    /* A literal that is returned or captured has no operand to be written in. */
    for (uint32_t i = 0; i < graph->outputs.count; i++)
        FP_TRY(invent_name(p, w, graph->outputs.items[i]));
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t b = 0; b < fp_body_count(node); b++)
            for (uint32_t i = 0; i < node->extra->bodies[b]->captures.count; i++)
                FP_TRY(invent_name(p, w,
                                   node->inputs[node->extra->bodies[b]->captures.items[i].slot]));
    }
    return fp_arena_status(p->scratch);
}

static void start_line(fp_printer *p, const graph_writer *w, const char *words)
{
    for (int i = 0; i < w->nesting; i++)
        fp_text_add(p->out, "    ");
    fp_text_add(p->out, words);
}

static void write_definition(fp_printer *p, const graph_writer *w, uint32_t id)
{
    const fp_tensor *tensor = &w->graph->tensors.items[id];
    bool as_declared = tensor->role == FP_ROLE_RESULT || tensor->role == FP_ROLE_INPUT;
    const fp_type *type =
        as_declared && w->style == FP_TEXT_AS_DECLARED ? tensor->declared : tensor->type;

    fp_print_name(p, w->names[id]);
    if (type) {
        fp_text_add(p->out, ": ");
        fp_print_type(p, type);
    }
}

static void write_source(fp_printer *p, const graph_writer *w, const char *keyword, uint32_t id)
{
    const fp_tensor *tensor = &w->graph->tensors.items[id];

    start_line(p, w, keyword);
    write_definition(p, w, id);
    if (strcmp(keyword, "input ") != 0 && fp_can_print_values(p, tensor)) {
        fp_text_add(p->out, " = ");
        fp_print_values(p, tensor);
    }
    fp_text_add(p->out, "\n");
}

static void write_sources(fp_printer *p, const graph_writer *w)
{
    const fp_graph *graph = w->graph;

    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        uint32_t id = graph->inputs.items[i];

        write_source(
            p, w, graph->tensors.items[id].role == FP_ROLE_INPUT ? "input " : "overridable ", id);
    }
    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        fp_role role = graph->tensors.items[t].role;

        if (role == FP_ROLE_WEIGHT || (role == FP_ROLE_LITERAL && w->names[t]))
            write_source(p, w, "weight ", t);
        else if (role != FP_ROLE_RESULT && graph->tensors.items[t].scope > 0 &&
                 graph->tensors.items[t].stage == FP_STAGE_DATA)
            write_source(p, w, "input ", t);
        else if (role == FP_ROLE_FOLDED)
            write_source(p, w, "folded ", t);
    }
}

static void write_call(fp_printer *p, const graph_writer *w, const fp_node *node)
{
    fp_text_add(p->out, fp_ops[node->op].name);
    fp_text_add(p->out, node->in_place ? "!(" : "(");
    for (uint32_t i = 0; i < node->operand_count; i++) {
        uint32_t id = node->inputs[i];

        fp_text_add(p->out, i ? ", " : "");
        if (id == FP_NONE)
            fp_text_add(p->out, "_");
        else if (w->names[id])
            fp_print_name(p, w->names[id]);
        else
            fp_print_literal(p, node->op, &w->graph->tensors.items[id]);
    }
    fp_print_fields(p, node);
    fp_text_add(p->out, ")");
}

static void write_annotations(fp_printer *p, const graph_writer *w, const fp_node *node)
{
    if (*node->name) {
        fp_text_add(p->out, " @");
        fp_print_name(p, node->name);
    }
    if (strcmp(node->label, fp_default_label(node->op, node->params)) != 0) {
        fp_text_add(p->out, " as ");
        fp_print_name(p, node->label);
    }
    for (uint32_t i = 0; i < fp_runs_after(node).count; i++) {
        uint32_t id = fp_runs_after(node).items[i];
        const fp_node *before = &w->graph->nodes.items[id];

        fp_text_add(p->out, i ? ", " : " after ");
        if (fp_output(w->graph, before, 0))
            fp_print_name(p, w->names[before->outputs[0]]);
        else
            fp_text_format(p->out, "%" PRIu32, id);
    }
}

static fp_status write_body(fp_printer *p, const graph_writer *outer, const fp_node *node,
                            const fp_graph *body)
{
    graph_writer w = {body, FP_NEW(p->scratch, const char *, body->tensors.count),
                      .nesting = outer->nesting + 1, .style = outer->style};

    FP_TRY_ALLOC(w.names);
    for (uint32_t i = 0; i < body->captures.count; i++) {
        fp_capture capture = body->captures.items[i];
        const char *name = outer->names[node->inputs[capture.slot]];

        claim(p, &w, capture.tensor, name);
        w.names[capture.tensor] = name;
    }
    fp_text_add(p->out, " {\n");
    FP_TRY(write_graph(p, &w));
    start_line(p, outer, "}");
    return FP_OK;
}

static fp_status write_node(fp_printer *p, const graph_writer *w, const fp_node *node)
{
    start_line(p, w, "");
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == FP_NONE)
            fp_text_add(p->out, "_");
        else
            write_definition(p, w, node->outputs[i]);
        fp_text_add(p->out, i + 1 < node->output_count ? ", " : " = ");
    }
    write_call(p, w, node);
    write_annotations(p, w, node);
    for (uint32_t i = 0; i < fp_body_count(node); i++) {
        fp_text_add(p->out, i == 1 && node->op == FP_OP_IF ? " else" : "");
        FP_TRY(write_body(p, w, node, node->extra->bodies[i]));
    }
    fp_text_add(p->out, "\n");
    return FP_OK;
}

static fp_status write_graph(fp_printer *p, graph_writer *w)
{
    const fp_graph *graph = w->graph;

    FP_TRY(choose_names(p, w));
    write_sources(p, w);
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        FP_TRY(write_node(p, w, &graph->nodes.items[n]));
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        if (i == 0)
            start_line(p, w, "output ");
        fp_print_name(p, w->names[graph->outputs.items[i]]);
        fp_text_add(p->out, i + 1 < graph->outputs.count ? ", " : "\n");
    }
    return FP_OK;
}

static void declare_symbols(fp_printer *p)
{
    for (uint32_t i = 0; i < fp_symbol_count(p->exprs); i++) {
        const fp_symbol_info *symbol = fp_symbol_at(p->exprs, i);

        if (!p->printed[i] || symbol->origin == FP_SYMBOL_INPUT)
            continue;
        fp_text_add(p->out, "size ");
        fp_print_name(p, symbol->name);
        fp_text_add(p->out, symbol->origin == FP_SYMBOL_DATA ? ": data\n" : ": unnamed\n");
    }
}

/* The graph is written first, since that shows which symbols to declare above it. */
static fp_status write_model(const fp_model *model, fp_text_style style, fp_arena *scratch,
                             fp_text *out)
{
    graph_writer w = {model->graph, FP_NEW(scratch, const char *, model->graph->tensors.count),
                      .style = style};
    fp_text statements = {.arena = scratch};
    fp_printer p;

    FP_TRY_ALLOC(w.names);
    FP_TRY(fp_printer_start(&p, model, scratch, &statements));
    FP_TRY(write_graph(&p, &w));
    FP_TRY(fp_arena_status(scratch));
    p.out = out;
    fp_text_format(out, "fuseplan %d\n", FP_TEXT_VERSION);
    declare_symbols(&p);
    fp_text_append(out, statements.bytes, statements.length);
    return fp_text_status(out);
}

fp_status fp_text_write(const fp_model *model, fp_text_style style, fp_text *out)
{
    fp_arena scratch = fp_arena_make(&model->arena.allocator);
    fp_status status = write_model(model, style, &scratch, out);

    fp_arena_free(&scratch);
    return status;
}

static uint32_t count_omitted(fp_printer *p, const fp_graph *graph)
{
    uint32_t count = 0;

    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        const fp_tensor *tensor = &graph->tensors.items[t];
        bool is_stored = tensor->role == FP_ROLE_WEIGHT || tensor->role == FP_ROLE_OVERRIDABLE ||
                         tensor->role == FP_ROLE_LITERAL;

        count += is_stored && tensor->payload && !fp_can_print_values(p, tensor);
    }
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        for (uint32_t i = 0; i < fp_body_count(&graph->nodes.items[n]); i++)
            count += count_omitted(p, graph->nodes.items[n].extra->bodies[i]);
    return count;
}

fp_status fp_text_count_omitted(const fp_model *model, fp_arena *scratch, uint32_t *count)
{
    fp_printer p;

    FP_TRY(fp_printer_start(&p, model, scratch, NULL));
    *count = count_omitted(&p, model->graph);
    return FP_OK;
}
