/* A plan for Graphviz: the canonical graph, with a cluster around each fusion. */
#include "report/plan.h"

#include "base/quote.h"
#include "report/diagram.h"
#include "report/page.h"

/* Graphviz cannot read a string of 16 kB, and a long one is no use in a picture. */
enum { MAX_LINE_BYTES = 200 };

typedef struct {
    fp_stream *stream;
    const fp_fusion_plan *plan;
    const fp_graph *graph;
    fp_text printable;
} drawing;

/* Inside a quoted label, where Graphviz also expands \N and &amp;. */
static void add_text(drawing *d, const char *text)
{
    fp_text *out = &d->stream->text;

    fp_text_clear(&d->printable);
    fp_text_add_printable(&d->printable, text);
    text = fp_text_string(&d->printable);
    for (size_t i = 0; text[i]; i++) {
        if (i >= MAX_LINE_BYTES && fp_printable_length(&text[i])) {
            fp_text_add(out, "…");
            return;
        }
        fp_text_add(out, text[i] == '"' || text[i] == '\\' ? "\\" : "");
        fp_text_append(out, &text[i], 1);
        fp_text_add(out, text[i] == '&' ? "amp;" : "");
    }
}

static void start_label(drawing *d, const char *first, const char *second)
{
    fp_text_add(&d->stream->text, "label=\"");
    add_text(d, first);
    fp_text_add(&d->stream->text, "\\n");
    add_text(d, second);
}

static void add_node(drawing *d, uint32_t node, const char *indent)
{
    fp_text *out = &d->stream->text;
    const fp_graph *source = d->plan->canonical.source;
    uint32_t original = d->plan->canonical.survivor[node];
    uint64_t time = fp_node_time(d->plan, node);

    fp_text_format(out, "%sn%u [", indent, original);
    start_label(d, source->nodes.items[original].label, fp_node_title(source, original));
    if (time > 0)
        fp_text_format(out, "\\n%s", fp_in_time(time).text);
    fp_text_add(out, "\"];\n");
    fp_stream_drain(d->stream);
}

static void add_cluster(drawing *d, uint32_t number)
{
    fp_text *out = &d->stream->text;
    const fp_candidate *fusion = &d->plan->candidates[d->plan->fusions.items[number]];

    fp_text_format(out, "  subgraph cluster_%u {\n    ", number);
    start_label(d, fusion->kind, fp_in_time(fp_candidate_parts(d->plan, fusion).time_ps).text);
    fp_text_format(out, " → %s\";\n", fp_in_time(fusion->fused.time_ps).text);
    fp_text_add(out, "    style=\"rounded,filled\"; color=\"#2563eb\"; fillcolor=\"#e8f0fe\";\n");
    for (uint32_t m = fusion->member_count; m-- > 0;)
        add_node(d, fusion->members[m], "    ");
    fp_text_add(out, "  }\n");
}

static void add_port(drawing *d, const char *prefix, uint32_t number, uint32_t tensor)
{
    fp_text_format(&d->stream->text, "  %s%u [shape=ellipse, label=\"", prefix, number);
    add_text(d, d->graph->tensors.items[tensor].name);
    fp_text_add(&d->stream->text, "\"];\n");
}

/* Weights and other constants are left out. */
static void add_edge(drawing *d, uint32_t id, const char *prefix, uint32_t number)
{
    const fp_tensor *tensor = id == FP_NONE ? NULL : &d->graph->tensors.items[id];

    if (tensor && tensor->producer != FP_NONE)
        fp_text_format(&d->stream->text, "  n%u -> %s%u;\n",
                       d->plan->canonical.survivor[tensor->producer], prefix, number);
    else if (tensor && tensor->role == FP_ROLE_INPUT && tensor->scope == 0)
        fp_text_format(&d->stream->text, "  input%u -> %s%u;\n", id, prefix, number);
    fp_stream_drain(d->stream);
}

static void add_edges(drawing *d, uint32_t id)
{
    const uint32_t *survivor = d->plan->canonical.survivor;
    const fp_node *node = &d->graph->nodes.items[id];
    fp_ids after = fp_runs_after(node);

    for (uint32_t i = 0, tensor; fp_drawn_input(&d->plan->canonical, node, i, &tensor); i++)
        add_edge(d, tensor, "n", survivor[id]);
    for (uint32_t i = 0; i < after.count; i++)
        fp_text_format(&d->stream->text, "  n%u -> n%u [style=dashed];\n", survivor[after.items[i]],
                       survivor[id]);
}

fp_status fp_report_plan_dot(fp_stream *stream, const fp_plan *plan)
{
    const fp_graph *graph = plan->fusion.canonical.model->graph;
    drawing d = {stream, &plan->fusion, graph, {.arena = &stream->scratch}};

    fp_text_add(&stream->text, "digraph plan {\n  fontname=Helvetica; labelloc=t; ");
    start_label(&d, fp_model_title(plan->model), fp_target_name(plan->fusion.target));
    fp_text_add(&stream->text, "\";\n  node [shape=box, style=filled, fillcolor=white, "
                               "fontname=Helvetica, fontsize=10];\n");
    for (uint32_t i = 0; i < graph->inputs.count; i++)
        if (graph->tensors.items[graph->inputs.items[i]].role == FP_ROLE_INPUT)
            add_port(&d, "input", graph->inputs.items[i], graph->inputs.items[i]);
    for (uint32_t i = 0; i < plan->fusion.fusions.count; i++)
        add_cluster(&d, i);
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        if (plan->fusion.chosen_of[node] == FP_NONE)
            add_node(&d, node, "  ");
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        add_edges(&d, node);
    for (uint32_t i = 0; i < plan->fusion.canonical.source->outputs.count; i++) {
        add_port(&d, "output", i, graph->outputs.items[i]);
        add_edge(&d, graph->outputs.items[i], "output", i);
    }
    fp_text_add(&stream->text, "}\n");
    return FP_OK;
}
