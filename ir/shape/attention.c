/* Rules for the attention operators. */
#include "ir/shape/rule.h"

enum { QUERY, KEY, VALUE };

/* Queries, keys or values, however the operand lays them out. */
typedef struct {
    fp_expr batch, heads, length, width;
} heads;

static fp_expr head_count(fp_site *s, bool of_queries)
{
    const fp_attention_params *params = s->node->params;
    int64_t count =
        of_queries || !params->kv_num_heads ? params->q_num_heads : params->kv_num_heads;

    return count > 0 ? fp_int(s->x, count) : FP_UNKNOWN;
}

static heads heads_of(fp_site *s, uint32_t slot)
{
    const fp_type *type = fp_in(s, slot);
    const fp_expr *d = type->dims;
    fp_expr count = head_count(s, slot == QUERY);

    if (!fp_in_rank(s, slot, 3, 5))
        return (heads){0};
    if (type->rank == 3)
        return (heads){d[0], count, d[1], fp_floordiv(s->x, d[2], count)};
    /* Rank 5 packs several of them: [batch, length, heads, 2 or 3, width]. */
    return type->rank == 4 ? (heads){d[0], d[1], d[2], d[3]} : (heads){d[0], d[2], d[1], d[4]};
}

static void yield_heads(fp_site *s, uint32_t slot, fp_dtype dtype, heads h)
{
    fp_yield_dims(s, slot, dtype, h.batch, h.heads, h.length, h.width);
}

/* Output 0, with its heads side by side in the last axis. */
static void yield_merged(fp_site *s, heads query, fp_expr width)
{
    fp_yield_dims(s, 0, fp_in(s, QUERY)->dtype, query.batch, query.length,
                  fp_mul(s->x, query.heads, width));
}

static fp_expr past_length(fp_site *s, uint32_t slot)
{
    return fp_given(s, slot) ? fp_dim(fp_in(s, slot), -2) : FP_NOUGHT;
}

/* Outputs 1 to 3: all the keys, all the values, and the scores. */
static void yield_present(fp_site *s, heads query, heads key, heads value, fp_expr total)
{
    fp_dtype dtype = fp_in(s, QUERY)->dtype;

    key.length = value.length = query.width = total;
    yield_heads(s, 1, dtype, key);
    yield_heads(s, 2, fp_dtype_or(fp_in(s, VALUE)->dtype, dtype), value);
    yield_heads(s, 3, dtype, query);
}

void fp_shape_attention(fp_site *s)
{
    enum { PAST_KEY = 4 };
    heads query = heads_of(s, QUERY), key = heads_of(s, KEY), value = heads_of(s, VALUE);
    const fp_type *type = fp_in(s, QUERY);
    fp_expr length = fp_agree(s, key.length, value.length, "numbers of keys and values");

    fp_agree(s, query.width, key.width, "widths of queries and keys");
    if (type->rank == 3)
        yield_merged(s, query, value.width);
    else if (type->rank == 4)
        yield_heads(s, 0, type->dtype,
                    (heads){query.batch, query.heads, query.length, value.width});
    else
        fp_yield_dtype(s, 0, type->dtype);
    yield_present(s, query, key, value, fp_add(s->x, past_length(s, PAST_KEY), length));
}

void fp_shape_attention_backward(fp_site *s)
{
    fp_op op = s->node->op;

    fp_yield_operand(s, 0,
                     op == FP_OP_FLASH_ATTN_BACKWARD_Q   ? QUERY
                     : op == FP_OP_FLASH_ATTN_BACKWARD_K ? KEY
                                                         : VALUE);
}

void fp_shape_paged_attention(fp_site *s)
{
    heads result = heads_of(s, QUERY);

    fp_agree(s, result.width, fp_dim(fp_in(s, KEY), -1), "widths of queries and keys");
    result.width = fp_dim(fp_in(s, VALUE), -1);
    yield_heads(s, 0, fp_in(s, QUERY)->dtype, result);
}

