/* Attention and RotaryEmbedding; and ONNX Runtime's MultiHeadAttention and RotaryEmbedding. */
#include <math.h>

#include "backends/onnxruntime/forms/finder.h"
#include "fusion/patterns/attention/product.h"
#include "fusion/patterns/attention/strides.h"

enum { SLICE_INPUTS_OPSET = 10, ATTENTION_OPSET = 23 };
enum { BATCH, HEADS, POSITIONS, WIDTH, HEADED_RANK };

/* ---- Attention ------------------------------------------------------------------------------- */

enum { QUERY, KEY, VALUE, OPERAND_COUNT };

/* Whether [batch, heads, positions, width] is stored densely: as that, or with the heads `packed`
 * into the last axis. */
static bool is_dense(const fp_form_finder *f, const fp_type *type, bool packed)
{
    return fp_is_laid_out(f->x, type, packed ? (int[]){BATCH, POSITIONS, HEADS, WIDTH} : NULL);
}

static bool all_are_dense(const fp_form_finder *f, bool packed)
{
    for (uint32_t slot = QUERY; slot < OPERAND_COUNT; slot++)
        if (fp_own_type(f, fp_proposed(f, slot))->has_strides ||
            !is_dense(f, fp_seen_operand(f, slot), packed))
            return false;
    return is_dense(f, fp_seen_result(f), packed);
}

static const fp_type *as_stored(fp_form_finder *f, const fp_type *type, bool packed)
{
    const fp_expr *dims = type->dims;

    if (!packed)
        return fp_shaped(f, HEADED_RANK, dims);
    return fp_shaped(
        f, 3, (fp_expr[]){dims[BATCH], dims[POSITIONS], fp_mul(f->x, dims[HEADS], dims[WIDTH])});
}

/* What a fully masked row gives depends on the operator and on the runtime's version (L21). */
static fp_refusal check_scoring(const fp_form_finder *f, const fp_attention_params *params)
{
    if (params->mask_values.count > 0 || params->nan_guard)
        return FP_REFUSE(MASK, f->form->result,
                         "is masked or guarded, and the operator may differ on a fully masked row");
    if (f->node->operand_count != OPERAND_COUNT || params->softcap != 0 ||
        params->floor != -INFINITY || !(params->scale > 0))
        return FP_REFUSE(ATTENTION, f->form->result,
                         "has a cache, a cap, a floor or a negative scale");
    return FP_ACCEPT;
}

/* The kernels broadcast nothing, and fail on what is empty from axis `filled` on. */
static fp_refusal check_sizes(const fp_form_finder *f, int filled)
{
    const fp_type *result = fp_seen_result(f);

    for (uint32_t slot = QUERY; slot < OPERAND_COUNT; slot++) {
        const fp_type *type = fp_seen_operand(f, slot);
        fp_expr rows = fp_dim(slot == QUERY ? result : fp_seen_operand(f, KEY), POSITIONS);
        fp_expr width = fp_dim(slot == VALUE ? result : fp_seen_operand(f, QUERY), WIDTH);

        if (type->rank != HEADED_RANK || result->rank != HEADED_RANK)
            return FP_REFUSE(RANK, fp_proposed(f, slot), "has more than one batch axis");
        if (type->dtype != result->dtype)
            return FP_REFUSE(CAST, fp_proposed(f, slot), "has another dtype than the result");
        if (type->dims[BATCH] != result->dims[BATCH] || type->dims[POSITIONS] != rows ||
            type->dims[WIDTH] != width ||
            !fp_proves_le(f->x, FP_ONE, fp_dims_product(f->x, type, filled, HEADED_RANK)))
            return FP_REFUSE(UNPROVEN_DIM, fp_proposed(f, slot), "may be broadcast, or empty");
    }
    return FP_ACCEPT;
}

/* The size of the factor that the queries and keys get before their product. */
static double early_scale(const fp_form_finder *f)
{
    const fp_candidate *candidate = f->query->candidate;
    uint32_t product = FP_NONE;
    double scale = 1, factor;

    for (uint32_t m = 0; m < candidate->member_count; m++)
        if (fp_is_product(&f->graph->nodes.items[candidate->members[m]]) &&
            candidate->members[m] < product)
            product = candidate->members[m];
    for (uint32_t m = 0; m < candidate->member_count; m++) {
        const fp_node *node = &f->graph->nodes.items[candidate->members[m]];

        for (uint32_t slot = 0; candidate->members[m] < product && slot < 2; slot++)
            if ((node->op == FP_OP_MUL || node->op == FP_OP_DIV) &&
                fp_known_element(f->x, fp_input(f->graph, node, slot), 0, &factor))
                scale *= node->op == FP_OP_MUL ? factor : 1 / factor;
    }
    return fabs(scale);
}

