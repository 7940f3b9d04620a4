/* The kernels' f16 and bf16 against the IR's own. It is built for each instruction set. */
#include "support.h"

#include <stdio.h>

#include "ir/dtype.h"

#include "backends/cpu/runtime/launch.h"

#include "backends/cpu/runtime/target.h"

#include "backends/cpu/runtime/vectors.h"

#include "backends/cpu/runtime/functions.h"

#include "backends/cpu/runtime/halves.h"

static void store(fp_dtype dtype, uint16_t *to, int64_t step, int n, const float from[LANES])
{
    f32v x = load_f32(from, 1, LANES);

    if (dtype == FP_DTYPE_F16)
        store_f16(to, step, n, round_to_f16(x));
    else
        store_bf16(to, step, n, round_to_bf16(x));
}

static void load(fp_dtype dtype, const uint16_t *from, int64_t step, int n, float to[LANES])
{
    store_f32(to, 1, LANES,
              dtype == FP_DTYPE_F16 ? load_f16(from, step, n) : load_bf16(from, step, n));
}

END_OF_KERNELS

static const fp_dtype dtypes[] = {FP_DTYPE_F16, FP_DTYPE_BF16};

static void check_rounding(fp_dtype dtype, const float inputs[LANES])
{
    uint16_t bits[LANES];
    float results[LANES];

    store(dtype, bits, 1, LANES, inputs);
    load(dtype, bits, 1, LANES, results);
    for (int lane = 0; lane < LANES; lane++) {
        float x = inputs[lane], found = results[lane], exact = (float)fp_dtype_round(dtype, x);

        if (isnan(x) ? !isnan(found)
                     : found != exact || !signbit(found) != !signbit(x) ||
                           bits[lane] != fp_dtype_encode(dtype, x))
            fail_msg("%a as %s is %a, not %a", x, fp_dtype_name(dtype), found, exact);
    }
}

/* Every number of either dtype, each tie between two, and the floats on both sides of those. */
static void rounds_to_the_nearest_even(void **state)
{
    (void)state;
    for (uint64_t pattern = 0; pattern <= UINT32_MAX; pattern += 1 << 12) {
        float inputs[LANES];

        for (uint32_t lane = 0; lane < LANES; lane++)
            memcpy(&inputs[lane], &(uint32_t){(uint32_t)pattern + lane % 3 - 1}, sizeof(float));
        check_rounding(FP_DTYPE_F16, inputs);
        if (pattern % (1 << 15) == 0)
            check_rounding(FP_DTYPE_BF16, inputs);
    }
}

/* The block ends with the last element, so that a sanitizer sees a step too far. */
static void check_access(fp_dtype dtype, int step, int n)
{
    int span = abs(step) * (n - 1), first = step < 0 ? span : 0;
    uint16_t *block = calloc((size_t)span + 1, sizeof *block);
    float inputs[LANES], results[LANES];

    assert_non_null(block);
    for (int lane = 0; lane < LANES; lane++)
        inputs[lane] = (float)(1 + (step ? lane : 0));
    store(dtype, block + first, step, n, inputs);
    load(dtype, block + first, step, n, results);
    assert_memory_equal(results, inputs, (size_t)n * sizeof(float));
    for (int at = 0; step && at <= span; at++)
        assert_int_equal(block[at],
                         at % step ? 0 : fp_dtype_encode(dtype, inputs[(at - first) / step]));
    free(block);
}

static void touches_only_its_own_elements(void **state)
{
    (void)state;
    for (size_t i = 0; i < FP_COUNT_OF(dtypes); i++)
        for (int step = -2; step <= 3; step++)
            for (int n = 1; n <= LANES; n++)
                check_access(dtypes[i], step, n);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounds_to_the_nearest_even),
        cmocka_unit_test(touches_only_its_own_elements),
    };

    if (!CPU_HAS_THEM) {
        puts("This CPU lacks " INSTRUCTIONS ", so those functions were only compiled.");
        return 0;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
