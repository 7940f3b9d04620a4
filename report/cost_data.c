/* Costs for programs: JSON and CSV. */
#include "report/cost.h"

#include <string.h>

#include "report/csv.h"
#include "report/json.h"
#include "report/launch.h"
#include "report/sources.h"

static void write_output(fp_json *json, fp_speller *speller, const fp_tensor *tensor)
{
    const fp_type *type = tensor->type;

    fp_json_open(json, NULL, '{');
    fp_json_string(json, "name", tensor->name);
    fp_json_string(json, "dtype", type->dtype ? fp_dtype_name(type->dtype) : NULL);
    if (type->container == FP_SEQUENCE) {
        fp_json_string(json, "shape", NULL);
        fp_json_count(json, "length", speller, type->length);
    }

    const char *key = type->container == FP_SEQUENCE ? "item_shape" : "shape";

    if (type->rank == FP_RANK_UNKNOWN) {
        fp_json_string(json, key, NULL);
    } else {
        fp_json_open(json, key, '[');
        for (int i = 0; i < type->rank; i++)
            fp_json_count(json, NULL, speller, type->dims[i]);
        fp_json_close(json, ']');
    }
    fp_json_close(json, '}');
}

static void write_launch(fp_json *json, const fp_costs *costs, const fp_node *node,
                         const fp_cost *cost)
{
    if (!fp_target_device(costs->pricing.target) || cost->time_ps == 0 || fp_body_count(node))
        return;

    fp_pricer *pricer = costs->annotation.pricer;
    fp_formula formula = fp_node_formula(pricer, costs->model->graph, node);
    fp_workload work = fp_node_workload(pricer, costs->model->graph, node);

    if (fp_workload_count(costs->model->exprs, &work, &formula))
        fp_json_launch(json, costs->pricing.target, &work);
}

static void write_node(fp_json *json, fp_speller *speller, const fp_costs *costs, uint32_t id)
{
    const fp_graph *graph = costs->model->graph;
    const fp_node *node = &graph->nodes.items[id];
    const fp_cost *cost = &costs->annotation.nodes[id];

    fp_json_open(json, NULL, '{');
    fp_json_number(json, "id", id);
    fp_json_string(json, "name", fp_node_title(graph, id));
    fp_json_string(json, "op", node->label);
    fp_json_open(json, "outputs", '[');
    for (uint32_t i = 0; i < node->output_count; i++)
        if (fp_output(graph, node, i))
            write_output(json, speller, fp_output(graph, node, i));
    fp_json_close(json, ']');
    fp_json_cost(json, speller, cost);
    write_launch(json, costs, node, cost);
    if (cost->status != FP_COUNTED) {
        fp_json_string(json, "status", cost->status == FP_INFEASIBLE ? "infeasible" : "uncounted");
        fp_json_string(json, "reason", cost->reason);
    }
    fp_json_close(json, '}');
}

static void write_symbols(fp_json *json, const fp_costs *costs)
{
    fp_json_open(json, "symbols", '{');
    for (uint32_t i = 0; i < costs->sizes.open.count; i++) {
        const fp_symbol_info *symbol =
            fp_symbol_at(costs->model->exprs, costs->sizes.open.items[i]);

        if (strcmp(symbol->name, symbol->identifier) != 0)
            fp_json_string(json, symbol->identifier, symbol->name);
    }
    fp_json_close(json, '}');
}

void fp_report_cost_json(fp_stream *stream, const fp_costs *costs)
{
    const fp_annotation *annotation = &costs->annotation;
    fp_speller speller = {costs->model->exprs, &stream->scratch};
    fp_json json = fp_json_begin(stream, "fuseplan.cost");

    fp_json_string(&json, "count", fp_convention_name(costs->pricing.convention));
    fp_json_string(&json, "target", fp_target_name(costs->pricing.target));
    fp_json_dims(&json, &costs->sizes);
    write_symbols(&json, costs);
    fp_json_open_lines(&json, "nodes");
    for (uint32_t n = 0; n < costs->model->graph->nodes.count; n++)
        write_node(&json, &speller, costs, n);
    fp_json_close(&json, ']');
    fp_json_open(&json, "total", '{');
    fp_json_cost(&json, &speller, &annotation->total.cost);
    fp_json_number(&json, "uncounted", annotation->total.uncounted);
    fp_json_close(&json, '}');
    fp_json_number(&json, "kernels", annotation->total.kernels);
    fp_json_count(&json, "parameters", &speller, annotation->parameter_count);
    fp_json_count(&json, "parameter_bytes", &speller, annotation->parameter_bytes);
    fp_json_count(&json, "peak_bytes", &speller, annotation->peak_bytes);
    fp_json_end(&json);
}

static void write_output_types(fp_csv *csv, fp_speller *speller, const fp_graph *graph,
                               const fp_node *node, fp_text *field)
{
    fp_text_clear(field);
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (!fp_output(graph, node, i))
            continue;
        fp_text_add(field, field->length ? "; " : "");
        fp_type_print(speller->exprs, fp_output(graph, node, i)->type, FP_SPELL_PYTHON, field);
    }
    fp_csv_string(csv, fp_text_string(field));
}

void fp_report_cost_csv(fp_stream *stream, const fp_costs *costs)
{
    const fp_graph *graph = costs->model->graph;
    fp_speller speller = {costs->model->exprs, &stream->scratch};
    fp_text field = {.arena = &stream->scratch};
    fp_csv csv = {stream};

    fp_text_add(&stream->text,
                "id,name,op,outputs,flops,bytes,overhead_ns,time_ns,source,reason\n");
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_cost *cost = &costs->annotation.nodes[n];

        fp_csv_number(&csv, n);
        fp_csv_string(&csv, fp_node_title(graph, n));
        fp_csv_string(&csv, graph->nodes.items[n].label);
        write_output_types(&csv, &speller, graph, &graph->nodes.items[n], &field);
        fp_csv_string(&csv, fp_spell(&speller, cost->flops));
        fp_csv_string(&csv, fp_spell(&speller, cost->bytes_moved));
        fp_csv_string(&csv, fp_spell(&speller, cost->overhead_ns));
        if (cost->timed)
            fp_csv_time(&csv, cost->time_ps);
        else
            fp_csv_string(&csv, NULL);
        fp_csv_string(&csv, cost->timed ? fp_source_name(cost->sources) : NULL);
        fp_csv_string(&csv, cost->status == FP_COUNTED ? NULL : cost->reason);
        fp_csv_end_row(&csv);
    }
}
