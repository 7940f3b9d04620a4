/* A bias and an activation, for when no contraction before them can take them in. */
#include "fusion/guard.h"

enum { ACTIVATED = FP_ROOT, SUM, X, BIAS };

static const fp_rule rules[] = {
    FP_ACTIVATION(ACTIVATED, SUM),
    FP_RULE(SUM, ADD, X, BIAS),
};

static int count_long_axes(const fp_type *type)
{
    int count = 0;

    for (int axis = 0; axis < type->rank; axis++)
        count += type->dims[axis] != FP_ONE;
    return count;
}

static fp_refusal guard(fp_match *m)
{
    const fp_tensor *x = fp_tensor_at(m, m->values[X]), *bias = fp_tensor_at(m, m->values[BIAS]);
    fp_op activation;
    fp_reals numbers;

    /* A bias runs along one axis, such as columns or channels. Of two such, it is the stored one.
     */
    if (count_long_axes(bias->type) != 1 || x->stage != FP_STAGE_DATA ||
        (count_long_axes(x->type) <= 1 && bias->stage == FP_STAGE_DATA))
        return FP_IGNORE;
    FP_REQUIRE(fp_check_known_shape(m, m->values[X]));
    FP_REQUIRE(fp_check_lies_along(m, m->values[BIAS], x->type, fp_axes_from(0, x->type->rank)));
    return fp_read_activation(m, ACTIVATED, &activation, &numbers);
}

const fp_pattern fp_pattern_bias_activation = {"bias_activation", FP_RULES(rules), .guard = guard};
