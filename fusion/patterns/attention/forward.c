/* Attention: softmax(scale q k^T, masked) v in one kernel, whose scores never reach memory. */
#include "fusion/patterns/attention/block.h"
#include "fusion/patterns/attention/cache.h"

enum {
    OUTPUT = FP_SOFTMAX_ROLES_END,
    MERGED,
    UNFOLDED,
    CONTEXT,
    FLIPPED, /* the weights transposed, for values that have their positions last */
    /* The softmax's result, after up to three casts and reshapes. */
    WEIGHTS,
    WEIGHTS_BUT_ONE,
    WEIGHTS_BUT_TWO,
};

enum { QUERY, KEY, VALUE, OPERAND_COUNT };
/* BARE leaves the operands' views and scales to a neighbour that can make more of them. */
enum { PLAIN, BARE, WITH_CACHE, WITH_TILED_HEADS, VARIANT_COUNT };

static const fp_rule rules[] = {
    FP_ALIAS(OUTPUT, CONTEXT),
    FP_ALIAS(OUTPUT, MERGED),
    FP_RULE(OUTPUT, RESHAPE, CONTEXT),
    FP_RULE(OUTPUT, RESHAPE, MERGED),
    FP_RULE(MERGED, TRANSPOSE, UNFOLDED),
    FP_ALIAS(UNFOLDED, CONTEXT),
    FP_RULE(UNFOLDED, RESHAPE, CONTEXT),
    FP_RULE(CONTEXT, MATMUL, WEIGHTS),
    FP_RULE(CONTEXT, MATMUL, FP_ANY, FLIPPED),
    FP_RULE(CONTEXT, EINSUM, WEIGHTS),
    FP_RULE(FLIPPED, TRANSPOSE, WEIGHTS),
    FP_ALIAS(WEIGHTS, FP_GUARDED),
    FP_RULE(WEIGHTS, RESHAPE, WEIGHTS_BUT_ONE),
    FP_RULE(WEIGHTS, CAST, WEIGHTS_BUT_ONE),
    FP_ALIAS(WEIGHTS_BUT_ONE, FP_GUARDED),
    FP_RULE(WEIGHTS_BUT_ONE, RESHAPE, WEIGHTS_BUT_TWO),
    FP_RULE(WEIGHTS_BUT_ONE, CAST, WEIGHTS_BUT_TWO),
    FP_ALIAS(WEIGHTS_BUT_TWO, FP_GUARDED),
    FP_RULE(WEIGHTS_BUT_TWO, RESHAPE, FP_GUARDED),
    FP_RULE(WEIGHTS_BUT_TWO, CAST, FP_GUARDED),
    FP_GUARDED_SOFTMAX_RULES,
};

typedef struct {
    fp_attention_block block;
    fp_product context;
    fp_heads operands[OPERAND_COUNT];
    fp_type result;
} attention;

/* Whether the same match will be found again one node on, with a reshape that costs nothing. */
static bool is_reshaped_next(const fp_match *m)
{
    uint32_t output = m->values[OUTPUT];
    fp_ids readers = fp_list(m->flow->dag.consumers, fp_tensor_at(m, output)->producer);

    return !m->nodes[OUTPUT] && m->flow->tensors[output].uses == 1 && readers.count == 1 &&
           m->graph->nodes.items[readers.items[0]].op == FP_OP_RESHAPE &&
           fp_has_shape(fp_output(m->graph, &m->graph->nodes.items[readers.items[0]], 0)->type);
}

/* The product of the weights, on the left, and the values. */
static fp_refusal read_context(const fp_match *m, fp_product *context)
{
    fp_matrices *weights = &context->sides[FP_LEFT];
    int perm[FP_MAX_RANK];

    FP_REQUIRE(fp_read_product(m, m->nodes[CONTEXT], FP_LEFT, context));
    if (!fp_has(m, FLIPPED))
        return FP_ACCEPT;
    if (!fp_permutation(m->graph, m->nodes[FLIPPED], perm))
        return FP_IGNORE;
    *context = fp_mirrored(context);
    weights->tensor = m->values[WEIGHTS];
    for (int i = 0; i < weights->shape.rank; i++)
        if (weights->axes[i] >= 0)
            weights->axes[i] = perm[weights->axes[i]];
    return FP_ACCEPT;
}

/* The reshape that lays the scores' rows end to end for the softmax, if the next node undoes it.
 * ONNX's version converter puts that pair around each Softmax that it raises to opset 13. */
static const fp_node *find_flatten(const fp_match *m)
{
    const fp_node *flatten = fp_made_by(m, m->values[FP_SCORES], FP_OP_RESHAPE), *next = NULL;

    for (int role = WEIGHTS; role <= WEIGHTS_BUT_TWO && m->nodes[role]; role++)
        next = m->nodes[role];
    if (!flatten || !next || next->op != FP_OP_RESHAPE)
        return NULL;

    const fp_type *scores = fp_input(m->graph, flatten, 0)->type;
    const fp_type *rows = fp_role_type(m, FP_SCORES);

    if (fp_have_equal_matrices(scores, rows) ||
        !fp_have_equal_matrices(scores, fp_output(m->graph, next, 0)->type))
        return NULL;
    return fp_has_shape(rows) && fp_proves_equal(fp_dim(scores, -1), fp_dim(rows, -1)) ? flatten
                                                                                       : NULL;
}