void fp_shape_multi_head_attention(fp_site *s)
{
    enum { PAST_KEY = 6, PAST_LENGTH = 8 };
    heads query = heads_of(s, QUERY);
    heads key = fp_given(s, KEY) ? heads_of(s, KEY) : query;
    heads value = fp_given(s, VALUE) ? heads_of(s, VALUE) : key;
    /* Given its filled length, the past is a buffer that is updated in place. */
    fp_expr added = fp_given(s, PAST_LENGTH) ? FP_NOUGHT : key.length;

    yield_merged(s, query, value.width);
    yield_present(s, query, key, value, fp_add(s->x, past_length(s, PAST_KEY), added));
}

/* The width of a head. Without keys, the queries' last axis holds keys and values too. */
static fp_expr grouped_width(fp_site *s)
{
    fp_expr count = head_count(s, true);

    if (!fp_given(s, KEY))
        count = fp_add(s->x, count, fp_scale(s->x, 2, head_count(s, false)));
    return fp_floordiv(s->x, fp_dim(fp_in(s, QUERY), -1), count);
}

void fp_shape_group_query_attention(fp_site *s)
{
    enum { PAST_KEY = 3, TOTAL_LENGTH = 6 };
    heads query = heads_of(s, QUERY);
    heads key = {query.batch, head_count(s, false), query.length, grouped_width(s)};
    fp_expr total = fp_in_size(s, TOTAL_LENGTH, 0, FP_NO_AXIS);
    fp_dtype cached = fp_dtype_or(fp_in(s, PAST_KEY)->dtype, fp_in(s, QUERY)->dtype);

    yield_merged(s, query, key.width);
    /* The past may be a buffer with room to spare. */
    key.length = fp_max(s->x, past_length(s, PAST_KEY), total);
    yield_heads(s, 1, cached, key);
    yield_heads(s, 2, cached, key);
    query.width = total;
    yield_heads(s, 3, fp_in(s, QUERY)->dtype, query);
}

/* Attention over projections of operand 0. Unless it `grows`, the past is updated in place. */
static void yield_projected(fp_site *s, fp_dtype dtype, uint32_t past, bool grows)
{
    enum { WEIGHTS = 1 };
    const fp_attention_params *params = s->node->params;
    const fp_type *input = fp_in(s, 0), *weights = fp_in(s, WEIGHTS);
    fp_expr batch = fp_dim(input, 0), length = fp_dim(input, 1), count = head_count(s, true);
    fp_expr hidden = params->qkv_hidden_sizes.count == 3
                         ? fp_int(s->x, params->qkv_hidden_sizes.items[VALUE])
                         : fp_floordiv(s->x, fp_dim(weights, 1), FP_SMALL(3));
    fp_expr added = grows ? length : FP_NOUGHT;

    fp_in_rank(s, 0, 3, 3);
    fp_agree(s, fp_dim(input, 2), fp_dim(weights, 0), "inner sizes");
    fp_yield_dims(s, 0, dtype, batch, length, hidden);
    fp_yield_dims(s, 1, dtype, FP_SMALL(2), batch, count, fp_add(s->x, past_length(s, past), added),
                  fp_floordiv(s->x, hidden, count));
}

void fp_shape_projected_attention(fp_site *s)
{
    enum { PAST = 4 };
    const fp_attention_params *params = s->node->params;

    yield_projected(s, fp_in(s, 0)->dtype, PAST, !params->past_present_share_buffer);
}

void fp_shape_quantized_attention(fp_site *s)
{
    enum { BIAS = 2, PAST = 8 };

    yield_projected(s, fp_in(s, BIAS)->dtype, PAST, true);
}

void fp_shape_packed_paged_attention(fp_site *s)
{
    enum { KEY_CACHE = 3, VALUE_CACHE };
    const fp_type *query = fp_in(s, QUERY);

    fp_in_rank(s, QUERY, 2, 2);
    fp_yield_dims(s, 0, query->dtype, fp_dim(query, 0),
                  fp_mul(s->x, head_count(s, true), grouped_width(s)));
    fp_yield_operand(s, 1, KEY_CACHE);
    fp_yield_operand(s, 2, VALUE_CACHE);
}
