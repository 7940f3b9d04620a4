#include "cost/total.h"

static fp_expr symbolic_part(fp_exprs *x, const fp_running_sum *sum)
{
    fp_expr part = sum->has_symbolic ? sum->symbolic : FP_NOUGHT;

    for (uint32_t i = 0; i < sum->pending_count; i++)
        part = fp_add(x, part, fp_scale(x, sum->repeats[i], sum->pending[i]));
    return part;
}

bool fp_running_sum_add(fp_exprs *x, fp_running_sum *sum, fp_expr term)
{
    uint64_t number;

    if (fp_as_count(x, term, &number))
        return !__builtin_add_overflow(sum->number, number, &sum->number);

    uint32_t seen = fp_find_id((fp_ids){sum->pending, sum->pending_count}, term);

    if (seen != FP_NONE) {
        sum->repeats[seen]++;
        return term != FP_OVERFLOW;
    }
    if (sum->pending_count == FP_PENDING_TERMS)
        *sum = (fp_running_sum){sum->number, symbolic_part(x, sum), .has_symbolic = true};
    sum->pending[sum->pending_count] = term;
    sum->repeats[sum->pending_count++] = 1;
    return term != FP_OVERFLOW && sum->symbolic != FP_OVERFLOW;
}

fp_expr fp_running_sum_value(fp_exprs *x, const fp_running_sum *sum)
{
    return fp_add(x, fp_count(x, sum->number), symbolic_part(x, sum));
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
    tally->sources |= cost->sources;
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
        .sources = tally->sources,
        .timed = tally->untimed == 0,
    };

    return (fp_total){cost, tally->nodes, tally->kernels, tally->uncounted};
}
