#include "cost/families/attention.h"

#include "cost/families/family.h"
#include "ir/operand.h"

enum { QUERY, KEY, VALUE };

enum { MAX_DECODING_WIDTH = 128 };

static const fp_attention_params *params_of(const fp_node_view *n)
{
    return n->params;
}

static fp_expr per_head(fp_exprs *x, fp_expr width, int64_t heads)
{
    return heads > 0 ? fp_floordiv(x, width, fp_int(x, heads)) : FP_UNKNOWN;
}

/* The positions in an optional cache, which has them on its last axis but one. */
static fp_expr cached(const fp_node_view *n, uint32_t slot)
{
    return fp_view_has(n, slot) ? fp_input_dim(n, slot, -2) : FP_NOUGHT;
}

static fp_expr optional_elements(fp_exprs *x, const fp_node_view *n, uint32_t slot)
{
    return fp_view_has(n, slot) ? fp_input_elements(x, n, slot) : FP_NOUGHT;
}

static int mask_count(const fp_node_view *n)
{
    int count = 0;

    for (uint32_t i = 0; i < FP_MAX_ATTENTION_MASKS; i++)
        count += fp_view_has(n, fp_mask_slot(n->op, i));
    return count;
}

/* ---- Layouts --------------------------------------------------------------------------------- */

/* Operands are [..., positions, width]; those of rank 3 may keep their heads in the width. */
static fp_attention_work plain(fp_exprs *x, const fp_node_view *n)
{
    const fp_attention_params *params = params_of(n);
    bool packed = fp_view_input(n, QUERY)->rank == 3 && params->q_num_heads > 0;
    int64_t heads = packed ? params->q_num_heads : 1;
    int64_t value_heads = packed && params->kv_num_heads > 0 ? params->kv_num_heads : heads;

    return (fp_attention_work){
        .queries = fp_scale(x, heads, fp_row_count(x, fp_view_input(n, QUERY))),
        .keys = fp_input_dim(n, VALUE, -2),
        .widths = fp_add(x, per_head(x, fp_input_dim(n, QUERY, -1), heads),
                         per_head(x, fp_input_dim(n, VALUE, -1), value_heads)),
        .masks = mask_count(n),
        .projection = FP_NOUGHT,
    };
}

/* What the com.microsoft operators share: a result [..., heads * width], and by default keys as
 * many as the queries and as wide as the values. */
static fp_attention_work heads_in_result(fp_exprs *x, const fp_node_view *n)
{
    const fp_type *result = fp_view_result(n);
    int64_t heads = params_of(n)->q_num_heads;

    return (fp_attention_work){
        .queries = fp_scale(x, heads, fp_row_count(x, result)),
        .keys = fp_dim(result, -2),
        .widths = fp_scale(x, 2, per_head(x, fp_dim(result, -1), heads)),
        .projection = FP_NOUGHT,
    };
}

static fp_attention_work multi_head(fp_exprs *x, const fp_node_view *n)
{
    enum { BIAS = 3, PADDING_MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH };
    fp_attention_work work = heads_in_result(x, n);

    if (fp_view_input(n, QUERY)->rank == 3) {
        fp_expr widths = fp_add(x, fp_input_dim(n, QUERY, -1), fp_dim(fp_view_result(n), -1));

        work.widths = per_head(x, widths, params_of(n)->q_num_heads);
    }
    if (fp_view_has(n, KEY))
        work.keys = fp_input_dim(n, KEY, fp_view_input(n, KEY)->rank == 4 ? 2 : 1);
    /* With a length, the cache is a buffer that has room for the new keys already. */
    work.keys = fp_add(x, fp_view_has(n, PAST_LENGTH) ? FP_NOUGHT : work.keys, cached(n, PAST_KEY));
    work.masks = fp_view_has(n, PADDING_MASK) + fp_view_has(n, SCORE_BIAS);
    for (uint32_t slot = QUERY; slot <= VALUE && fp_view_has(n, BIAS); slot++)
        work.projection = fp_add(x, work.projection, optional_elements(x, n, slot));
    return work;
}

static fp_attention_work group_query(fp_exprs *x, const fp_node_view *n)
{
    enum { PAST_KEY = 3, SCORE_BIAS = 10 };
    fp_attention_work work = heads_in_result(x, n);

    if (fp_view_has(n, KEY))
        work.keys = fp_input_dim(n, KEY, 1);
    work.keys = fp_add(x, work.keys, cached(n, PAST_KEY));
    work.masks = fp_view_has(n, SCORE_BIAS);
    return work;
}

