/* Rules for operators whose result has the shape of their operands. */
#include "ir/shape/values.h"

void fp_shape_unary(fp_site *s)
{
    fp_yield_operand(s, 0, 0);
    fp_follow_map(s);
}

static void yield_as(fp_site *s, uint32_t slot, fp_dtype dtype)
{
    fp_type result = fp_like(fp_in(s, 0), dtype);

    fp_yield(s, slot, &result);
}

void fp_shape_predicate(fp_site *s)
{
    yield_as(s, 0, FP_DTYPE_BOOL);
}

void fp_shape_cast(fp_site *s)
{
    yield_as(s, 0, ((const fp_cast_params *)s->node->params)->to);
    fp_follow_map(s);
}

void fp_shape_cast_like(fp_site *s)
{
    yield_as(s, 0, fp_in(s, 1)->dtype);
    fp_follow_map(s);
}

/* The common case: `other` has the same sizes or 1, as far as its rank goes. */
static bool covers(const fp_type *type, const fp_type *other)
{
    int skipped = type->rank - other->rank;

    if (type == other)
        return true;
    if (other->rank == FP_RANK_UNKNOWN || skipped < 0)
        return false;
    for (int i = 0; i < other->rank; i++)
        if (other->dims[i] != FP_ONE && other->dims[i] != type->dims[skipped + i])
            return false;
    return true;
}

static void yield_broadcast(fp_site *s, fp_dtype dtype)
{
    uint32_t covered = 1;

    while (covered < s->node->operand_count && covers(fp_in(s, 0), fp_in(s, covered)))
        covered++;
    if (covered == s->node->operand_count && fp_in(s, 0)->dtype == dtype) {
        fp_yield_operand(s, 0, 0);
    } else {
        fp_type result = fp_like(fp_in(s, 0), dtype);

        for (uint32_t i = covered; i < s->node->operand_count; i++)
            fp_broadcast_into(s, &result, fp_in(s, i));
        fp_yield(s, 0, &result);
    }
    fp_follow_map(s);
}

void fp_shape_broadcast(fp_site *s)
{
    /* An exponent has a dtype of its own. */
    fp_dtype other = s->node->op == FP_OP_POW ? FP_DTYPE_UNKNOWN : fp_in(s, 1)->dtype;

    yield_broadcast(s, fp_dtype_or(fp_in(s, 0)->dtype, other));
}

/* ONNX stretches only the slope, and its runtime the input too. The runtime still infers the
 * input's rank, so a size that is read with another goes wrong. */
void fp_shape_prelu(fp_site *s)
{
    if (fp_in(s, 1)->rank > fp_in(s, 0)->rank)
        fp_yield_dtype(s, 0, fp_in(s, 0)->dtype);
    else
        fp_shape_broadcast(s);
}

void fp_shape_compare(fp_site *s)
{
    yield_broadcast(s, FP_DTYPE_BOOL);
}

void fp_shape_where(fp_site *s)
{
    yield_broadcast(s, fp_dtype_or(fp_in(s, 1)->dtype, fp_in(s, 2)->dtype));
}

void fp_shape_dropout(fp_site *s)
{
    fp_yield_operand(s, 0, 0);
    yield_as(s, 1, FP_DTYPE_BOOL);
}

void fp_shape_quantize(fp_site *s)
{
    const fp_quantize_params *params = s->node->params;
    fp_dtype implied = fp_given(s, 2) ? fp_in(s, 2)->dtype : FP_DTYPE_U8;

    yield_as(s, 0, fp_dtype_or(params->output_dtype, implied));
}

void fp_shape_dequantize(fp_site *s)
{
    const fp_quantize_params *params = s->node->params;

    yield_as(s, 0, fp_dtype_or(params->output_dtype, fp_in(s, 1)->dtype));
}

void fp_shape_dynamic_quantize(fp_site *s)
{
    yield_as(s, 0, FP_DTYPE_U8);
    fp_yield(s, 1, &(fp_type){.dtype = FP_DTYPE_F32});
    fp_yield(s, 2, &(fp_type){.dtype = FP_DTYPE_U8});
}

void fp_shape_random(fp_site *s)
{
    const fp_random_params *params = s->node->params;

    if (s->node->operand_count > 0) {
        yield_as(s, 0, fp_dtype_or(params->dtype, fp_in(s, 0)->dtype));
        return;
    }

    fp_type result = {.dtype = fp_dtype_or(params->dtype, FP_DTYPE_F32)};

    for (size_t i = 0; i < params->shape.count; i++)
        fp_append_dim(&result, fp_int(s->x, params->shape.items[i]));
    fp_yield(s, 0, &result);
}
