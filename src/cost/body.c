/* Nodes that run subgraphs. The recursion is bounded by FP_MAX_NESTING. */
#include <string.h>

#include "cost/pricing.h"
#include "cost/total.h"
#include "ir/shape/control.h"

static const char uncounted_body[] = "a node in its body is uncounted";

static fp_cost uncounted(const char *reason)
{
    return (fp_cost){.status = FP_UNCOUNTED, .reason = reason};
}

/* One run, each node as its own kernel. */
static fp_cost run_once(fp_pricer *pricer, const fp_graph *body)
{
    fp_exprs *x = pricer->model->exprs;
    fp_tally tally = {0};

    for (uint32_t i = 0; i < body->nodes.count; i++) {
        fp_cost cost = fp_cost_of(pricer, body, &body->nodes.items[i]);

        if (!fp_tally_add(x, &tally, &cost))
            return (fp_cost){.flops = FP_OVERFLOW};
    }
    if (tally.uncounted)
        return uncounted(uncounted_body);

    fp_cost total = fp_tally_total(x, &tally).cost;

    /* An empty body must not gain the counts that the convention lacks. */
    if (pricer->options.convention == FP_CONVENTION_ONNX)
        return (fp_cost){.flops = total.flops};
    return total;
}

/* Count by count, so that binding sizes before or after gives the same answer. */
static fp_cost costlier(fp_exprs *x, fp_cost a, fp_cost b)
{
    if (a.status != FP_COUNTED || b.status != FP_COUNTED)
        return uncounted(uncounted_body);
    return (fp_cost){
        .flops = fp_max(x, a.flops, b.flops),
        .bytes_moved = fp_max(x, a.bytes_moved, b.bytes_moved),
        .overhead_ns = fp_max(x, a.overhead_ns, b.overhead_ns),
        .time_ps = a.time_ps > b.time_ps ? a.time_ps : b.time_ps,
        .timed = a.timed && b.timed,
    };
}

static fp_cost branch_cost(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    fp_graph *const *bodies = node->extra->bodies;
    int branch = fp_known_branch(pricer->model->exprs, graph, node);

    if (branch >= 0)
        return run_once(pricer, bodies[branch]);

    fp_cost then_cost = run_once(pricer, bodies[0]);

    return costlier(pricer->model->exprs, then_cost, run_once(pricer, bodies[1]));
}

static fp_cost loop_cost(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    fp_exprs *x = pricer->model->exprs;
    fp_cost cost = run_once(pricer, node->extra->bodies[0]);
    fp_expr trips = fp_trip_count(pricer->model, graph, node);
    uint64_t count;

    if (pricer->options.sizes)
        trips = fp_substitute(x, pricer->options.sizes, trips);
    if (cost.status != FP_COUNTED)
        return cost;
    if (trips == FP_UNKNOWN)
        return uncounted("its trip count is unknown");
    cost.flops = fp_mul(x, trips, cost.flops);
    cost.bytes_moved = fp_mul(x, trips, cost.bytes_moved);
    cost.overhead_ns = fp_mul(x, trips, cost.overhead_ns);
    /* No time, however often, is no time. */
    if (cost.timed && cost.time_ps > 0)
        cost.timed = fp_as_count(x, trips, &count) &&
                     !__builtin_mul_overflow(cost.time_ps, count, &cost.time_ps);
    return cost;
}

/* ---- Fused kinds, written as functions ------------------------------------------------------- */

