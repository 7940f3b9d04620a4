/* A matmul that expands its quantised weights as it reads them. Both patterns build on the fusions
 * that take a Transpose and a bias. */
#include <math.h>

#include "fusion/guard.h"

enum { DEQUANTISED_PRODUCT = FP_ROOT, DEQUANTISED, NF4_PRODUCT };

static const fp_rule rules[] = {
    FP_RULE(DEQUANTISED_PRODUCT, MATMUL, FP_ANY, DEQUANTISED),
    FP_RULE(DEQUANTISED_PRODUCT, FUSED_LINEAR, FP_ANY, DEQUANTISED),
    FP_RULE(DEQUANTISED, DEQUANTIZE, FP_ANY),
    FP_RULE(NF4_PRODUCT, MATMUL, FP_ANY),
};

/* Sketches `op` in place of the product of `role`, with its left operand and its sizes. */
static fp_refusal start_sketch(fp_match *m, int role, fp_op op, fp_sketch **sketch)
{
    const fp_node *product = m->nodes[role];
    const fp_matmul_params *given = product->params;
    const fp_type *weights = fp_tensor_at(m, product->inputs[1])->type;
    fp_any_params params = fp_default_params(op);

    if (weights->rank != 2 || given->trans_a || given->trans_batch_a || given->trans_batch_b ||
        given->alpha != 1 || given->activation != FP_OP_OPAQUE)
        return FP_IGNORE;
    if (!fp_as_int(m->x, weights->dims[given->trans_b], &params.qmatmul_params.k) ||
        !fp_as_int(m->x, weights->dims[!given->trans_b], &params.qmatmul_params.n))
        return FP_REFUSE(UNPROVEN_DIM, product->inputs[1], "has sizes that are not constant");
    *sketch = fp_sketch_from(m, role);
    (*sketch)->op = op;
    (*sketch)->params = params;
    (*sketch)->operand_count = 1;
    return FP_ACCEPT;
}

/* ---- DequantizeLinear ------------------------------------------------------------------------ */

static fp_refusal take_bias(fp_match *m, fp_sketch *sketch)
{
    enum { LINEAR_BIAS = 2, LINEAR_RESIDUAL, QMATMUL_BIAS = 5 };
    const fp_node *product = m->nodes[DEQUANTISED_PRODUCT];
    uint32_t bias = fp_operand(product, LINEAR_BIAS);
    const fp_type *result = fp_role_type(m, DEQUANTISED_PRODUCT);

    if (fp_operand(product, LINEAR_RESIDUAL) != FP_NONE)
        return FP_IGNORE;
    if (bias == FP_NONE)
        return FP_ACCEPT;
    if (((const fp_matmul_params *)product->params)->beta != 1 || result->rank < 1)
        return FP_IGNORE;
    fp_set_vector_operand(m, sketch, QMATMUL_BIAS, bias);
    return fp_check_lies_along(m, bias, result, 1U << (result->rank - 1));
}

static fp_refusal guard_dequantize(fp_match *m)
{
    const fp_node *dequantize = m->nodes[DEQUANTISED];
    const fp_quantize_params *given = dequantize->params;
    fp_sketch *sketch;

    FP_REQUIRE(start_sketch(m, DEQUANTISED_PRODUCT, FP_OP_QMATMUL, &sketch));

    fp_qmatmul_params *params = &sketch->params.qmatmul_params;

    params->unpacked = true;
    params->trans_b = ((const fp_matmul_params *)m->nodes[DEQUANTISED_PRODUCT]->params)->trans_b;
    params->bits = fp_dtype_bits(fp_tensor_at(m, dequantize->inputs[0])->type->dtype);
    params->axis = given->axis;
    params->block_size = given->block_size;
    for (uint32_t slot = 0; slot < dequantize->operand_count; slot++)
        fp_set_operand(sketch, 1 + slot, dequantize->inputs[slot]);
    return take_bias(m, sketch);
}

const fp_pattern fp_pattern_dequantize_matmul = {"dequantize_matmul", FP_RULES(rules),
                                                 DEQUANTISED_PRODUCT, guard_dequantize};

