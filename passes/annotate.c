#include "passes/annotate.h"

#include "cost/memory.h"

typedef struct {
    fp_running_sum elements, bytes;
    bool overflowed;
} parameter_sums;

static void add_parameter(fp_exprs *x, parameter_sums *sums, const fp_tensor *tensor)
{
    sums->overflowed |= !fp_running_sum_add(x, &sums->elements, fp_elements(x, tensor->type));
    sums->overflowed |= !fp_running_sum_add(x, &sums->bytes, fp_type_bytes(x, tensor->type));
}

/* Some exporters write weights as Constant nodes. The small ones are sizes, axes and scalars. */
static bool holds_a_weight(fp_exprs *x, const fp_graph *graph, const fp_node *node)
{
    const fp_tensor *result = fp_output(graph, node, 0);

    return node->op == FP_OP_CONSTANT && result &&
           fp_proves_lt(x, FP_SMALL(FP_MAX_VALUES), fp_elements(x, result->type));
}

static void add_parameters(fp_exprs *x, parameter_sums *sums, const fp_graph *graph)
{
    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        const fp_tensor *tensor = &graph->tensors.items[t];

        if (tensor->role == FP_ROLE_WEIGHT || tensor->role == FP_ROLE_OVERRIDABLE)
            add_parameter(x, sums, tensor);
    }
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        if (holds_a_weight(x, graph, node))
            add_parameter(x, sums, fp_output(graph, node, 0));
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            add_parameters(x, sums, node->extra->bodies[i]);
    }
}

static fp_status fail_total(const fp_graph *graph, uint32_t node, fp_error *error)
{
    return fp_fail(error, FP_ERR_OVERFLOW,
                   "overflow: the total up to node '%s' (%s) does not fit 64 bits; check the "
                   "model's sizes",
                   fp_node_title(graph, node), graph->nodes.items[node].label);
}

static fp_status cost_nodes(fp_model *model, fp_annotation *annotation, fp_error *error)
{
    const fp_graph *graph = model->graph;
    fp_cost *costs = FP_NEW(&model->arena, fp_cost, graph->nodes.count);
    fp_tally tally = {0};

    FP_TRY_ALLOC(costs);
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        FP_TRY(fp_node_cost(annotation->pricer, graph, n, &costs[n], error));
        if (!fp_tally_add(model->exprs, &tally, &costs[n]))
            return fail_total(graph, n, error);
    }
    annotation->nodes = costs;
    annotation->total = fp_tally_total(model->exprs, &tally);

    const fp_cost *sum = &annotation->total.cost;

    if (sum->flops == FP_OVERFLOW || sum->bytes_moved == FP_OVERFLOW ||
        sum->overhead_ns == FP_OVERFLOW)
        return fail_total(graph, graph->nodes.count - 1, error);
    return FP_OK;
}

/* These figures belong to no one node, so one that is too large is unknown rather than an error. */
static fp_status measure_memory(fp_model *model, fp_annotation *annotation)
{
    parameter_sums sums = {0};

    add_parameters(model->exprs, &sums, model->graph);
    if (!sums.overflowed) {
        annotation->parameter_count = fp_running_sum_value(model->exprs, &sums.elements);
        annotation->parameter_bytes = fp_running_sum_value(model->exprs, &sums.bytes);
    }
    FP_TRY(fp_peak_bytes(annotation->pricer, model->graph, (fp_run_order){0},
                         &annotation->peak_bytes));
    if (annotation->peak_bytes == FP_OVERFLOW)
        annotation->peak_bytes = FP_UNKNOWN;
    return FP_OK;
}

fp_status fp_annotate(fp_model *model, const fp_pricer_options *options, fp_annotation *annotation,
                      fp_error *error)
{
    *annotation = (fp_annotation){.pricer = fp_pricer_create(model, options)};
    FP_TRY_ALLOC(annotation->pricer);
    FP_TRY(cost_nodes(model, annotation, error));

    fp_cost *total = &annotation->total.cost;

    /* Even when no node is counted, the sum has only what the convention has. */
    if (options->convention == FP_CONVENTION_ONNX)
        *total = (fp_cost){.flops = total->flops, .reason = total->reason};
    return measure_memory(model, annotation);
}
