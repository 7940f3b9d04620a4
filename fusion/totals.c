/* Adds up a plan, from the innermost bodies outwards. They count as in cost/body.c: an If costs the
 * branch that it takes or else the costlier one, and a loop its body on each trip. */
#include "fusion/state.h"
#include "ir/shape/control.h"

static uint64_t at_most(uint64_t limit, uint64_t a, uint64_t b)
{
    return b > 0 && a > limit / b ? limit : a * b;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* At the plan's sizes. False when that is not known. */
static bool count_trips(fp_planner *planner, const fp_node *owner, uint32_t scope, uint64_t *trips)
{
    int branch = owner->op == FP_OP_IF
                     ? fp_known_branch(planner->x, &planner->sizes, planner->graph, owner)
                     : -1;

    *trips = !fp_node_is_folded(planner->graph, owner) &&
             (branch < 0 || owner->extra->scopes[branch] == scope);
    if (owner->op == FP_OP_IF || *trips == 0)
        return true;

    fp_expr count = fp_trip_count(planner->canonical.model, owner);

    *trips = 0;
    return fp_as_count(planner->x, fp_substitute(planner->x, &planner->sizes, count), trips);
}

static fp_status overflow(const fp_planner *planner, uint32_t node, fp_error *error)
{
    return fp_fail(error, FP_ERR_OVERFLOW,
                   "overflow: the total passes 64 bits at node '%s'; use smaller sizes",
                   fp_node_title(planner->graph, node));
}

static uint32_t launches_of(const fp_planner *planner, uint32_t id)
{
    const fp_node *node = &planner->graph->nodes.items[id];

    if (fp_is_free(&planner->pricing, id) || fp_signature_of(&planner->pricing, id)->is_open)
        return 0;
    return node->extra && node->extra->fusion ? fp_launch_count(node->extra->fusion) : 1;
}

fp_status fp_add_up_scopes(fp_planner *planner, fp_error *error)
{
    const fp_canonical *canonical = &planner->canonical;
    fp_scope_total *scopes = FP_NEW(planner->arena, fp_scope_total, fp_scope_count(planner->graph));
    fp_price all = {0};

    FP_TRY_ALLOC(scopes);
    planner->scopes = scopes;
    scopes[0].trips = scopes[0].runs = planner->most_runs = 1;
    for (uint32_t s = 0; s < fp_scope_count(planner->graph); s++) {
        uint32_t owner = s > 0 ? fp_planned_owner(canonical, s) : FP_NONE;
        fp_plan_total *total = &scopes[s].unfused;

        if (owner != FP_NONE) {
            const fp_scope_total *outer = &scopes[fp_host_of(planner->graph, owner)];

            scopes[s].is_uncounted =
                !count_trips(planner, &planner->graph->nodes.items[owner], s, &scopes[s].trips);
            scopes[s].runs = at_most(UINT64_MAX, outer->runs, scopes[s].trips);
            planner->most_runs = larger(planner->most_runs, scopes[s].runs);
        }
        for (uint32_t n = canonical->first_in[s]; n < canonical->first_in[s + 1]; n++) {
            const fp_signature *signature = fp_signature_of(&planner->pricing, n);

            /* Selection adds up the savings of all scopes. */
            if (!fp_price_add(&all, &signature->price))
                return overflow(planner, n, error);
            (void)fp_price_add(&total->price, &signature->price);
            total->uncounted += !signature->counted;
            total->kernels += launches_of(planner, n);
        }
    }
    return fp_arena_status(planner->arena);
}

static bool apply_fusion(const fp_planner *planner, const fp_candidate *fusion,
                         fp_plan_total *total)
{
    fp_price parts = fp_parts_price(planner, fp_members(fusion));

    total->price.flops -= parts.flops;
    total->price.bytes_moved -= parts.bytes_moved;
    total->price.overhead_ns -= parts.overhead_ns;
    total->price.time_ps -= parts.time_ps;
    total->price.correction_ps -= parts.correction_ps;
    for (uint32_t m = 0; m < fusion->member_count; m++)
        total->kernels -= !fp_is_free(&planner->pricing, fusion->members[m]);
    total->kernels += fusion->launches;
    return fp_price_add(&total->price, &fusion->fused);
}

/* False on overflow. */
static bool repeat(fp_plan_total *total, const fp_scope_total *scope)
{
    fp_price *price = &total->price;

    total->kernels = (uint32_t)at_most(UINT32_MAX, total->kernels, scope->trips);
    total->uncounted = scope->trips > 0 ? total->uncounted : scope->is_uncounted;
    price->correction_ps *= scope->trips;
    return !__builtin_mul_overflow(price->flops, scope->trips, &price->flops) &&
           !__builtin_mul_overflow(price->bytes_moved, scope->trips, &price->bytes_moved) &&
           !__builtin_mul_overflow(price->overhead_ns, scope->trips, &price->overhead_ns) &&
           !__builtin_mul_overflow(price->time_ps, scope->trips, &price->time_ps);
}

static fp_plan_total costlier(const fp_plan_total *a, const fp_plan_total *b)
{
    fp_price price = a->price.time_ps >= b->price.time_ps ? a->price : b->price;

    price.flops = larger(a->price.flops, b->price.flops);
    price.bytes_moved = larger(a->price.bytes_moved, b->price.bytes_moved);
    price.overhead_ns = larger(a->price.overhead_ns, b->price.overhead_ns);
    return (fp_plan_total){price, (uint32_t)larger(a->kernels, b->kernels),
                           a->uncounted + b->uncounted};
}

/* Adds each body to the scope around it. A body's scope comes after that one, and an If's second
 * after its first. */
static fp_status roll_up(const fp_planner *planner, fp_plan_total *totals, fp_error *error)
{
    for (uint32_t s = fp_scope_count(planner->graph); s-- > 1;) {
        const fp_graph_scope *scope = fp_scope_at(planner->graph, s);
        uint32_t owner = planner->canonical.node_of[scope->owner];

        if (owner == FP_NONE)
            continue;

        const uint32_t *both = planner->graph->nodes.items[owner].extra->scopes;
        fp_plan_total *outer = &totals[fp_host_of(planner->graph, owner)];

        if (!repeat(&totals[s], &planner->scopes[s]))
            return overflow(planner, owner, error);
        if (s != both[0])
            continue;

        fp_plan_total inner = both[1] ? costlier(&totals[s], &totals[both[1]]) : totals[s];

        if (__builtin_add_overflow(outer->kernels, inner.kernels, &outer->kernels))
            outer->kernels = UINT32_MAX;
        outer->uncounted += inner.uncounted;
        if (!fp_price_add(&outer->price, &inner.price))
            return overflow(planner, owner, error);
    }
    return FP_OK;
}

fp_status fp_add_up(const fp_planner *planner, fp_ids fusions, const fp_candidate *extra,
                    fp_arena *scratch, fp_plan_total *total, fp_error *error)
{
    fp_plan_total *totals = FP_NEW(scratch, fp_plan_total, fp_scope_count(planner->graph));

    FP_TRY_ALLOC(totals);
    for (uint32_t s = 0; s < fp_scope_count(planner->graph); s++)
        totals[s] = planner->scopes[s].unfused;
    for (uint32_t i = 0; i < fusions.count; i++) {
        const fp_candidate *fusion = fusions.items[i] < planner->candidates.count
                                         ? &planner->candidates.items[fusions.items[i]]
                                         : extra;

        if (!apply_fusion(planner, fusion, &totals[fp_host_of(planner->graph, fusion->members[0])]))
            return fp_fail(error, FP_ERR_OVERFLOW, "overflow in the total after fusing '%s'",
                           fp_node_title(planner->graph, fusion->members[0]));
    }
    FP_TRY(roll_up(planner, totals, error));
    totals[0].peak_bytes = total->peak_bytes;
    *total = totals[0];
    return FP_OK;
}

uint64_t fp_lower_bound(const fp_planner *planner, uint64_t time_ps, uint64_t gap_ps)
{
    return time_ps - at_most(time_ps, gap_ps, planner->most_runs);
}

uint64_t fp_runs_of(const fp_fusion_plan *plan, uint32_t node)
{
    return plan->planner->scopes[fp_host_of(plan->planner->graph, node)].runs;
}
