#include "fusion/packing.h"

#include "fusion/select/methods.h"
#include "fusion/select/prices.h"

/* No plan and no sum of prices exceeds this total, so nothing else needs checking. */
static bool savings_fit(const fp_packing_problem *problem)
{
    uint64_t total = 0;

    for (uint32_t id = 0; id < problem->offer_count; id++)
        if (__builtin_add_overflow(total, problem->offers[id].saving, &total))
            return false;
    return true;
}

static fp_status pack(fp_arena *arena, fp_arena *scratch, const fp_packing_problem *problem,
                      fp_packing *packing)
{
    uint32_t *picks = fp_new_ids(scratch, problem->dag.node_count);
    fp_offer_index index;
    fp_prices prices;

    FP_TRY_ALLOC(picks);
    FP_TRY(fp_index_offers(&index, scratch, problem));
    if (problem->method == FP_PACK_OPTIMAL) {
        FP_TRY(fp_pack_optimally(&index, problem->budget, picks, packing));
    } else {
        FP_TRY(fp_pack_greedily(&index, problem->method, picks));
        FP_TRY(fp_set_prices(&index, FP_ANY_OFFER, &prices, &packing->bound));
        packing->saving = fp_plan_saving(&index, picks);
    }
    for (uint32_t node = 0; node < problem->dag.node_count; node++)
        if (picks[node] != FP_NONE)
            FP_TRY(FP_PUSH(arena, &packing->chosen, picks[node]));
    return FP_OK;
}

fp_status fp_pack(fp_arena *arena, const fp_packing_problem *problem, fp_packing *packing,
                  fp_error *error)
{
    *packing = (fp_packing){0};
    if (!savings_fit(problem))
        return fp_fail(error, FP_ERR_OVERFLOW,
                       "the candidates' savings add up to more than 2^64 picoseconds; "
                       "plan with smaller sizes");

    fp_arena scratch = fp_arena_make(&arena->allocator);
    fp_status status = pack(arena, &scratch, problem, packing);

    fp_arena_free(&scratch);
    return status;
}
