#include "backends/cuda/recipe.h"

const char *const fp_cuda_schedule_names[] = {"Map", "Tile", "Rows", "Columns", "Attention"};

fp_status fp_keep_recipe(fp_arena *arena, fp_cuda_recipe *recipe)
{
    FP_TRY(FP_VEC_DETACH(arena, &recipe->sizes));
    FP_TRY(FP_VEC_DETACH(arena, &recipe->conditions));
    FP_TRY(FP_VEC_DETACH(arena, &recipe->buffers));
    FP_TRY(FP_VEC_DETACH(arena, &recipe->nests));
    FP_TRY(FP_VEC_DETACH(arena, &recipe->alignments));
    return FP_VEC_DETACH(arena, &recipe->runs);
}

/* Only sizes that no tensor can have wrap around. */
static int64_t compute(int op, int64_t a, int64_t b)
{
    switch (op) {
    case FP_STEP_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case FP_STEP_MUL:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case FP_STEP_FLOORDIV:
        if (b == 0 || b == -1)
            return (int64_t)((uint64_t)a * (uint64_t)b);
        return a / b - (a % b != 0 && (a < 0) != (b < 0));
    case FP_STEP_MIN:
        return a < b ? a : b;
    case FP_STEP_MAX:
        return a > b ? a : b;
    default:
        return a == 1 ? b : a;
    }
}

bool fp_compute_sizes(const fp_cuda_recipe *recipe, const int64_t *symbols, int64_t *sizes)
{
    for (uint32_t i = 0; i < recipe->sizes.count; i++) {
        const fp_size_step *step = &recipe->sizes.items[i];

        sizes[i] = step->kind == FP_SIZE_CONSTANT ? step->number
                   : step->kind == FP_SIZE_SYMBOL
                       ? symbols[step->number]
                       : compute(step->op, sizes[step->a], sizes[step->b]);
    }
    for (uint32_t i = 0; i < recipe->symbol_count; i++)
        if (symbols[i] < 0)
            return false;
    for (uint32_t i = 0; i < recipe->conditions.count; i++)
        if (sizes[recipe->conditions.items[i]] != 0)
            return false;
    return true;
}
