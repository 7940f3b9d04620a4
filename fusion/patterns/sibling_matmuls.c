/* Matmuls on one input, such as Q, K and V, as one kernel that reads the input once. */
#include "fusion/guard.h"

enum { RESULT = FP_ROOT, PRODUCT };

/* A longer list of siblings is cut into runs of this many, so that a wide fan takes linear time. */
enum { MAX_SIBLINGS = 8 };

/* A bias may cost less in the kernel that follows it, and a sibling that could take an activation
 * or a residual may save more by itself. */
enum { WITH_BIASES, WITHOUT_BIASES, THOSE_WITHOUT_EPILOGUE, VARIANT_COUNT };

static const fp_rule rules[] = {
    FP_RULE(RESULT, ADD, PRODUCT),
    FP_ALIAS(RESULT, PRODUCT),
    FP_RULE(PRODUCT, MATMUL, FP_ANY),
    FP_RULE(PRODUCT, FUSED_LINEAR, FP_ANY),
};

static const fp_node *node_at(const fp_match *m, uint32_t node)
{
    return &m->graph->nodes.items[node];
}

/* The siblings that `product` is offered with, itself included. */
static fp_ids run_of(const fp_match *m, uint32_t product)
{
    fp_ids all = fp_list(m->flow->products, node_at(m, product)->inputs[0]);
    uint32_t low = 0, high = (all.count - 1) / MAX_SIBLINGS;

    while (low < high) {
        uint32_t middle = high - (high - low) / 2;

        if (all.items[(size_t)middle * MAX_SIBLINGS] <= product)
            low = middle;
        else
            high = middle - 1;
    }

    uint32_t first = low * MAX_SIBLINGS, left = all.count - first;

    return (fp_ids){all.items + first, left < MAX_SIBLINGS ? left : MAX_SIBLINGS};
}

/* Whether its weights can stand beside the others', as more columns of one matrix. */
static bool can_join(const fp_match *m, const fp_node *product)
{
    const fp_matmul_params *params = product->params;

    return fp_tensor_at(m, product->inputs[1])->type->rank == 2 && !params->trans_a &&
           !params->trans_batch_a && !params->trans_batch_b &&
           fp_has_shape(fp_tensor_at(m, product->outputs[0])->type);
}

/* FP_NONE when there are several, or the value is a graph output. */
static uint32_t only_reader(const fp_match *m, uint32_t node)
{
    fp_ids readers = fp_list(m->flow->dag.consumers, node);
    bool used_once = m->flow->tensors[node_at(m, node)->outputs[0]].uses == 1;

    return used_once && readers.count == 1 && !m->flow->nodes[node].always_exits ? readers.items[0]
                                                                                 : FP_NONE;
}

/* The product's bias Add, or else the product itself. */
static uint32_t last_step(const fp_match *m, uint32_t product)
{
    uint32_t reader = only_reader(m, product), result = node_at(m, product)->outputs[0];

    if (reader == FP_NONE || node_at(m, reader)->op != FP_OP_ADD ||
        node_at(m, product)->op != FP_OP_MATMUL)
        return product;

    const uint32_t *addends = node_at(m, reader)->inputs;
    uint32_t bias = addends[addends[0] == result];
    const fp_type *type = fp_tensor_at(m, result)->type;
    bool is_row = fp_check_lies_along(m, bias, type, 1U << (type->rank - 1)).reason == FP_ACCEPTED;
    /* With one row, a sibling's product has the shape of a bias too. */
    bool is_residual = fp_tensor_at(m, bias)->producer != FP_NONE &&
                       fp_same_shape(fp_tensor_at(m, bias)->type, type);

    return is_row && !is_residual ? reader : product;
}

static bool has_epilogue(const fp_match *m, uint32_t node)
{
    uint32_t reader = only_reader(m, node);

    return reader != FP_NONE && (node_at(m, reader)->op == FP_OP_ADD ||
                                 fp_op_is(node_at(m, reader)->op, FP_TRAIT_ACTIVATION));
}

/* The products run side by side, so none can wait for another's result. */
static fp_refusal check_independent(const fp_match *m)
{
    for (uint32_t i = 0; i < m->counts.members; i++) {
        const fp_node *node = node_at(m, m->members[i]);

        for (uint32_t slot = 0; slot < node->operand_count; slot++)
            if (fp_find_id((fp_ids){m->kept, m->counts.kept}, node->inputs[slot]) != FP_NONE)
                return FP_REFUSE(OPERAND, node->inputs[slot],
                                 "is one sibling's result and another's operand");
    }
    return FP_ACCEPT;
}

static fp_refusal guard(fp_match *m)
{
    if (m->nested[PRODUCT] || m->nested[RESULT])
        return FP_IGNORE;

    uint32_t root = m->members[0], joined = 0;
    fp_ids siblings = run_of(m, fp_tensor_at(m, m->values[PRODUCT])->producer);
    bool root_joined = false;

    for (uint32_t i = 0; siblings.count > 1 && i < siblings.count; i++) {
        uint32_t product = siblings.items[i];

        if (!can_join(m, node_at(m, product)))
            continue;

        uint32_t last = m->variant == WITHOUT_BIASES ? product : last_step(m, product);

        if (m->variant == THOSE_WITHOUT_EPILOGUE && has_epilogue(m, last))
            continue;
        /* The group is found once, from its highest member. */
        if (last > root)
            return FP_IGNORE;
        fp_include(m, last);
        fp_include(m, product);
        fp_keep(m, node_at(m, last)->outputs[0]);
        root_joined |= last == root;
        joined++;
    }
    return root_joined && joined > 1 ? check_independent(m) : FP_IGNORE;
}

const fp_pattern fp_pattern_sibling_matmuls = {"sibling_matmuls", FP_RULES(rules), .guard = guard,
                                               .variants = VARIANT_COUNT};