fp_refusal fp_form_attention(fp_form_finder *f)
{
    const fp_attention_params *proposed = f->node->params;
    fp_attention_params params = fp_default_params(FP_OP_FLASH_ATTN).attention_params;
    bool is_standard = f->model->opset >= ATTENTION_OPSET;
    int64_t heads, kv_heads;

    FP_REQUIRE(fp_check_either(f, ATTENTION_OPSET, FP_ONLY_F32));
    FP_REQUIRE(check_scoring(f, proposed));
    FP_REQUIRE(check_sizes(f, is_standard ? BATCH : HEADS));
    if (!fp_as_int(f->x, fp_dim(fp_seen_operand(f, QUERY), HEADS), &heads) ||
        !fp_as_int(f->x, fp_dim(fp_seen_operand(f, KEY), HEADS), &kv_heads) ||
        fp_dim(fp_seen_operand(f, VALUE), HEADS) != fp_int(f->x, kv_heads) ||
        fp_dim(fp_seen_result(f), HEADS) != fp_int(f->x, heads) ||
        (is_standard ? heads % kv_heads != 0 : heads != kv_heads))
        return FP_REFUSE(HEADS, fp_proposed(f, KEY), "has heads that the operator cannot count");

    bool packed = !is_standard || !all_are_dense(f, false);

    if (packed && !all_are_dense(f, true))
        return FP_REFUSE(LAYOUT, f->form->result, "and its operands are not laid out alike");

    /* The operators scale after the product, so a factor that keeps it finite stays in front. */
    double early = fmin(1, early_scale(f));
    const fp_type *queries = as_stored(f, fp_seen_operand(f, QUERY), packed);

    params.scale = fp_dtype_round(FP_DTYPE_F32, proposed->scale / early);
    if (!isnormal(params.scale) || !isnormal(fp_dtype_round(FP_DTYPE_F32, early)))
        return FP_REFUSE(NUMERICS, f->form->result, "has a scale that f32 cannot hold");
    if (early < 1) {
        fp_add_step(f, FP_OP_MUL, NULL, queries);
        fp_give_tensor(f, 0, fp_proposed(f, QUERY), queries);
        FP_REQUIRE(fp_give_filled(f, 1, fp_shaped(f, 0, NULL), early));
    }
    params.q_num_heads = packed ? heads : 0;
    params.kv_num_heads = packed && is_standard ? kv_heads : 0;
    fp_add_step(f, is_standard ? FP_OP_FLASH_ATTN : FP_OP_MULTI_HEAD_ATTENTION, &params,
                as_stored(f, fp_seen_result(f), packed));
    for (uint32_t slot = QUERY; slot < OPERAND_COUNT; slot++)
        fp_give_tensor(f, slot, fp_proposed(f, slot),
                       as_stored(f, fp_seen_operand(f, slot), packed));
    if (early < 1)
        fp_give(f, QUERY, (fp_form_operand){FP_FROM_STEP, 0, queries});
    return FP_ACCEPT;
}

/* ---- Rotary embeddings ----------------------------------------------------------------------- */

enum { ROTATED, COSINES, SINES, FIRST_POSITION };
enum { SLICE_STARTS = 1, SLICE_ENDS, SLICE_AXES, SLICE_STEPS };

/* Of a table as it broadcasts against four axes. */
static fp_expr table_dim(const fp_type *table, int axis)
{
    return axis < HEADED_RANK - table->rank ? FP_ONE : fp_dim(table, axis - HEADED_RANK);
}

static fp_form_operand one_integer(fp_form_finder *f, int64_t value)
{
    fp_type type = fp_tensor_type(FP_DTYPE_I64, 1, (fp_expr[]){FP_ONE});

    return (fp_form_operand){FP_FILLED, FP_NONE, fp_intern_type(f->model, &type), (double)value};
}

