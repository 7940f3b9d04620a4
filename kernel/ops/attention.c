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

/* ONNX pads a mask that is too short, and its runtime's versions differ on a fully masked row. */
static bool is_plain(const fp_speller *s, const fp_attention_params *params)
{
    for (uint32_t slot = MASK + !s->group->is_onnx; slot < s->node->operand_count; slot++)
        if (fp_operand_tensor(s, slot))
            return false;
    return s->shape.rank == RANK && has_plain_params(params);
}

/* Repeats each head of the keys or values for its group of queries: 0, 0, 1, 1. */
static const fp_array *for_each_head(fp_speller *s, const fp_array *x)
{
    const fp_expr *own = x->shape.dims;
    fp_expr heads = s->shape.dims[HEADS];
    fp_arrays *b = s->b;

    if (x->shape.rank != RANK)
        return fp_no_array(b, "kernels take attention's heads on an axis of their own");
    if (own[HEADS] == heads)
        return x;

    fp_extents apart = {RANK + 1, {own[BATCH], own[HEADS], FP_ONE, own[LENGTH], own[WIDTH]}};
    fp_extents repeated = apart, joined = x->shape;

    repeated.dims[HEADS + 1] = fp_exact_div(b->x, heads, own[HEADS]);
    joined.dims[HEADS] = heads;
    return fp_reshape(b, fp_stretch(b, fp_reshape(b, x, &apart), &repeated), &joined);
}

static const fp_array *scale_of(fp_arrays *b, double given, fp_expr width)
{
    if (given != 0)
        return fp_real(b, given);
    return fp_inverse(b, FP_MAP1(b, SQRT, FP_MAP1(b, TO_REAL, fp_whole(b, width))));
}

static const fp_array *masked(fp_speller *s, const fp_array *scores, bool is_causal)
{
    const fp_array *mask = fp_optional_array(s, MASK), *hidden = fp_real(s->b, -INFINITY);
    fp_arrays *b = s->b;

    if (mask && mask->lanes == FP_LANES_TRUTH)
        mask = FP_CHOOSE(b, mask, fp_real(b, 0), hidden);
    if (mask)
        scores = FP_MAP2(b, ADD, scores, fp_stretch(b, mask, &scores->shape));
    if (!is_causal)
        return scores;

    const fp_array *query =
        fp_positions(b, &scores->shape, (fp_axis_source){LENGTH, FP_NOUGHT, FP_ONE});
    const fp_array *key =
        fp_positions(b, &scores->shape, (fp_axis_source){WIDTH, FP_NOUGHT, FP_ONE});

    return FP_CHOOSE(b, FP_MAP2(b, LE, key, query), scores, hidden);
}

const fp_array *fp_spell_attention(fp_speller *s)
{
    const fp_attention_params *params = s->node->params;

    if (s->node->op != FP_OP_FLASH_ATTN || !is_plain(s, params))
        return NULL;

    const fp_array *queries = fp_array_at(s, QUERY);
    const fp_array *keys = for_each_head(s, fp_array_at(s, KEY));
    const fp_array *values = for_each_head(s, fp_array_at(s, VALUE));
    fp_extents pairs = s->shape;
    fp_arrays *b = s->b;

    if (b->obstacle)
        return queries;
    pairs.dims[WIDTH] = keys->shape.dims[LENGTH];
    keys = fp_permute(b, keys, (const int[]){BATCH, HEADS, WIDTH, LENGTH});

    const fp_array *scores = fp_multiply(b, queries, keys, &pairs);

    scores = FP_MAP2(b, MUL, scores, scale_of(b, params->scale, queries->shape.dims[WIDTH]));
    scores = masked(s, scores, params->is_causal);
    return fp_multiply(b, fp_softmax(b, scores, 1U << WIDTH, params->zero_if_masked), values,
                       &s->shape);
}