static fp_attention_work projected(fp_exprs *x, const fp_node_view *n)
{
    enum { INPUT, WEIGHTS, BIAS };
    /* The quantised operator has scales and zero points among its operands, and no score bias. */
    bool is_quantised = n->op == FP_OP_QUANTIZED_ATTENTION;
    uint32_t padding_mask = is_quantised ? 5 : 3, past = is_quantised ? 8 : 4;
    fp_attention_work work = heads_in_result(x, n);
    /* The columns are those of a query, an equally wide key, and a value. */
    fp_expr columns = fp_add(x, fp_input_dim(n, WEIGHTS, -1), fp_dim(fp_view_result(n), -1));
    fp_expr per_row =
        fp_add(x, fp_scale(x, 2, fp_input_elements(x, n, WEIGHTS)), optional_elements(x, n, BIAS));

    work.widths = per_head(x, fp_floordiv(x, columns, FP_SMALL(2)), params_of(n)->q_num_heads);
    work.keys =
        fp_add(x, params_of(n)->past_present_share_buffer ? FP_NOUGHT : work.keys, cached(n, past));
    work.masks = fp_view_has(n, padding_mask) + fp_view_has(n, past + 1);
    work.projection = fp_mul(x, fp_row_count(x, fp_view_input(n, INPUT)), per_row);
    return work;
}

/* An upper bound: which blocks a query meets depends on data. */
static fp_expr paged_keys(fp_exprs *x, const fp_node_view *n, uint32_t key_cache)
{
    return fp_dims_product(x, fp_view_input(n, key_cache), 0, 2);
}

fp_expr fp_filled_length(fp_exprs *x, const fp_node_view *n)
{
    int64_t filled = params_of(n)->k_len;

    if (filled == FP_UNSET)
        return fp_input_dim(n, VALUE, -2);
    return filled > 1 ? fp_int(x, filled) : FP_ONE;
}

fp_attention_work fp_attention_work_of(fp_exprs *x, const fp_node_view *n)
{
    enum { PAST_KEY = 4, PACKED_KEY_CACHE = 3 };
    fp_attention_work work;

    switch (n->op) {
    case FP_OP_MULTI_HEAD_ATTENTION:
        return multi_head(x, n);
    case FP_OP_GROUP_QUERY_ATTENTION:
        return group_query(x, n);
    case FP_OP_PROJECTED_ATTENTION:
    case FP_OP_QUANTIZED_ATTENTION:
        return projected(x, n);
    case FP_OP_PACKED_PAGED_ATTENTION:
        work = heads_in_result(x, n);
        work.keys = paged_keys(x, n, PACKED_KEY_CACHE);
        return work;
    case FP_OP_PAGED_ATTN:
        work = plain(x, n);
        work.keys = paged_keys(x, n, KEY);
        return work;
    case FP_OP_FLASH_DECODING:
        work = plain(x, n);
        work.keys = fp_filled_length(x, n);
        return work;
    case FP_OP_FLASH_ATTN:
        work = plain(x, n);
        work.keys = fp_add(x, work.keys, cached(n, PAST_KEY));
        return work;
    default:
        return plain(x, n);
    }
}

fp_expr fp_attention_flops(fp_exprs *x, const fp_attention_work *work, int per_width, int per_score)
{
    fp_expr each =
        fp_add(x, fp_scale(x, per_width, work->widths), fp_int(x, per_score + work->masks));

    return fp_add(x, work->projection, fp_mul(x, fp_mul(x, work->queries, work->keys), each));
}

/* ---- Families -------------------------------------------------------------------------------- */

/* Two products, a scale and a softmax; the gradient of the queries or keys needs a third product.
 * Scores never reach memory, and causal or windowed ones earn no discount. */
fp_formula fp_family_flash_attn(fp_exprs *x, const fp_node_view *n)
{
    fp_attention_work work = fp_attention_work_of(x, n);
    bool through_softmax =
        n->op == FP_OP_FLASH_ATTN_BACKWARD_Q || n->op == FP_OP_FLASH_ATTN_BACKWARD_K;
    int softcap = params_of(n)->softcap != 0 ? FP_TRANSCENDENTAL_FLOPS + 2 : 0;
    fp_expr flops = through_softmax ? fp_attention_flops(x, &work, 3, 20 + softcap)
                                    : fp_attention_flops(x, &work, 2, 15 + softcap);

    return fp_kernel_formula(x, n, flops, FP_ATTENTION_LAUNCH_NS);
}

/* Whether the size is outside [1, most], for every value of its symbols. */
static bool proves_outside(fp_exprs *x, fp_expr size, uint32_t most)
{
    return size == FP_NOUGHT || fp_proves_lt(x, FP_SMALL(most), size);
}

fp_formula fp_family_flash_decoding_cuda(fp_exprs *x, const fp_node_view *n)
{
    if (proves_outside(x, fp_input_dim(n, QUERY, -2), 1))
        return fp_infeasible("the decoding kernel takes one query position");
    if (proves_outside(x, fp_input_dim(n, QUERY, -1), MAX_DECODING_WIDTH))
        return fp_infeasible("the decoding kernel takes heads 1 to 128 wide");
    return fp_family_flash_attn(x, n);
}

fp_formula fp_family_paged_attn(fp_exprs *x, const fp_node_view *n)
{
    return fp_family_flash_attn(x, n);
}
