/* Kinds that are priced as the group of their parts: all of the arithmetic, but only the traffic at
 * the boundary, and one launch. */
#include "cost/families/family.h"

enum { TRANSCENDENTAL = FP_TRANSCENDENTAL_FLOPS };

typedef struct {
    int per_input, per_result;
    /* An optional operand that adds one per result element, or 0. */
    uint32_t bias_slot;
} parts;

static const parts parts_of[FP_OP_COUNT] = {
    [FP_OP_HARD_SWISH] = {0, 2 + 1},                                   /* hard_sigmoid, mul */
    [FP_OP_MISH] = {0, 2 * TRANSCENDENTAL + 1},                        /* softplus, tanh, mul */
    [FP_OP_SOFTSIGN] = {0, 3},                                         /* abs, add, div */
    [FP_OP_QUICK_GELU] = {0, TRANSCENDENTAL + 2},                      /* mul, sigmoid, mul */
    [FP_OP_BIAS_GELU] = {0, 1 + TRANSCENDENTAL + 4},                   /* add, gelu */
    [FP_OP_SWIGLU] = {0, TRANSCENDENTAL + 1 + 1},                      /* silu, mul */
    [FP_OP_REDUCE_L1] = {2, 0},                                        /* abs, sum */
    [FP_OP_REDUCE_L2] = {2, 1},                                        /* sqr, sum, sqrt */
    [FP_OP_REDUCE_SUM_SQUARE] = {2, 0},                                /* sqr, sum */
    [FP_OP_REDUCE_LOG_SUM] = {1, TRANSCENDENTAL},                      /* sum, log */
    [FP_OP_REDUCE_LOG_SUM_EXP] = {TRANSCENDENTAL + 1, TRANSCENDENTAL}, /* exp, sum, log */
    [FP_OP_REDUCE_VARIANCE] = {4, 0},                                  /* mean, sub, sqr, mean */
    [FP_OP_DYNAMIC_QUANTIZE] = {2, 2},                                 /* min, max, quantize */
    [FP_OP_QLINEAR_BINARY] = {0, 2 + 2 + 1 + 2}, /* dequantize twice, the op, quantize */
    [FP_OP_ADD_LAYER_NORM] = {0, 1 + 7, .bias_slot = 4},
    [FP_OP_ADD_RMS_NORM] = {0, 1 + 4, .bias_slot = 3},
};

fp_formula fp_family_composite(fp_exprs *x, const fp_node_view *n)
{
    const parts *of = &parts_of[n->op];

    if (of->per_input == 0 && of->per_result == 0)
        return fp_uncounted("no formula for this operator");

    bool has_bias = of->bias_slot && fp_view_has(n, of->bias_slot);
    fp_expr flops = fp_add(x, fp_per_input(x, n, of->per_input),
                           fp_per_result(x, n, of->per_result + has_bias));

    return fp_kernel_formula(x, n, flops, FP_LAUNCH_NS);
}
