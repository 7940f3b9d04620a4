/* The gradients of attention. With weights p = softmax(scale q k^T) and the result's gradient g:
 *
 *   dv = p^T g    ds = softmax_backward(p, g v^T)    dq = scale ds k    dk = scale ds^T q
 *
 * One gradient that computes p for itself becomes a kernel that never stores it. Gradients that
 * share a p become one group, which keeps ds and g v^T out of memory. */
#include <math.h>

#include "fusion/patterns/attention/block.h"
#include "fusion/patterns/attention/strides.h"

enum {
    GRADIENT = FP_SOFTMAX_ROLES_END,
    PRODUCT,
    FACTOR,  /* the operand that has the shape of the scores, or of their transpose */
    UPRIGHT, /* the same, before it is transposed */
    OF_SCORES,
    OF_WEIGHTS,
    WEIGHTS,
    SHARED_WEIGHTS,
};

enum { QUERY, KEY, VALUE, OF_RESULT, OPERAND_COUNT };
enum { MAX_READERS = 8 };

static const fp_rule rules[] = {
    FP_ALIAS(GRADIENT, PRODUCT),
    FP_RULE(GRADIENT, MUL, PRODUCT),
    FP_RULE(GRADIENT, DIV, PRODUCT),
    FP_RULE(PRODUCT, MATMUL, FACTOR),
    FP_RULE(PRODUCT, MATMUL, FP_ANY, FACTOR),
    FP_ALIAS(FACTOR, UPRIGHT),
    FP_RULE(FACTOR, TRANSPOSE, UPRIGHT),
    FP_ALIAS(UPRIGHT, FP_SOFTMAX),
    FP_ALIAS(UPRIGHT, OF_SCORES),
    FP_RULE(UPRIGHT, MUL, OF_SCORES),
    FP_RULE(UPRIGHT, DIV, OF_SCORES),
    FP_RULE(OF_SCORES, SOFTMAX_BACKWARD, WEIGHTS, OF_WEIGHTS),
    FP_RULE(OF_WEIGHTS, MATMUL, FP_ANY),
    FP_ALIAS(WEIGHTS, FP_SOFTMAX),
    FP_ALIAS(WEIGHTS, SHARED_WEIGHTS),
    FP_RULE(FP_SOFTMAX, SOFTMAX, FP_SCORES),
};

static bool is_over_keys(const fp_match *m)
{
    int rank = fp_role_type(m, OF_SCORES)->rank;

    return rank >= 2 &&
           fp_resolve_axis(((const fp_softmax_params *)m->nodes[OF_SCORES]->params)->axis, rank) ==
               rank - 1;
}

/* ---- One gradient, from the queries and keys ------------------------------------------------- */

/* The root's product, with the factor on the left, and with any scale after it in `alpha`. */
static fp_refusal read_gradient(fp_match *m, fp_product *product)
{
    const fp_node *scale = m->nodes[GRADIENT];
    double factor = 1;

    FP_REQUIRE(fp_read_product(m, m->nodes[PRODUCT], FP_RESULT, product));
    if (scale)
        FP_REQUIRE(fp_read_scale(m, scale, scale->inputs[0] != m->values[PRODUCT], &factor));
    product->alpha *= factor;
    if (product->sides[FP_LEFT].tensor != m->values[FACTOR])
        *product = fp_mirrored(product);
    return FP_ACCEPT;
}

/* Whether `factor` is just the value of `role`, times *scale. */
static bool is_upright(fp_match *m, fp_matrices factor, const fp_type *frame, int role,
                       double *scale)
{
    fp_heads seen;

    if (fp_trace_heads(m, &factor, frame, FP_TAKE_SCALES, &seen).reason != FP_ACCEPTED ||
        seen.tensor != m->values[role] || !fp_same_shape(&seen.type, frame) ||
        !fp_is_laid_out(m->x, &seen.type, NULL))
        return false;
    *scale = seen.scale;
    fp_take_heads(m, &seen);
    return true;
}