/* ---- NF4. Each step keeps the elements in order, so the views between them do not matter. ---- */

enum { NIBBLE_BITS = 4, CODE_COUNT = 1 << NIBBLE_BITS, MAX_VIEWS = 4 };

/* The 4-bit NormalFloat levels (Dettmers et al., "QLoRA", 2023, appendix E). */
static const double nf4_codes[CODE_COUNT] = {
    -1.0,       -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0,
    0.07958030, 0.16093020, 0.24611230,  0.33791524,  0.44070983,  0.56261700,  0.72295684,  1.0,
};

static bool holds_any_byte(fp_dtype dtype)
{
    return dtype == FP_DTYPE_U8 || (fp_dtype_is_integral(dtype) && fp_dtype_bits(dtype) > 8);
}

/* Takes in the reshapes, and the casts that no byte would notice, that lead to `tensor`. */
static uint32_t source_of(fp_match *m, uint32_t tensor)
{
    for (int step = 0; step < MAX_VIEWS; step++) {
        const fp_node *node = fp_made_by(m, tensor, FP_OP_RESHAPE);

        if (!node && holds_any_byte(fp_tensor_at(m, tensor)->type->dtype))
            node = fp_made_by(m, tensor, FP_OP_CAST);
        if (!node || (node->op == FP_OP_CAST &&
                      !fp_dtype_is_integral(fp_input(m->graph, node, 0)->type->dtype)))
            break;
        fp_include(m, fp_tensor_at(m, tensor)->producer);
        tensor = node->inputs[0];
    }
    return tensor;
}

/* The same, and then the node behind those, if it is an `op`; else NULL. */
static const fp_node *take(fp_match *m, uint32_t tensor, fp_op op)
{
    uint32_t source = source_of(m, tensor);
    const fp_node *node = fp_made_by(m, source, op);

    if (node)
        fp_include(m, fp_tensor_at(m, source)->producer);
    return node;
}

/* If `*tensor` is `op` of some integers and `number`, takes that in and moves to those integers. */
static bool undo(fp_match *m, uint32_t *tensor, fp_op op, int64_t number)
{
    uint32_t source = source_of(m, *tensor);
    const fp_node *node = fp_made_by(m, source, op);

    if (!node || !holds_any_byte(fp_tensor_at(m, source)->type->dtype) ||
        (op == FP_OP_BIT_SHIFT &&
         ((const fp_shift_params *)node->params)->direction != FP_SHIFT_RIGHT))
        return false;
    for (uint32_t slot = fp_op_is(op, FP_TRAIT_COMMUTES) ? 0 : 1; slot < 2; slot++) {
        int64_t found;

        if (!fp_known_int(m->x, fp_input(m->graph, node, slot), &found) || found != number)
            continue;
        fp_include(m, fp_tensor_at(m, source)->producer);
        fp_absorb(m, node->inputs[slot]);
        *tensor = node->inputs[!slot];
        return true;
    }
    return false;
}

typedef enum { NO_NIBBLE, LOW_NIBBLE, HIGH_NIBBLE } nibble;

static nibble read_nibble(fp_match *m, uint32_t tensor, uint32_t *bytes)
{
    bool masked = undo(m, &tensor, FP_OP_BITWISE_AND, CODE_COUNT - 1) ||
                  undo(m, &tensor, FP_OP_REM, CODE_COUNT);
    bool shifted =
        undo(m, &tensor, FP_OP_BIT_SHIFT, NIBBLE_BITS) || undo(m, &tensor, FP_OP_DIV, CODE_COUNT);

    *bytes = source_of(m, tensor);
    if (fp_tensor_at(m, *bytes)->type->dtype != FP_DTYPE_U8)
        return NO_NIBBLE;
    if (shifted)
        return HIGH_NIBBLE;
    return masked ? LOW_NIBBLE : NO_NIBBLE;
}