/* The kernel rounds the weights once, to the dtype of the values (L15). */
static fp_refusal check_weights(const fp_match *m, const fp_matrices *weights, bool is_flattened)
{
    fp_dtype last = fp_role_type(m, WEIGHTS)->dtype;

    for (int role = WEIGHTS; role <= WEIGHTS_BUT_TWO && m->nodes[role]; role++) {
        fp_dtype before = fp_input(m->graph, m->nodes[role], 0)->type->dtype;

        if (is_flattened && m->nodes[role]->inputs[0] == m->values[FP_GUARDED])
            continue;
        if (m->nodes[role]->op == FP_OP_RESHAPE)
            FP_REQUIRE(fp_check_keeps_matrices(m, m->nodes[role]));
        else if (!fp_dtype_is_float(last) || (before != last && before != FP_DTYPE_F32))
            return FP_REFUSE(CAST, m->values[role], "is cast where the kernel does not round");
    }
    /* Transposed, they make the gradient of the values. */
    if (weights->axes[weights->shape.rank - 1] != fp_role_type(m, WEIGHTS)->rank - 1)
        return FP_IGNORE;
    if (!fp_is_as_stored(m, weights))
        return FP_REFUSE(ATTENTION, weights->tensor,
                         "is repeated to meet a larger batch of values");
    return FP_ACCEPT;
}

static fp_refusal trace_keys_and_values(fp_match *m, unsigned takes, attention *found)
{
    fp_matrices keys = fp_transposed(found->block.product.sides[FP_RIGHT]);
    const fp_type *frame = &found->block.frame;

    FP_REQUIRE(fp_trace_heads(m, &keys, frame, takes | FP_TAKE_SCALES, &found->operands[KEY]));
    return fp_trace_heads(m, &found->context.sides[FP_RIGHT], frame, takes,
                          &found->operands[VALUE]);
}

static fp_refusal read_attention(fp_match *m, attention *found)
{
    fp_heads *operands = found->operands;
    unsigned takes = m->variant == BARE ? FP_TAKE_NO_NODE : 0;

    if (m->nested[CONTEXT] || !fp_is_product(m->nodes[CONTEXT]) || is_reshaped_next(m))
        return FP_IGNORE;

    const fp_node *flatten = find_flatten(m);

    if (flatten)
        fp_include_node(m, flatten);
    FP_REQUIRE(
        fp_read_block(m, flatten ? flatten->inputs[0] : m->values[FP_SCORES], &found->block));
    FP_REQUIRE(read_context(m, &found->context));
    FP_REQUIRE(check_weights(m, &found->context.sides[FP_LEFT], flatten != NULL));
    if (found->context.alpha != 1)
        return FP_REFUSE(ATTENTION, m->values[CONTEXT], "is scaled after the softmax");
    FP_REQUIRE(fp_trace_heads(m, &found->block.product.sides[FP_LEFT], &found->block.frame,
                              takes | FP_TAKE_SCALES, &operands[QUERY]));
    FP_REQUIRE(trace_keys_and_values(m, takes | FP_TAKE_GROUPS, found));
    if (fp_dim(&operands[KEY].type, -3) != fp_dim(&operands[VALUE].type, -3))
        FP_REQUIRE(trace_keys_and_values(m, takes, found));
    return fp_place_result(m, &found->context.sides[FP_RESULT], m->nodes[MERGED],
                           &found->block.frame, &found->result);
}

static fp_refusal sketch_attention(fp_match *m, const attention *found, fp_op op)
{
    FP_REQUIRE(fp_sketch_block(m, &found->block, op, found->operands, OPERAND_COUNT));
    m->sketches->result_type = fp_intern_type(m->model, &found->result);
    return FP_ACCEPT;
}

/* Says why a repeat stays outside the fusion. */
static fp_refusal refuse_tiled_heads(fp_match *m, attention *found)
{
    uint32_t tiled = FP_NONE;

    for (int slot = QUERY; slot <= VALUE; slot++) {
        fp_heads *heads = &found->operands[slot];

        if (slot != QUERY && heads->tiled_count > 0) {
            tiled = heads->tensor;
            heads->step_count = heads->tiled_count;
        }
        fp_take_heads(m, heads);
    }
    return tiled == FP_NONE
               ? FP_IGNORE
               : FP_REFUSE(HEADS, tiled, "repeats its heads as 0,1,0,1, and not as 0,0,1,1");
}

static fp_refusal guard(fp_match *m)
{
    attention found;

    FP_REQUIRE(read_attention(m, &found));
    if (m->variant == WITH_TILED_HEADS)
        return refuse_tiled_heads(m, &found);
    FP_REQUIRE(sketch_attention(m, &found, FP_OP_FLASH_ATTN));
    return m->variant == WITH_CACHE ? fp_take_growing_cache(m, m->sketches) : FP_ACCEPT;
}

static fp_refusal guard_paged(fp_match *m)
{
    attention found;

    if (read_attention(m, &found).reason != FP_ACCEPTED ||
        sketch_attention(m, &found, FP_OP_PAGED_ATTN).reason != FP_ACCEPTED)
        return FP_IGNORE;
    return fp_take_paged_cache(m, m->sketches);
}

const fp_pattern fp_pattern_attention = {"attention", FP_RULES(rules), OUTPUT, guard,
                                         VARIANT_COUNT};

const fp_pattern fp_pattern_paged_attention = {"paged_attention", FP_RULES(rules), OUTPUT,
                                               guard_paged};
