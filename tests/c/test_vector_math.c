/* The kernels' elementary functions against libm in double. It is built for each instruction set.
 *
 * FUSEPLAN_EVERY_FLOAT=1 tries all 2^32 floats, and not a sample. */
#include "support.h"

#include <float.h>
#include <stdio.h>

#include "backends/cpu/runtime/launch.h"

#include "backends/cpu/runtime/target.h"

#include "backends/cpu/runtime/vectors.h"

#include "backends/cpu/runtime/reductions.h"

#include "backends/cpu/runtime/functions.h"

#include "backends/cpu/runtime/matrices.h"

typedef void vector_function(const float *from, float *to);

#define OVER_FLOATS(function)                                                                      \
    static void over_##function(const float *from, float *to)                                      \
    {                                                                                              \
        store_f32(to, 1, LANES, function(load_f32(from, 1, LANES)));                               \
    }

OVER_FLOATS(vexp)
OVER_FLOATS(decay)
OVER_FLOATS(vexpm1)
OVER_FLOATS(vlog)
OVER_FLOATS(vsigmoid)
OVER_FLOATS(vtanh)
OVER_FLOATS(verf)
OVER_FLOATS(vsin)
OVER_FLOATS(vcos)
OVER_FLOATS(nearest)
OVER_FLOATS(round_down)
OVER_FLOATS(square_root)

END_OF_KERNELS

typedef struct {
    vector_function *ours;
    double (*exact)(double);
    double units;      /* of error, in the last place */
    float zero_below;  /* there, the result may be 0 in place of a tiny number */
    float most_input;  /* there is no promise beyond it */
    float most_result; /* in magnitude */
} promise;

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double units_off(float found, double exact)
{
    float rounded = (float)exact;

    if (isnan(exact) || isnan(found))
        return isnan(exact) && isnan(found) ? 0 : INFINITY;
    if (signbit(found) != signbit(rounded) || (exact == 0 && found != 0))
        return INFINITY;
    if (isinf(rounded) || isinf(found))
        return found == rounded ? 0 : INFINITY;
    return ldexp(fabs(found - exact), FLT_MANT_DIG - 1 - ilogb(fmax(fabs(exact), FLT_MIN)));
}

/* Returns the largest error. */
static double check_vector(const promise *p, const float inputs[LANES])
{
    float results[LANES];
    double worst = 0;

    p->ours(inputs, results);
    for (int lane = 0; lane < LANES; lane++) {
        float x = inputs[lane], found = results[lane];

        if (x > p->most_input || (x < p->zero_below && found == 0))
            continue;

        double error = units_off(found, p->exact(x));

        if (error > p->units || fabsf(found) > p->most_result)
            fail_msg("%a gives %a, not %a: %g units off", x, found, p->exact(x), error);
        worst = fmax(worst, error);
    }
    return worst;
}

static void keeps_its_promise(void **state)
{
    /* Each is tried with either sign, and with its neighbours. */
    static const float edges[] = {
        0,           INFINITY,  NAN,     FLT_MIN, FLT_MAX,      0.5F,        1,
        1.5F,        2.5F,      3.9F,    9,       87,           88,          88.7228F,
        89,          104,       0x1p22F, 0x1p23F, 0.707106769F, 1.57079637F, 3.14159274F,
        252.898209F, FAR_ANGLE,
    };
    const promise *p = *state;
    uint64_t stride = getenv("FUSEPLAN_EVERY_FLOAT") ? 1 : 16381;
    float inputs[LANES];
    double worst = 0;

    for (size_t i = 0; i < 2 * FP_COUNT_OF(edges); i++) {
        float edge = i % 2 ? -edges[i / 2] : edges[i / 2];

        for (int lane = 0; lane < LANES; lane++)
            inputs[lane] = lane % 2 ? nextafterf(edge, lane == 1 ? INFINITY : -INFINITY) : edge;
        check_vector(p, inputs);
    }
    for (uint64_t pattern = 0; pattern <= UINT32_MAX;) {
        for (int lane = 0; lane < LANES; lane++, pattern += stride)
            memcpy(&inputs[lane], &(uint32_t){(uint32_t)pattern}, sizeof(float));
        worst = fmax(worst, check_vector(p, inputs));
    }
    print_message("%s: within %.2f units\n", INSTRUCTIONS, worst);
}

#define PROMISE(function, ...)                                                                     \
    {                                                                                              \
        .name = #function, .test_func = keeps_its_promise,                                         \
        .initial_state = &(promise){over_##function, __VA_ARGS__},                                 \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROMISE(vexp, exp, 3, -INFINITY, INFINITY, INFINITY),
        PROMISE(decay, exp, 3, -INFINITY, 0, 1),
        PROMISE(vexpm1, expm1, 2, -INFINITY, 0, 1),
        PROMISE(vlog, log, 3, -INFINITY, INFINITY, INFINITY),
        PROMISE(vsigmoid, sigmoid, 4, -88.7228F, INFINITY, 1),
        PROMISE(vtanh, tanh, 7, -INFINITY, INFINITY, 1),
        PROMISE(verf, erf, 12, -INFINITY, INFINITY, 1),
        PROMISE(vsin, sin, 2, -INFINITY, INFINITY, 1),
        PROMISE(vcos, cos, 2, -INFINITY, INFINITY, 1),
        PROMISE(nearest, nearbyint, 0, -INFINITY, INFINITY, INFINITY),
        PROMISE(round_down, floor, 0, -INFINITY, INFINITY, INFINITY),
        PROMISE(square_root, sqrt, 0.5, -INFINITY, INFINITY, INFINITY),
    };

    if (!CPU_HAS_THEM) {
        puts("This CPU lacks " INSTRUCTIONS ", so those functions were only compiled.");
        return 0;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