/* Finds the bytes whose halves, the high one first, are the `indices`. */
static fp_refusal read_unpacking(fp_match *m, uint32_t indices, uint32_t *packed)
{
    const fp_node *concat = take(m, indices, FP_OP_CONCAT);
    uint32_t other;

    if (!concat || concat->operand_count != 2)
        return FP_IGNORE;

    nibble first = read_nibble(m, concat->inputs[0], packed);
    nibble second = read_nibble(m, concat->inputs[1], &other);
    const fp_type *half = fp_tensor_at(m, concat->inputs[0])->type;
    int axis = fp_resolve_axis(((const fp_axis_params *)concat->params)->axis, half->rank);

    if (first == NO_NIBBLE || second == NO_NIBBLE || axis < 0)
        return FP_IGNORE;
    if (other != *packed)
        return FP_REFUSE(OPERAND, other, "is not the tensor that the first half is unpacked from");
    if (first != HIGH_NIBBLE || second != LOW_NIBBLE ||
        fp_dims_product(m->x, half, axis, half->rank) != FP_ONE)
        return FP_REFUSE(LAYOUT, concat->outputs[0],
                         "does not list each byte's high half and then its low half");
    return FP_ACCEPT;
}

static fp_refusal check_codes(fp_match *m, uint32_t table)
{
    const fp_tensor *tensor = fp_tensor_at(m, table);

    if (tensor->role == FP_ROLE_OVERRIDABLE)
        return FP_REFUSE(OVERRIDABLE, table, "is also a graph input, so its codes may change");
    for (uint32_t i = 0; i < CODE_COUNT; i++) {
        double code, expected = fp_dtype_round(tensor->type->dtype, nf4_codes[i]);

        if (!fp_known_element(m->x, tensor, i, &code) ||
            !(fabs(code - expected) <= 1e-5 * fabs(expected)))
            return FP_REFUSE(CONSTANT, table, "is not the table of the 16 NF4 codes");
    }
    fp_absorb(m, table);
    return FP_ACCEPT;
}

/* One scale for each row of `blocks`, whose length is the block size. */
static fp_refusal read_blocks(const fp_match *m, uint32_t blocks, uint32_t absmax, int64_t *size)
{
    fp_type expected = *fp_tensor_at(m, blocks)->type;

    if (!fp_as_int(m->x, fp_dim(&expected, -1), size))
        return FP_REFUSE(UNPROVEN_DIM, blocks, "has a block size that is not constant");
    expected.dims[expected.rank - 1] = FP_ONE;
    return fp_check_same_shape(m, absmax, &expected);
}

/* The product's operand that the variant names holds the codes, and the other their scales. */
static fp_refusal guard_nf4(fp_match *m)
{
    const fp_node *product = m->nodes[NF4_PRODUCT];
    const fp_node *scaled = take(m, product->inputs[1], FP_OP_MUL);
    const fp_node *lookup = scaled ? take(m, scaled->inputs[m->variant], FP_OP_INDEX_SELECT) : NULL;
    fp_type table = {.rank = 1, .dims = {FP_SMALL(CODE_COUNT)}};
    fp_sketch *sketch;
    uint32_t packed;

    if (!lookup || !fp_same_shape(fp_tensor_at(m, lookup->inputs[0])->type, &table))
        return FP_IGNORE;

    uint32_t absmax = scaled->inputs[!m->variant];

    FP_REQUIRE(read_unpacking(m, lookup->inputs[1], &packed));
    FP_REQUIRE(check_codes(m, lookup->inputs[0]));
    FP_REQUIRE(start_sketch(m, NF4_PRODUCT, FP_OP_NF4_MATMUL, &sketch));
    if (!((const fp_matmul_params *)product->params)->trans_b)
        return FP_REFUSE(LAYOUT, product->inputs[1], "has its blocks along n, not along k");
    fp_set_vector_operand(m, sketch, 1, packed);
    fp_set_vector_operand(m, sketch, 2, absmax);
    return read_blocks(m, scaled->inputs[m->variant], absmax,
                       &sketch->params.qmatmul_params.block_size);
}

const fp_pattern fp_pattern_nf4_matmul = {"nf4_matmul", FP_RULES(rules), NF4_PRODUCT, guard_nf4,
                                          .variants = 2};
