/* A matmul that adds a bias, applies an activation or adds a residual before it writes. Each step
 * builds on the fusion of the one before, so a Gemm and a MatMul with an Add are alike. */
#include "fusion/guard.h"

enum {
    PLAIN_SUM = FP_ROOT,
    BIASED_SUM,
    PLAIN_ACTIVATED,
    BIASED_ACTIVATED,
    PLAIN_VIEW,
    BIASED_VIEW,
    PLAIN,
    BIASED,
    ADDEND,
};

enum { BIAS_SLOT = 2, RESIDUAL_SLOT = 3 };

static const fp_rule rules[] = {
    FP_RULE(PLAIN_SUM, ADD, PLAIN_VIEW, ADDEND),
    FP_RULE(BIASED_SUM, ADD, BIASED_VIEW, ADDEND),
    FP_ACTIVATION(PLAIN_ACTIVATED, PLAIN_VIEW),
    FP_ACTIVATION(BIASED_ACTIVATED, BIASED_VIEW),
    /* Exporters flatten the batch for a Gemm, and restore it afterwards. */
    FP_ALIAS(PLAIN_VIEW, PLAIN),
    FP_RULE(PLAIN_VIEW, RESHAPE, PLAIN),
    FP_ALIAS(BIASED_VIEW, BIASED),
    FP_RULE(BIASED_VIEW, RESHAPE, BIASED),
    FP_RULE(PLAIN, MATMUL, FP_ANY),
    FP_RULE(BIASED, FUSED_LINEAR, FP_ANY),
};

static int product_role(const fp_match *m)
{
    return fp_has(m, PLAIN) ? PLAIN : BIASED;
}

/* The product as the epilogue sees it. */
static const fp_type *seen_type(const fp_match *m)
{
    return fp_role_type(m, fp_has(m, PLAIN) ? PLAIN_VIEW : BIASED_VIEW);
}

static fp_refusal start_sketch(fp_match *m, fp_sketch **sketch)
{
    const fp_node *product = m->nodes[product_role(m)];
    const fp_matmul_params *params = product->params;

    /* The kernel's order is fixed: bias, then activation or residual. */
    if (params->activation != FP_OP_OPAQUE || fp_operand(product, RESIDUAL_SLOT) != FP_NONE)
        return FP_IGNORE;
    FP_REQUIRE(fp_check_known_shape(m, product->outputs[0]));
    *sketch = fp_sketch_from(m, product_role(m));
    (*sketch)->op = FP_OP_FUSED_LINEAR;
    return FP_ACCEPT;
}

/* Whether the addend has one row, as a bias does, or many, as a residual does. */
static bool addend_is_row(const fp_match *m)
{
    const fp_type *addend = fp_role_type(m, ADDEND);

    return addend->rank <= 1 || fp_dims_product(m->x, addend, 0, addend->rank - 1) == FP_ONE;
}

static fp_refusal guard_bias(fp_match *m)
{
    const fp_type *seen = seen_type(m);
    uint32_t bias = m->values[ADDEND], right = m->nodes[PLAIN]->inputs[1];
    fp_sketch *sketch;

    if (!addend_is_row(m))
        return FP_IGNORE;
    FP_REQUIRE(start_sketch(m, &sketch));
    if (fp_tensor_at(m, right)->type->rank < 2 || seen->rank < 1)
        return FP_REFUSE(RANK, right, "is a vector, so the product has no columns for a bias");
    if (fp_dim(seen, -1) != fp_dim(fp_role_type(m, PLAIN), -1))
        return FP_REFUSE(BROADCAST, bias, "is added after a reshape that regroups the columns");
    FP_REQUIRE(fp_check_lies_along(m, bias, seen, 1U << (seen->rank - 1)));
    fp_set_operand(sketch, BIAS_SLOT, bias);
    sketch->params.matmul_params.beta = 1;
    return FP_ACCEPT;
}

static fp_refusal guard_residual(fp_match *m)
{
    bool is_bias = fp_has(m, PLAIN) && addend_is_row(m) &&
                   fp_tensor_at(m, m->nodes[PLAIN]->inputs[1])->type->rank >= 2;
    fp_sketch *sketch;

    if (is_bias)
        return FP_IGNORE;
    FP_REQUIRE(start_sketch(m, &sketch));
    FP_REQUIRE(fp_check_same_shape(m, m->values[ADDEND], seen_type(m)));
    fp_set_operand(sketch, RESIDUAL_SLOT, m->values[ADDEND]);
    return FP_ACCEPT;
}

static fp_refusal guard_activation(fp_match *m)
{
    fp_sketch *sketch;

    FP_REQUIRE(start_sketch(m, &sketch));

    fp_matmul_params *params = &sketch->params.matmul_params;

    return fp_read_activation(m, fp_has(m, PLAIN) ? PLAIN_ACTIVATED : BIASED_ACTIVATED,
                              &params->activation, &params->activation_params);
}

const fp_pattern fp_pattern_matmul_bias = {"matmul_bias", FP_RULES(rules), PLAIN_SUM, guard_bias};

const fp_pattern fp_pattern_matmul_residual = {"matmul_residual", FP_RULES(rules), PLAIN_SUM,
                                               guard_residual};

const fp_pattern fp_pattern_matmul_bias_residual = {"matmul_bias_residual", FP_RULES(rules),
                                                    BIASED_SUM, guard_residual};

const fp_pattern fp_pattern_matmul_activation = {"matmul_activation", FP_RULES(rules),
                                                 PLAIN_ACTIVATED, guard_activation};

const fp_pattern fp_pattern_matmul_bias_activation = {"matmul_bias_activation", FP_RULES(rules),
                                                      BIASED_ACTIVATED, guard_activation};