/* Each value from outside once, or the parts read if those are less, and each result once. */
static fp_expr boundary_bytes(fp_pricer *pricer, const fp_graph *body)
{
    fp_exprs *x = pricer->model->exprs;
    fp_arena *arena = &pricer->model->arena;
    fp_expr *read = FP_NEW(arena, fp_expr, body->tensors.count);
    fp_expr bytes = FP_NOUGHT;

    if (!read)
        return FP_UNKNOWN;
    for (uint32_t t = 0; t < body->tensors.count; t++)
        read[t] = FP_NOUGHT;
    for (uint32_t i = 0; i < body->nodes.count; i++) {
        const fp_node *node = &body->nodes.items[i];

        for (uint32_t slot = 0; slot < node->input_count && !fp_node_is_folded(body, node); slot++)
            if (node->inputs[slot] != FP_NONE)
                read[node->inputs[slot]] =
                    fp_add(x, read[node->inputs[slot]], fp_bytes_read(pricer, body, node, slot));
    }
    for (uint32_t t = 0; t < body->tensors.count; t++) {
        const fp_tensor *tensor = &body->tensors.items[t];

        if (read[t] == FP_NOUGHT || (tensor->producer != FP_NONE && tensor->stage == FP_STAGE_DATA))
            continue;
        bytes = fp_add(x, bytes,
                       fp_min(x, read[t], fp_type_bytes(x, fp_pricer_type(pricer, tensor->type))));
    }
    for (uint32_t i = 0; i < body->outputs.count; i++) {
        const fp_type *type = body->tensors.items[body->outputs.items[i]].type;

        bytes = fp_add(x, bytes, fp_type_bytes(x, fp_pricer_type(pricer, type)));
    }
    fp_arena_release(arena, read, body->tensors.count * sizeof *read);
    return bytes;
}

static fp_formula group_formula(fp_pricer *pricer, const fp_graph *body, fp_workload *work)
{
    fp_formula group = fp_free_formula();

    for (uint32_t i = 0; i < body->nodes.count; i++) {
        fp_formula member = fp_node_formula(pricer, body, &body->nodes.items[i]);

        if (member.status != FP_COUNTED)
            return fp_uncounted(uncounted_body);
        group.flops = fp_add(pricer->model->exprs, group.flops, member.flops);
        if (member.overhead_ns > group.overhead_ns)
            group.overhead_ns = member.overhead_ns;
        if (!fp_node_is_folded(body, &body->nodes.items[i])) {
            fp_workload part = fp_node_workload(pricer, body, &body->nodes.items[i]);

            fp_workload_join(work, &part);
        }
    }
    group.bytes_moved = boundary_bytes(pricer, body);
    return group.bytes_moved == FP_UNKNOWN ? fp_uncounted(uncounted_body) : group;
}

/* Whether the function has the name and the operands of an op kind. A call cannot say which
 * activation it applies, so kinds that take one are priced from the body. */
static bool is_op_kind(const char *function, const fp_node *call, fp_op *op)
{
    static const char activation[] = "activation";

    return fp_op_parse(function, strlen(function), op) &&
           call->operand_count >= fp_ops[*op].min_operands &&
           call->operand_count <= fp_ops[*op].max_operands &&
           !fp_find_field(*op, activation, sizeof activation - 1);
}

static fp_formula fused_formula(fp_pricer *pricer, const fp_graph *graph, const fp_node *node,
                                fp_workload *work)
{
    fp_node_view view = fp_view_of(pricer, graph, node);

    if (!is_op_kind(((const fp_call_params *)node->params)->function, node, &view.op))
        return group_formula(pricer, node->extra->bodies[0], work);
    view.params = NULL;
    *work = fp_view_workload(pricer, &view);
    return fp_view_formula(pricer, &view);
}

static fp_cost call_cost(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    const fp_call_params *params = node->params;

    if (pricer->options.convention == FP_CONVENTION_ONNX ||
        strcmp(params->domain, FP_FUSED_DOMAIN) != 0)
        return run_once(pricer, node->extra->bodies[0]);

    fp_workload work = {0};
    fp_formula formula = fused_formula(pricer, graph, node, &work);

    work.kind = params->function;
    return fp_launch_cost(pricer, fp_target_kernel(pricer->options.target, params->function),
                          &formula, work);
}

fp_cost fp_cost_of_bodies(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    fp_cost cost = node->op == FP_OP_IF     ? branch_cost(pricer, graph, node)
                   : node->op == FP_OP_CALL ? call_cost(pricer, graph, node)
                                            : loop_cost(pricer, graph, node);

    if (cost.status == FP_COUNTED && cost.flops == FP_UNKNOWN)
        return uncounted("its formula is too large to hold");
    return cost;
}
