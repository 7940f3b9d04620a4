#include "cost/families/family.h"

static fp_formula fp_family_none(fp_exprs *x, const fp_node_view *n)
{
    (void)x;
    return fp_uncounted(n->op == FP_OP_OPAQUE ? "unknown operator"
                                              : "no formula for this operator");
}

/* A view shows no bodies: the pricer costs them. */
static fp_formula fp_family_body(fp_exprs *x, const fp_node_view *n)
{
    (void)x;
    (void)n;
    return fp_uncounted("it costs what its bodies do");
}

/* A kind whose family has no function fails the build here. */
static const struct {
    const char *name;
    fp_family *formula;
} family_of[FP_OP_COUNT] = {
#define FP_OP(id, name, fewest, most, data, params, shape, family, traits)                         \
    {#family, fp_family_##family},
#include "ir/ops.def"
#undef FP_OP
};

fp_formula fp_default_formula(fp_exprs *x, const fp_node_view *n)
{
    return family_of[n->op].formula(x, n);
}

const char *fp_family_name(fp_op op)
{
    return family_of[op].name;
}

fp_expr fp_activation_flops(fp_exprs *x, const fp_node_view *n, fp_op activation, fp_family *count)
{
    if (activation == FP_OP_OPAQUE)
        return FP_NOUGHT;
    if (!fp_op_is(activation, FP_TRAIT_MAP))
        return FP_UNKNOWN;

    fp_any_params params = fp_default_params(activation);
    fp_operand_view result = {fp_view_result(n)};

    return count(x, &(fp_node_view){activation, &params, &result, &result, 1, 1}).flops;
}
