#include "cost/pricing.h"

#include "cost/bindings.h"
#include "cost/families/family.h"
#include "cost/fusion.h"
#include "cost/onnx_count.h"
#include "ir/operand.h"

fp_pricer *fp_pricer_create(fp_model *model, const fp_pricer_options *options)
{
    fp_pricer *pricer = FP_NEW(&model->arena, fp_pricer, 1);

    if (pricer)
        *pricer = (fp_pricer){.model = model, .options = *options};
    return pricer;
}

fp_model *fp_pricer_model(const fp_pricer *pricer)
{
    return pricer->model;
}

static bool counts_kernels(const fp_pricer *pricer)
{
    return pricer->options.convention == FP_CONVENTION_KERNEL;
}

/* ---- Types and views ------------------------------------------------------------------------- */

static bool is_negative(const fp_exprs *x, fp_expr e)
{
    int64_t value;

    return fp_as_int(x, e, &value) && value < 0;
}

static const fp_type *bind_type(fp_pricer *pricer, const fp_type *type)
{
    fp_type bound = *fp_substitute_type(pricer->model, pricer->options.sizes, type);

    for (int i = 0; i < bound.rank; i++)
        if (is_negative(pricer->model->exprs, bound.dims[i]))
            bound.dims[i] = FP_UNKNOWN;
    return fp_intern_type(pricer->model, &bound);
}

const fp_type *fp_pricer_type(fp_pricer *pricer, const fp_type *type)
{
    if (!pricer->options.sizes || pricer->options.sizes->by_atom.count == 0)
        return type;

    fp_arena *arena = &pricer->model->arena;
    fp_probe probe = {.hash = fp_hash(&type, sizeof type)};

    for (uint32_t id; (id = fp_index_next(&pricer->type_index, &probe)) != FP_NONE;)
        if (pricer->types.items[id].symbolic == type)
            return pricer->types.items[id].bound;

    fp_bound_type entry = {type, bind_type(pricer, type)};

    if (FP_PUSH(arena, &pricer->types, entry) != FP_OK ||
        fp_index_add(arena, &pricer->type_index, probe.hash, pricer->types.count - 1) != FP_OK)
        return &fp_unknown_type;
    return entry.bound;
}

fp_node_view fp_view_seen_as(fp_pricer *pricer, const fp_graph *graph, const fp_node *node,
                             const fp_type *const *types)
{
    uint32_t inputs = node->operand_count, outputs = node->output_count;

    if (FP_RESERVE(&pricer->model->arena, &pricer->operands, (size_t)inputs + outputs + 1) != FP_OK)
        return (fp_node_view){FP_OP_OPAQUE};

    fp_operand_view *views = pricer->operands.items;

    /* A dropout that is provably off costs what one without a training mode does. */
    if (node->op == FP_OP_DROPOUT && fp_dropout_is_off(pricer->model->exprs, graph, node))
        inputs = 1;
    for (uint32_t slot = 0; slot < inputs; slot++)
        views[slot] =
            fp_operand_seen_as(pricer, graph, node->inputs[slot], types ? types[slot] : NULL);
    for (uint32_t slot = 0; slot < outputs; slot++)
        views[inputs + slot] = fp_operand_seen_as(pricer, graph, node->outputs[slot],
                                                  types && slot == 0 ? types[inputs] : NULL);
    return (fp_node_view){node->op, node->params, views, views + inputs, inputs, outputs};
}

static fp_expr bytes_read(fp_pricer *pricer, const fp_graph *graph, const fp_node *node,
                          uint32_t slot)
{
    fp_exprs *x = pricer->model->exprs;

    if (node->inputs[slot] == FP_NONE)
        return FP_NOUGHT;

    /* Asking about each of many operands must not build the whole view each time. */
    if (slot >= node->operand_count || fp_ops[node->op].max_operands == FP_ANY_COUNT) {
        fp_operand_view whole = fp_operand_seen_as(pricer, graph, node->inputs[slot], NULL);

        return whole.is_literal ? FP_NOUGHT : fp_type_bytes(x, whole.type);
    }

    fp_node_view view = fp_view_seen_as(pricer, graph, node, NULL);

    return fp_operand_traffic(x, &view, slot);
}

