/* Nodes that run subgraphs. The recursion is bounded by FP_MAX_NESTING. */
#include "cost/pricing.h"
#include "cost/total.h"
#include "ir/shape/control.h"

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
        return uncounted(FP_UNCOUNTED_BODY);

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
        return uncounted(FP_UNCOUNTED_BODY);
    return (fp_cost){
        .flops = fp_max(x, a.flops, b.flops),
        .bytes_moved = fp_max(x, a.bytes_moved, b.bytes_moved),
        .overhead_ns = fp_max(x, a.overhead_ns, b.overhead_ns),
        .time_ps = a.time_ps > b.time_ps ? a.time_ps : b.time_ps,
        .sources = a.sources | b.sources,
        .timed = a.timed && b.timed,
    };
}

static fp_cost branch_cost(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    fp_graph *const *bodies = node->extra->bodies;
    int branch = fp_known_branch(pricer->model->exprs, pricer->options.sizes, graph, node);

    if (branch >= 0)
        return run_once(pricer, bodies[branch]);

    fp_cost then_cost = run_once(pricer, bodies[0]);

    return costlier(pricer->model->exprs, then_cost, run_once(pricer, bodies[1]));
}

static fp_cost loop_cost(fp_pricer *pricer, const fp_node *node)
{
    fp_exprs *x = pricer->model->exprs;
    fp_cost cost = run_once(pricer, node->extra->bodies[0]);
    fp_expr trips = fp_trip_count(pricer->model, node);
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

static fp_cost call_cost(fp_pricer *pricer, const fp_node *node)
{
    const fp_call_params *params = node->params;

    if (pricer->options.convention == FP_CONVENTION_ONNX || !fp_is_fused_domain(params->domain))
        return run_once(pricer, node->extra->bodies[0]);
    return fp_cost_of_fusion(pricer, node);
}

fp_cost fp_cost_of_bodies(fp_pricer *pricer, const fp_graph *graph, const fp_node *node)
{
    fp_cost cost = node->op == FP_OP_IF     ? branch_cost(pricer, graph, node)
                   : node->op == FP_OP_CALL ? call_cost(pricer, node)
                                            : loop_cost(pricer, node);

    if (cost.status == FP_COUNTED && cost.flops == FP_UNKNOWN)
        return uncounted("its formula is too large to hold");
    return cost;
}