static fp_refusal read_forward(fp_match *m, fp_attention_block *block, fp_heads *operands)
{
    FP_REQUIRE(fp_read_block(m, m->values[FP_SCORES], block));

    fp_matrices keys = fp_transposed(block->product.sides[FP_RIGHT]);
    bool is_linear = block->scoring.softcap == 0 && block->scoring.floor == -INFINITY;

    for (uint32_t i = 0; i < block->scoring.mask_count; i++)
        is_linear &= fp_tensor_at(m, block->scoring.masks[i].tensor)->type->dtype != FP_DTYPE_BOOL;
    if (!is_linear && fp_has(m, OF_SCORES))
        return FP_REFUSE(MASK, m->values[FP_SCORES], "has a cap or a fill that its gradient skips");
    FP_REQUIRE(fp_trace_heads(m, &block->product.sides[FP_LEFT], &block->frame, FP_TAKE_SCALES,
                              &operands[QUERY]));
    return fp_trace_heads(m, &keys, &block->frame, FP_TAKE_SCALES, &operands[KEY]);
}

static fp_refusal sketch_of_values(fp_match *m, const fp_attention_block *block,
                                   const fp_product *gradient, fp_heads *operands)
{
    double scale = 1;

    if (!is_upright(m, fp_transposed(gradient->sides[FP_LEFT]), &block->frame, FP_SOFTMAX,
                    &scale) ||
        gradient->alpha != 1)
        return FP_IGNORE;
    FP_REQUIRE(
        fp_trace_heads(m, &gradient->sides[FP_RIGHT], &block->frame, 0, &operands[OF_RESULT]));

    /* This kernel needs only the shape of the values, which the graph may not have. */
    fp_type *values = &operands[VALUE].type;

    operands[VALUE] = operands[OF_RESULT];
    values->dims[values->rank - 2] = fp_dim(&block->frame, -1);
    fp_set_strides(&(fp_traversal){0}, values);
    return fp_sketch_block(m, block, FP_OP_FLASH_ATTN_BACKWARD_V, operands, OPERAND_COUNT);
}

static fp_refusal read_values(fp_match *m, const fp_type *frame, fp_heads *operands, double *scale)
{
    fp_product product;

    FP_REQUIRE(fp_read_product(m, m->nodes[OF_WEIGHTS], FP_RESULT, &product));
    FP_REQUIRE(fp_check_same_shape(m, m->values[OF_WEIGHTS], fp_role_type(m, WEIGHTS)));

    fp_matrices values = fp_transposed(product.sides[FP_RIGHT]);

    *scale *= product.alpha;
    FP_REQUIRE(fp_trace_heads(m, &values, frame, 0, &operands[VALUE]));
    return fp_trace_heads(m, &product.sides[FP_LEFT], frame, 0, &operands[OF_RESULT]);
}

static fp_refusal sketch_through_softmax(fp_match *m, const fp_attention_block *block,
                                         const fp_product *gradient, fp_heads *operands)
{
    const fp_matrices *factor = &gradient->sides[FP_LEFT];
    double scale = 1;
    bool of_queries = is_upright(m, *factor, &block->frame, OF_SCORES, &scale);
    const fp_heads *expected = &operands[of_queries ? KEY : QUERY];
    fp_heads other;

    if (!of_queries && !is_upright(m, fp_transposed(*factor), &block->frame, OF_SCORES, &scale))
        return FP_IGNORE;
    FP_REQUIRE(read_values(m, &block->frame, operands, &scale));
    FP_REQUIRE(
        fp_trace_heads(m, &gradient->sides[FP_RIGHT], &block->frame, FP_TAKE_SCALES, &other));
    fp_take_heads(m, &other);
    if (other.tensor != expected->tensor ||
        fp_intern_type(m->model, &other.type) != fp_intern_type(m->model, &expected->type))
        return FP_REFUSE(OPERAND, other.tensor, "is not the queries or keys that made the scores");
    FP_REQUIRE(fp_sketch_block(
        m, block, of_queries ? FP_OP_FLASH_ATTN_BACKWARD_Q : FP_OP_FLASH_ATTN_BACKWARD_K, operands,
        OPERAND_COUNT));
    scale *= gradient->alpha * other.scale;
    if (!(fabs(scale / m->sketches->params.attention_params.scale - 1) <= 1e-5))
        return FP_REFUSE(ATTENTION, m->values[GRADIENT], "is not scaled as the scores were");
    return FP_ACCEPT;
}

