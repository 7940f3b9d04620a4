/* Attention as one op, on operands of [batch, heads, length, width]. */
#include <math.h>

#include "kernel/builder.h"

enum { QUERY, KEY, VALUE, MASK };
enum { BATCH, HEADS, LENGTH, WIDTH, RANK };

/* Whether every param that this file does not look at has its default. */
static bool has_plain_params(const fp_attention_params *params)
{
    fp_attention_params rest = *params;

    rest.scale = 0;
    rest.is_causal = rest.zero_if_masked = false;
    rest.q_num_heads = rest.kv_num_heads = 0; /* the shapes have them */
    for (size_t i = 0; i < fp_attention_schema.field_count; i++)
        if (!fp_field_is_default(&fp_attention_schema.fields[i], &rest))
            return false;
    return true;
}

static bool is_plain(const fp_op_builder *b, const fp_attention_params *params)
{
    for (uint32_t slot = MASK + 1; slot < b->node->operand_count; slot++)
        if (fp_operand_tensor(b, slot))
            return false;
    return b->shape.rank == RANK && has_plain_params(params);
}

/* Repeats each head of the keys or values for its group of queries: 0, 0, 1, 1. */
static const fp_array *for_each_head(fp_op_builder *b, const fp_array *x)
{
    const fp_expr *own = x->shape.dims;
    fp_expr heads = b->shape.dims[HEADS];
    fp_kernel *k = b->k;

    if (x->shape.rank != RANK)
        return fp_no_array(k, "kernels take attention's heads on an axis of their own");
    if (own[HEADS] == heads)
        return x;

    fp_extents apart = {RANK + 1, {own[BATCH], own[HEADS], FP_ONE, own[LENGTH], own[WIDTH]}};
    fp_extents repeated = apart, joined = x->shape;

    repeated.dims[HEADS + 1] = fp_exact_div(k->x, heads, own[HEADS]);
    joined.dims[HEADS] = heads;
    return fp_reshape(k, fp_expand(k, fp_reshape(k, x, &apart), &repeated), &joined);
}

static const fp_array *scale_of(fp_kernel *k, double given, fp_expr width)
{
    if (given != 0)
        return fp_f32(k, given);
    return fp_inverse(k, FP_MAP1(k, SQRT, fp_cast(k, fp_i64(k, width), FP_DTYPE_F32)));
}

static const fp_array *masked(fp_op_builder *b, const fp_array *scores, bool is_causal)
{
    const fp_array *mask = fp_optional_array(b, MASK), *hidden = fp_f32(b->k, -INFINITY);
    fp_kernel *k = b->k;

    if (mask && mask->dtype == FP_DTYPE_BOOL)
        mask = FP_WHERE(k, mask, fp_f32(k, 0), hidden);
    if (mask)
        scores = FP_MAP2(k, ADD, scores, fp_expand(k, mask, &scores->shape));
    if (!is_causal)
        return scores;

    const fp_array *query = fp_iota(k, &scores->shape, (fp_axis_source){LENGTH, FP_NOUGHT, FP_ONE});
    const fp_array *key = fp_iota(k, &scores->shape, (fp_axis_source){WIDTH, FP_NOUGHT, FP_ONE});

    return FP_WHERE(k, FP_MAP2(k, LE, key, query), scores, hidden);
}

const fp_array *fp_build_attention(fp_op_builder *b)
{
    const fp_attention_params *params = b->node->params;

    if (b->node->op != FP_OP_FLASH_ATTN || !is_plain(b, params))
        return NULL;

    const fp_array *queries = fp_array_at(b, QUERY);
    const fp_array *keys = for_each_head(b, fp_array_at(b, KEY));
    const fp_array *values = for_each_head(b, fp_array_at(b, VALUE));
    fp_extents pairs = b->shape;
    fp_kernel *k = b->k;

    if (k->obstacle)
        return queries;
    pairs.dims[WIDTH] = keys->shape.dims[LENGTH];
    keys = fp_permute(k, keys, (const int[]){BATCH, HEADS, WIDTH, LENGTH});

    const fp_array *scores = fp_matmul(k, queries, keys, &pairs);

    scores = FP_MAP2(k, MUL, scores, scale_of(k, params->scale, queries->shape.dims[WIDTH]));
    scores = masked(b, scores, params->is_causal);
    return fp_matmul(k, fp_softmax(k, scores, 1U << WIDTH, params->zero_if_masked), values,
                     &b->shape);
}
