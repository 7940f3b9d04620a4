#include "report/verdict.h"

#include "report/units.h"

/* A gain below one part in so many is lost in the noise of any timing. */
enum { NEGLIGIBLE = 100 };

static bool is_product(const fp_fusion_plan *plan, uint32_t node)
{
    fp_work_class work_class = fp_node_launches(plan, node).last.work_class;

    return work_class == FP_WORK_MATMUL || work_class == FP_WORK_CONV;
}

/* Of the main graph's matmuls and convolutions, unfused. */
static uint64_t time_of_products(const fp_fusion_plan *plan)
{
    const fp_graph *graph = plan->canonical.model->graph;
    uint64_t time = 0;

    for (uint32_t id = 0; id < graph->nodes.count; id++)
        if (fp_host_of(graph, id) == 0 && is_product(plan, id))
            time += fp_node_time(plan, id);
    return time;
}

static bool any_was_too_slow(const fp_fusion_plan *plan)
{
    for (uint32_t i = 0; i < plan->candidate_count; i++)
        if (plan->candidates[i].refusal.reason == FP_REJECT_NO_GAIN)
            return true;
    return false;
}

/* A plan that the user steered says nothing about what the model has to gain. */
static bool has_nothing_to_gain(const fp_fusion_plan *plan)
{
    uint64_t before = plan->baseline.price.time_ps;

    if (plan->strategy != FP_SELECT_OPTIMAL || plan->constrained)
        return false;
    return plan->fusions.count == 0 || (!fp_target_is_nominal(plan->target) &&
                                        plan->after.price.time_ps >= before - before / NEGLIGIBLE);
}

static void say_why_nothing(const fp_fusion_plan *plan, fp_text *out)
{
    uint64_t before = plan->baseline.price.time_ps, products = time_of_products(plan);
    fp_figure fusions = fp_so_many(plan->fusions.count, "fusion");

    if (plan->fusions.count == 0)
        fp_text_add(out, any_was_too_slow(plan) ? "no fusion is faster than its parts"
                                                : "it can fuse none of the nodes");
    else if (fp_runtime_fuses(plan) && plan->after.price.time_ps >= before)
        fp_text_format(out, "the runtime alone does as well as %s", fusions.text);
    else if (products > before / 10 * 9 && products <= before)
        fp_text_format(out, "matmuls and convolutions take %s of the time",
                       fp_share(products, before).text);
    else
        fp_text_format(out, "%s would save under 1%% of the time", fusions.text);
}

void fp_plan_verdict(const fp_fusion_plan *plan, fp_text *out)
{
    uint64_t before = plan->baseline.price.time_ps, after = plan->after.price.time_ps;
    const char *target = fp_target_name(plan->target);

    if (has_nothing_to_gain(plan)) {
        fp_text_format(out, "nothing to gain for target %s: ", target);
        say_why_nothing(plan, out);
        return;
    }
    fp_text_format(out, "%s for target %s", fp_so_many(plan->fusions.count, "fusion").text, target);
    if (fp_target_is_nominal(plan->target))
        fp_text_format(out, ": %s → %s, %s → %s moved", fp_in_full(plan->baseline.kernels).text,
                       fp_so_many(plan->after.kernels, "kernel").text,
                       fp_in_bytes(plan->baseline.price.bytes_moved).text,
                       fp_in_bytes(plan->after.price.bytes_moved).text);
    else if (before != after)
        fp_text_format(
            out, ", an estimated %s %s%s",
            fp_factor(before > after ? before : after, before > after ? after : before).text,
            before > after ? "faster" : "slower",
            fp_runtime_fuses(plan) ? " than the runtime alone" : "");
}
