#include "cost/total.h"

bool fp_running_sum_add(fp_exprs *x, fp_running_sum *sum, fp_expr term)
{
    uint64_t number;

    if (fp_as_count(x, term, &number))
        return !__builtin_add_overflow(sum->number, number, &sum->number);
    sum->symbolic = sum->is_symbolic ? fp_add(x, sum->symbolic, term) : term;
    sum->is_symbolic = true;
    return sum->symbolic != FP_OVERFLOW;
}

fp_expr fp_running_sum_value(fp_exprs *x, const fp_running_sum *sum)
{
    return fp_add(x, fp_count(x, sum->number), sum->is_symbolic ? sum->symbolic : FP_NOUGHT);
}

static bool is_work(fp_expr count)
{
    return fp_is_known(count) && count != FP_NOUGHT;
}

bool fp_tally_add(fp_exprs *x, fp_tally *tally, const fp_cost *cost)
{
    tally->nodes++;
    if (cost->status != FP_COUNTED) {
        if (tally->uncounted++ == 0)
            tally->reason = cost->reason;
        return true;
    }
    tally->kernels +=
        is_work(cost->flops) || is_work(cost->bytes_moved) || is_work(cost->overhead_ns);
    tally->untimed +=
        !cost->timed || __builtin_add_overflow(tally->time_ps, cost->time_ps, &tally->time_ps);
    return fp_running_sum_add(x, &tally->flops, cost->flops) &&
           fp_running_sum_add(x, &tally->bytes_moved, cost->bytes_moved) &&
           fp_running_sum_add(x, &tally->overhead_ns, cost->overhead_ns);
}

fp_total fp_tally_total(fp_exprs *x, const fp_tally *tally)
{
    fp_cost cost = {
        .flops = fp_running_sum_value(x, &tally->flops),
        .bytes_moved = fp_running_sum_value(x, &tally->bytes_moved),
        .overhead_ns = fp_running_sum_value(x, &tally->overhead_ns),
        .reason = tally->reason,
        .time_ps = tally->untimed ? 0 : tally->time_ps,
        .timed = tally->untimed == 0,
    };

    return (fp_total){cost, tally->nodes, tally->kernels, tally->uncounted};
}
