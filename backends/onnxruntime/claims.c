/* What ONNX Runtime gets for nothing, and would lose to a foreign operator in its midst.
 *
 * It runs 2-D convolutions in a blocked channel layout, with whatever lies between them, so a
 * custom operator there adds two reorders of the whole tensor. It also makes integer kernels of
 * quantised ops. */
#include "backends/onnxruntime/parts.h"

typedef struct {
    const fp_graph *graph;
    const fp_dag *dag;
    fp_claim *claims;
    uint32_t *blocked_by; /* by node: the convolution in whose layout its result is, or FP_NONE */
} survey;

static const fp_node *node_at(const survey *s, uint32_t id)
{
    return &s->graph->nodes.items[id];
}

static bool is_of_op(const survey *s, uint32_t id, fp_op op)
{
    return id != FP_NONE && node_at(s, id)->op == op;
}

static uint32_t only_consumer(const survey *s, uint32_t id)
{
    fp_ids consumers = fp_list(s->dag->consumers, id);

    return consumers.count == 1 ? consumers.items[0] : FP_NONE;
}

static bool starts_blocks(const survey *s, const fp_node *node)
{
    const fp_tensor *weights = fp_input(s->graph, node, FP_CONV_WEIGHTS);

    return node->op == FP_OP_CONV && weights && weights->stage == FP_STAGE_CONSTANT &&
           weights->type->rank == 4 && weights->type->dtype == FP_DTYPE_F32;
}

static bool keeps_blocks(fp_op op)
{
    static const fp_op kept[] = {
        FP_OP_RELU,
        FP_OP_LEAKY_RELU,
        FP_OP_CLAMP,
        FP_OP_SIGMOID,
        FP_OP_TANH,
        FP_OP_HARD_SIGMOID,
        FP_OP_HARD_SWISH,
        FP_OP_SILU,
        FP_OP_QUICK_GELU,
        FP_OP_GELU,
        FP_OP_ADD,
        FP_OP_SUM,
        FP_OP_MUL,
        FP_OP_BATCH_NORM,
        FP_OP_CONCAT,
        FP_OP_RESIZE,
        FP_OP_AVERAGE_POOL,
        FP_OP_MAX_POOL,
        FP_OP_GLOBAL_AVERAGE_POOL,
        FP_OP_GLOBAL_MAX_POOL,
    };

    for (size_t i = 0; i < FP_COUNT_OF(kept); i++)
        if (kept[i] == op)
            return true;
    return false;
}

/* The convolution whose layout all of the node's data is in. */
static uint32_t shared_layout(const survey *s, const fp_node *node)
{
    uint32_t found = FP_NONE;

    for (uint32_t slot = 0; slot < node->operand_count; slot++) {
        const fp_tensor *operand = fp_input(s->graph, node, slot);

        if (!operand || operand->stage != FP_STAGE_DATA)
            continue;
        found = operand->producer == FP_NONE ? FP_NONE : s->blocked_by[operand->producer];
        if (found == FP_NONE)
            break;
    }
    return found;
}

static bool permutes_as(const survey *s, const fp_node *node, const int wanted[4])
{
    int perm[FP_MAX_RANK];

    return node->op == FP_OP_TRANSPOSE && fp_input(s->graph, node, 0)->type->rank == 4 &&
           fp_permutation(s->graph, node, perm) && perm[0] == wanted[0] && perm[1] == wanted[1] &&
           perm[2] == wanted[2];
}

/* The reorders at the ends of a blocked stretch take channels-last data at no extra cost. */
static uint32_t claim_by_layout(survey *s, uint32_t id)
{
    const fp_node *node = node_at(s, id);
    uint32_t source = shared_layout(s, node), consumer = only_consumer(s, id);

    s->blocked_by[id] = starts_blocks(s, node) ? id : keeps_blocks(node->op) ? source : FP_NONE;
    if (s->blocked_by[id] != FP_NONE)
        return s->blocked_by[id];
    if (source != FP_NONE && permutes_as(s, node, (const int[]){0, 2, 3, 1}))
        return source;
    if (consumer != FP_NONE && permutes_as(s, node, (const int[]){0, 3, 1, 2}) &&
        starts_blocks(s, node_at(s, consumer)))
        return consumer;
    return FP_NONE;
}

/* An integer product takes the Cast, the scale and the bias that follow it. */
static bool follows_integer_product(const survey *s, const fp_node *node, uint32_t producer)
{
    if (node->op == FP_OP_CAST)
        return is_of_op(s, producer, FP_OP_MATMUL_INTEGER);
    return is_of_op(s, s->claims[producer].by, FP_OP_MATMUL_INTEGER) &&
           is_of_op(s, producer, node->op == FP_OP_MUL ? FP_OP_CAST : FP_OP_MUL) &&
           (node->op == FP_OP_MUL || node->op == FP_OP_ADD);
}

static uint32_t claim_by_quantising(const survey *s, uint32_t id)
{
    const fp_node *node = node_at(s, id);
    fp_ids producers = fp_list(s->dag->producers, id);

    for (uint32_t i = 0; i < producers.count; i++) {
        uint32_t producer = producers.items[i], claimant = s->claims[producer].by;

        if (is_of_op(s, producer, FP_OP_DEQUANTIZE) ||
            (is_of_op(s, producer, FP_OP_DYNAMIC_QUANTIZE) && node->op == FP_OP_MUL))
            return producer;
        if (follows_integer_product(s, node, producer))
            return claimant == FP_NONE ? producer : claimant;
    }
    /* Clamping is part of quantising. */
    if ((node->op == FP_OP_RELU || node->op == FP_OP_CLAMP) &&
        is_of_op(s, only_consumer(s, id), FP_OP_QUANTIZE))
        return only_consumer(s, id);
    return FP_NONE;
}

fp_status fp_find_claims(const fp_graph *graph, const fp_dag *dag, fp_arena *scratch,
                         fp_claim *claims)
{
    survey s = {graph, dag, claims, fp_new_ids(scratch, graph->nodes.count)};

    FP_TRY_ALLOC(s.blocked_by);
    for (uint32_t id = 0; id < graph->nodes.count; id++) {
        claims[id] =
            (fp_claim){claim_by_layout(&s, id),
                       "comes from a node that the runtime runs in a convolution's blocked layout"};
        if (claims[id].by == FP_NONE)
            claims[id] =
                (fp_claim){claim_by_quantising(&s, id),
                           "comes from a node that the runtime works into a quantised kernel"};
    }
    fp_arena_release(scratch, s.blocked_by, graph->nodes.count * sizeof *s.blocked_by);
    return FP_OK;
}
