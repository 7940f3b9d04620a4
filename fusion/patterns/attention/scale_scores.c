/* (a q) (b k) becomes (q k) ab: one pass over the scores instead of one over each operand. That is
 * cheaper only for short sequences, and the planner's prices decide. */
#include <math.h>

#include "fusion/patterns/attention/scores.h"

enum { PRODUCT = FP_ROOT, LEFT, RIGHT };

static const fp_rule rules[] = {
    FP_RULE(PRODUCT, MATMUL, LEFT, RIGHT), FP_RULE(LEFT, MUL, FP_ANY),  FP_RULE(LEFT, DIV, FP_ANY),
    FP_RULE(RIGHT, MUL, FP_ANY),           FP_RULE(RIGHT, DIV, FP_ANY),
};

static fp_refusal guard(fp_match *m)
{
    fp_dtype dtype = fp_role_type(m, PRODUCT)->dtype;
    uint32_t product = m->values[PRODUCT], constant = FP_NONE;
    double scale = 1;

    if (m->nested[PRODUCT] || m->nested[LEFT] || m->nested[RIGHT])
        return FP_IGNORE;

    fp_sketch *matmul = fp_sketch_from(m, PRODUCT);

    for (int role = LEFT; role <= RIGHT; role++) {
        const fp_node *node = m->nodes[role];
        uint32_t slot = fp_scaled_slot(m, node);
        double factor = 1;

        if (fp_read_scale(m, node, slot, &factor).reason != FP_ACCEPTED)
            return FP_IGNORE;
        fp_set_operand(matmul, (uint32_t)(role - LEFT), node->inputs[slot]);
        constant = node->inputs[!slot];
        scale *= factor;
    }
    if (fp_dtype_bits(dtype) < 32)
        return FP_REFUSE(NUMERICS, product, "could overflow its dtype if it were scaled later");
    if (!isnormal(fp_dtype_round(dtype, scale)))
        return FP_REFUSE(NUMERICS, product, "has scales whose product its dtype cannot hold");

    fp_sketch *mul = FP_SKETCH(m, MUL, product, constant);
    fp_type scalar = fp_tensor_type(dtype, 0, NULL);

    mul->types[1] = fp_intern_type(m->model, &scalar);
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_scale_scores = {"scale_scores", FP_RULES(rules), .guard = guard};
