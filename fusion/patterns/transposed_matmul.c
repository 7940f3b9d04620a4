/* A matmul that reads an operand transposed, instead of a transposed copy of it (L9). */
#include "fusion/guard.h"

enum { PRODUCT = FP_ROOT };
enum { LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT };

static const fp_rule rules[] = {
    FP_RULE(PRODUCT, MATMUL, FP_ANY),
    FP_RULE(PRODUCT, FUSED_LINEAR, FP_ANY),
};

static fp_refusal absorb_transpose(fp_match *m, fp_sketch *sketch, uint32_t slot, bool *flag)
{
    uint32_t operand = sketch->operands[slot];
    const fp_node *transpose = fp_made_by(m, operand, FP_OP_TRANSPOSE);
    int rank = fp_tensor_at(m, operand)->type->rank;
    int perm[FP_MAX_RANK];

    if (!transpose || rank < 2 || !fp_permutation(m->graph, transpose, perm))
        return FP_IGNORE;
    fp_include(m, fp_tensor_at(m, operand)->producer);
    for (int axis = 0; axis < rank; axis++)
        if (perm[axis] != (axis < rank - 2 ? axis : 2 * rank - 3 - axis))
            return FP_REFUSE(RANK, operand, "is transposed by more than its last two axes");
    fp_set_operand(sketch, slot, transpose->inputs[0]);
    *flag = !*flag;
    return FP_ACCEPT;
}

static fp_refusal guard(fp_match *m)
{
    const fp_node *product = m->nodes[PRODUCT];
    const fp_matmul_params *given = product->params;
    int sides = m->variant + 1;

    if (m->nested[PRODUCT] || given->trans_batch_a || given->trans_batch_b ||
        ((sides & LEFT) && !fp_made_by(m, product->inputs[0], FP_OP_TRANSPOSE)) ||
        ((sides & RIGHT) && !fp_made_by(m, product->inputs[1], FP_OP_TRANSPOSE)))
        return FP_IGNORE;

    fp_sketch *sketch = fp_sketch_from(m, PRODUCT);

    if (sides & LEFT)
        FP_REQUIRE(absorb_transpose(m, sketch, 0, &sketch->params.matmul_params.trans_a));
    if (sides & RIGHT)
        FP_REQUIRE(absorb_transpose(m, sketch, 1, &sketch->params.matmul_params.trans_b));
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_transposed_matmul = {"transposed_matmul", FP_RULES(rules),
                                                 .guard = guard, .variants = BOTH};