static fp_refusal guard_alone(fp_match *m)
{
    bool of_values = !fp_has(m, OF_SCORES);
    fp_heads operands[OPERAND_COUNT];
    fp_attention_block block;
    fp_product gradient;
    fp_type result;

    /* A softmax's gradient that is spelled out reads it twice. */
    if (m->flow->tensors[m->values[FP_SOFTMAX]].uses > (of_values ? 1U : 2U) ||
        read_gradient(m, &gradient).reason != FP_ACCEPTED)
        return FP_IGNORE;
    /* Only p^T g is taken for a gradient: the other orders occur in forward passes. */
    if (of_values && (m->nodes[PRODUCT]->inputs[0] != m->values[FACTOR] ||
                      (!m->nodes[FACTOR] && fp_is_as_stored(m, &gradient.sides[FP_LEFT]))))
        return FP_IGNORE;
    FP_REQUIRE(read_forward(m, &block, operands));
    FP_REQUIRE(of_values ? sketch_of_values(m, &block, &gradient, operands)
                         : sketch_through_softmax(m, &block, &gradient, operands));
    FP_REQUIRE(fp_place_result(m, &gradient.sides[FP_RESULT], NULL, &block.frame, &result));
    m->sketches->result_type = fp_intern_type(m->model, &result);
    return FP_ACCEPT;
}

/* ---- Several gradients, from stored weights -------------------------------------------------- */

static fp_ids few_readers(const fp_match *m, uint32_t node)
{
    fp_ids readers = node == FP_NONE ? (fp_ids){0} : fp_list(m->flow->dag.consumers, node);

    return readers.count <= MAX_READERS ? readers : (fp_ids){0};
}

/* Takes in a matmul no later than the root, and the transposes that only it reads. */
static void take_product(fp_match *m, uint32_t id)
{
    const fp_node *node = &m->graph->nodes.items[id];

    if (node->op != FP_OP_MATMUL || id > m->members[0])
        return;
    fp_include(m, id);
    fp_keep(m, node->outputs[0]);
    for (uint32_t slot = 0; slot < 2; slot++) {
        const fp_node *transpose = fp_made_by(m, node->inputs[slot], FP_OP_TRANSPOSE);

        if (transpose && m->flow->tensors[node->inputs[slot]].uses == 1)
            fp_include_node(m, transpose);
    }
}

/* The matmuls that read what `maker` makes, transposed or not; and `partner`, unless FP_NONE. */
static void take_products_of(fp_match *m, uint32_t maker, uint32_t partner)
{
    fp_ids readers = few_readers(m, maker);

    for (uint32_t i = 0; i < readers.count; i++) {
        bool transposes = m->graph->nodes.items[readers.items[i]].op == FP_OP_TRANSPOSE;
        fp_ids products =
            transposes ? few_readers(m, readers.items[i]) : (fp_ids){&readers.items[i], 1};

        for (uint32_t k = 0; k < products.count; k++) {
            const fp_node *node = &m->graph->nodes.items[products.items[k]];

            if (partner == FP_NONE || fp_operand(node, 1) == partner)
                take_product(m, products.items[k]);
        }
    }
}

static fp_refusal guard_shared(fp_match *m)
{
    const fp_node *scale = m->nodes[UPRIGHT];
    uint32_t weights = m->values[SHARED_WEIGHTS];
    double factor;

    if (m->nodes[GRADIENT] ||
        (scale &&
         fp_read_scale(m, scale, scale->inputs[0] != m->values[OF_SCORES], &factor).reason !=
             FP_ACCEPTED))
        return FP_IGNORE;
    take_product(m, fp_tensor_at(m, m->values[OF_WEIGHTS])->producer);
    take_products_of(m, fp_tensor_at(m, m->values[UPRIGHT])->producer, FP_NONE);
    /* Unlike the forward product, dv reads g. */
    take_products_of(m, fp_tensor_at(m, weights)->producer, m->nodes[OF_WEIGHTS]->inputs[0]);
    return FP_ACCEPT;
}

static fp_refusal guard(fp_match *m)
{
    if (m->nested[PRODUCT] || m->nested[OF_WEIGHTS] || (fp_has(m, OF_SCORES) && !is_over_keys(m)))
        return FP_IGNORE;
    return fp_has(m, SHARED_WEIGHTS) ? guard_shared(m) : guard_alone(m);
}

const fp_pattern fp_pattern_attention_backward = {"attention_backward", FP_RULES(rules), GRADIENT,
                                                  guard};
