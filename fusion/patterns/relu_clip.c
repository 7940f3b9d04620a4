/* A Relu and a Clip, in either order, are one Clip with other bounds (L20). */
#include <math.h>

#include "fusion/guard.h"

enum { RESULT = FP_ROOT, RECTIFIED, CLIPPED, X };

static const fp_rule rules[] = {
    FP_RULE(RESULT, CLAMP, RECTIFIED),
    FP_RULE(RESULT, RELU, CLIPPED),
    FP_RULE(RECTIFIED, RELU, X),
    FP_RULE(CLIPPED, CLAMP, X),
};

static fp_refusal guard(fp_match *m)
{
    bool relu_is_last = fp_has(m, CLIPPED);
    int clip = relu_is_last ? CLIPPED : RESULT;
    fp_op op;
    fp_reals bounds;

    FP_REQUIRE(fp_read_activation(m, clip, &op, &bounds));
    FP_REQUIRE(fp_check_maps_floats(m, m->values[X]));

    double low = bounds.items[0], high = bounds.items[1];

    if (isnan(low) || isnan(high))
        return FP_REFUSE(CLIP_BOUNDS, m->values[clip], "has a bound that is NaN");
    /* The new Clip reads its bounds as the old one did. */
    m->counts.absorbed = 0;
    if (relu_is_last)
        high = fmax(high, 0);
    FP_SKETCH(m, RELU_CLIP, m->values[X])->params.bounds_params =
        (fp_bounds_params){fmin(fmax(low, 0), high), high};
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_relu_clip = {"relu_clip", FP_RULES(rules), .guard = guard};