/* A view alone reads nothing, but in a group its readers read its operand. */
fp_expr fp_bytes_read_in_group(fp_pricer *pricer, const fp_graph *graph, const fp_node *node,
                               uint32_t slot)
{
    if (slot > 0 || !fp_op_is(node->op, FP_TRAIT_VIEW))
        return bytes_read(pricer, graph, node, slot);
    return fp_type_bytes(pricer->model->exprs,
                         fp_pricer_type(pricer, fp_input(graph, node, 0)->type));
}

/* ---- Formulas -------------------------------------------------------------------------------- */

static const fp_binding *binding_of(const fp_pricer *pricer, const fp_node_view *view)
{
    const fp_type *first = fp_view_has(view, 0) && fp_ops[view->op].data_operands > 0
                               ? fp_view_input(view, 0)
                               : fp_view_result(view);
    fp_binding_key key = {view->op, fp_target_backend(pricer->options.target), first->dtype};

    return fp_bindings_find(pricer->options.bindings, key);
}

bool fp_view_is_custom(const fp_pricer *pricer, const fp_node_view *view)
{
    if (!pricer->options.bindings || !counts_kernels(pricer))
        return false;

    const fp_binding *binding = binding_of(pricer, view);

    return binding && !binding->is_default;
}

static fp_formula look_up(fp_pricer *pricer, const fp_node_view *view)
{
    fp_exprs *x = pricer->model->exprs;

    if (!counts_kernels(pricer))
        return fp_onnx_formula(x, view);
    if (!pricer->options.bindings)
        return fp_default_formula(x, view);

    const fp_binding *binding = binding_of(pricer, view);

    if (!binding)
        return fp_uncounted("no cost function is bound to it");
    return binding->function(x, view, pricer->options.target, binding->context);
}

static bool is_missing(const fp_exprs *x, fp_expr count)
{
    return count == FP_UNKNOWN || is_negative(x, count);
}

/* A view without params gets the defaults, which `storage` then holds. */
static fp_node_view with_params(const fp_node_view *view, fp_any_params *storage)
{
    fp_node_view complete = *view;

    if (!view->params && fp_ops[view->op].schema->field_count > 0) {
        *storage = fp_default_params(view->op);
        complete.params = storage;
    }
    return complete;
}

fp_formula fp_view_formula(fp_pricer *pricer, const fp_node_view *view)
{
    const fp_exprs *x = pricer->model->exprs;
    fp_any_params defaults;
    fp_node_view complete = with_params(view, &defaults);
    fp_formula formula = look_up(pricer, &complete);

    if (formula.status != FP_COUNTED)
        return (fp_formula){.status = formula.status,
                            .reason =
                                formula.reason ? formula.reason : "its cost function says so"};
    if (is_missing(x, formula.flops) ||
        (counts_kernels(pricer) && is_missing(x, formula.bytes_moved)))
        return fp_uncounted("a shape that it needs is unknown");
    return formula;
}

bool fp_node_is_folded(const fp_graph *graph, const fp_node *node)
{
    bool has_result = false;

    for (uint32_t slot = 0; slot < node->output_count; slot++) {
        const fp_tensor *result = fp_output(graph, node, slot);

        if (result && result->stage == FP_STAGE_DATA)
            return false;
        has_result |= result != NULL;
    }
    return has_result;
}

static bool is_free(const fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    return counts_kernels(pricer) && fp_node_is_folded(graph, node);
}

static bool costs_its_bodies(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    if (fp_body_count(node) == 0 || !fp_op_is(node->op, FP_TRAIT_BODY) ||
        is_free(pricer, graph, node))
        return false;

    fp_node_view view = fp_view_seen_as(pricer, graph, node, NULL);

    return !fp_view_is_custom(pricer, &view);
}

fp_formula fp_node_formula(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    if (is_free(pricer, graph, node))
        return fp_free_formula();
    if (costs_its_bodies(pricer, graph, node)) {
        fp_cost cost = fp_cost_of_bodies(pricer, graph, node);

        return (fp_formula){cost.flops, cost.bytes_moved, 0, cost.status, cost.reason};
    }

    fp_node_view view = fp_view_seen_as(pricer, graph, node, NULL);

    return fp_view_formula(pricer, &view);
}