/* The operators take one entry for each pair, so a table as wide as the rows is sliced first. */
static fp_form_operand half_table(fp_form_finder *f, uint32_t slot, fp_type shape)
{
    bool interleaved = ((const fp_rope_params *)f->node->params)->interleaved;
    fp_expr *last = &shape.dims[shape.rank - 1], half = fp_dim(fp_seen_operand(f, slot), -1);
    fp_form_operand table = {FP_FROM_TENSOR, fp_proposed(f, slot),
                             fp_shaped(f, shape.rank, shape.dims)};
    int64_t pairs;

    if (*last == half || !fp_as_int(f->x, half, &pairs))
        return table;
    *last = half;

    const fp_type *sliced = fp_shaped(f, shape.rank, shape.dims);

    fp_add_step(f, FP_OP_SLICE, NULL, sliced);
    fp_give(f, 0, table);
    fp_give(f, SLICE_STARTS, one_integer(f, 0));
    fp_give(f, SLICE_ENDS, one_integer(f, interleaved ? 2 * pairs : pairs));
    fp_give(f, SLICE_AXES, one_integer(f, shape.rank - 1));
    fp_give(f, SLICE_STEPS, one_integer(f, interleaved ? 2 : 1));
    return (fp_form_operand){FP_FROM_STEP, f->form->step_count - 1, sliced};
}

/* The standard operator takes a table for each batch entry. The runtime's takes one for all. */
static fp_refusal shape_tables(fp_form_finder *f, int positions, fp_type *shape)
{
    const fp_type *x = fp_seen_operand(f, ROTATED),
                  *table = fp_own_type(f, fp_proposed(f, COSINES));
    fp_expr dims[] = {table_dim(table, BATCH), x->dims[positions], fp_dim(table, -1)};
    bool is_standard = f->model->opset >= ATTENTION_OPSET;

    if (table_dim(table, HEADS + POSITIONS - positions) != FP_ONE ||
        table_dim(table, positions) != x->dims[positions] ||
        dims[BATCH] != (is_standard ? x->dims[BATCH] : FP_ONE))
        return FP_REFUSE(BROADCAST, fp_proposed(f, COSINES),
                         "does not have the batch and the positions that the operator expects");
    *shape = *fp_shaped(f, 2 + is_standard, dims + !is_standard);
    return FP_ACCEPT;
}

fp_refusal fp_form_rope(fp_form_finder *f)
{
    fp_rope_params params = *(const fp_rope_params *)f->node->params;
    const fp_type *x = fp_seen_operand(f, ROTATED);
    fp_type shape;

    FP_REQUIRE(fp_check_either(f, ATTENTION_OPSET, FP_ONLY_F32));
    FP_REQUIRE(fp_check_opset(f, SLICE_INPUTS_OPSET));
    if (x->rank != HEADED_RANK)
        return FP_REFUSE(RANK, fp_proposed(f, ROTATED),
                         "does not have a batch, heads and positions");

    bool packed = shape_tables(f, POSITIONS, &shape).reason != FP_ACCEPTED;
    fp_type headed = *x;

    if (packed) {
        FP_REQUIRE(shape_tables(f, HEADS, &shape));
        headed.dims[HEADS] = x->dims[POSITIONS];
        headed.dims[POSITIONS] = x->dims[HEADS];
    }
    if (!fp_as_int(f->x, headed.dims[HEADS], &params.num_heads) || params.num_heads == 0)
        return FP_REFUSE(HEADS, fp_proposed(f, ROTATED),
                         "has heads that the operator cannot count");

    /* Whole rows of four axes are rotated without a look at that count. */
    if (!packed && params.rotary_embedding_dim == 0 && params.num_heads > 1)
        f->any_size =
            fp_dim(fp_proven(&f->graph->tensors.items[fp_proposed(f, ROTATED)])->type, HEADS);

    fp_form_operand cosines = half_table(f, COSINES, shape), sines = half_table(f, SINES, shape);

    x = as_stored(f, &headed, packed);
    fp_add_step(f, FP_OP_ROPE, &params, x);
    fp_give_tensor(f, ROTATED, fp_proposed(f, ROTATED), x);
    fp_give(f, COSINES, cosines);
    fp_give(f, SINES, sines);
    if (f->model->opset < ATTENTION_OPSET)
        fp_give(f, FIRST_POSITION, one_integer(f, 0));
    return FP_ACCEPT;
}
