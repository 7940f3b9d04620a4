#include "passes/sweep.h"

typedef struct {
    uint64_t size, digest;
} sample;

/* Moves `known` to a size up to `far` that decides otherwise than the size before it. */
static fp_status bisect(fp_decide *decide, void *context, sample *known, sample far)
{
    while (far.size - known->size > 1) {
        sample middle = {known->size + (far.size - known->size) / 2};

        FP_TRY(decide(context, middle.size, &middle.digest));
        *(middle.digest == known->digest ? known : &far) = middle;
    }
    *known = far;
    return FP_OK;
}

fp_status fp_find_flips(uint64_t first, uint64_t last, fp_decide *decide, void *context,
                        fp_arena *arena, fp_size_vec *starts)
{
    sample known = {first};

    FP_TRY(decide(context, first, &known.digest));
    FP_TRY(FP_PUSH(arena, starts, first));
    while (known.size < last) {
        uint64_t step = known.size < 8 ? 1 : known.size / 8;
        sample next = {step < last - known.size ? known.size + step : last};

        FP_TRY(decide(context, next.size, &next.digest));
        while (known.digest != next.digest) {
            FP_TRY(bisect(decide, context, &known, next));
            FP_TRY(FP_PUSH(arena, starts, known.size));
        }
        known = next;
    }
    return FP_OK;
}