fp_workload fp_view_workload(fp_pricer *pricer, const fp_node_view *view)
{
    fp_any_params defaults;
    fp_node_view complete = with_params(view, &defaults);

    return fp_workload_of(pricer->model->exprs, &complete);
}

fp_workload fp_node_workload(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    fp_node_view view = fp_view_seen_as(pricer, graph, node, NULL);

    return fp_view_workload(pricer, &view);
}

/* ---- Costs ----------------------------------------------------------------------------------- */

fp_cost fp_launch_cost(const fp_pricer *pricer, const fp_kernel_spec *spec,
                       const fp_formula *formula, fp_workload work)
{
    fp_exprs *x = pricer->model->exprs;
    fp_cost cost = {formula->flops, .status = formula->status, .reason = formula->reason};

    if (formula->status != FP_COUNTED || !counts_kernels(pricer))
        return cost;

    fp_price price;
    bool concrete = fp_workload_count(x, &work, formula);

    cost.timed = fp_target_time(pricer->options.target, spec, &work, &price) && concrete;
    cost.time_ps = cost.timed ? price.time_ps : 0;
    cost.correction_ps = cost.timed ? price.correction_ps : 0;
    cost.sources = cost.timed ? (uint8_t)price.sources : 0;
    cost.bytes_moved = formula->bytes_moved;
    cost.overhead_ns = fp_count(x, price.overhead_ns);
    return cost;
}

fp_cost fp_lone_cost(const fp_pricer *pricer, const fp_node *node, const fp_formula *formula,
                     fp_workload work)
{
    fp_cost cost = fp_launch_cost(pricer, NULL, formula, work);

    if (cost.status == FP_COUNTED && counts_kernels(pricer) &&
        fp_target_is_free(pricer->options.target, node->op)) {
        cost.overhead_ns = FP_NOUGHT;
        cost.time_ps = cost.correction_ps = cost.sources = 0;
        cost.timed = true;
    }
    return cost;
}

fp_cost fp_cost_of(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    if (costs_its_bodies(pricer, graph, node))
        return fp_cost_of_bodies(pricer, graph, node);

    fp_formula formula = fp_node_formula(pricer, graph, node);

    return fp_lone_cost(pricer, node, &formula, fp_node_workload(pricer, graph, node));
}

static fp_status fail_overflow(const fp_graph *graph, uint32_t node, const char *what,
                               fp_error *error)
{
    return fp_fail(error, FP_ERR_OVERFLOW,
                   "overflow: the %s of node '%s' (%s) does not fit 64 bits; check its sizes", what,
                   fp_node_title(graph, node), graph->nodes.items[node].label);
}

static fp_status check_counts(const fp_graph *graph, uint32_t node, const fp_cost *cost,
                              fp_error *error)
{
    if (cost->flops == FP_OVERFLOW)
        return fail_overflow(graph, node, "FLOP count", error);
    if (cost->bytes_moved == FP_OVERFLOW)
        return fail_overflow(graph, node, "byte count", error);
    if (cost->overhead_ns == FP_OVERFLOW)
        return fail_overflow(graph, node, "overhead", error);
    return FP_OK;
}

static bool has_numbers(const fp_exprs *x, const fp_cost *cost)
{
    uint64_t number;

    return fp_as_count(x, cost->flops, &number) && fp_as_count(x, cost->bytes_moved, &number) &&
           fp_as_count(x, cost->overhead_ns, &number);
}

fp_status fp_node_cost(fp_pricer *pricer, const fp_graph *graph, uint32_t node, fp_cost *cost,
                       fp_error *error)
{
    *cost = fp_cost_of(pricer, graph, &graph->nodes.items[node]);
    FP_TRY(fp_arena_status(&pricer->model->arena));
    if (!cost->timed && has_numbers(pricer->model->exprs, cost))
        cost->reason = "its time does not fit 64 bits of picoseconds";
    return check_counts(graph, node, cost, error);
}
