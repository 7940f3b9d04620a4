/* The ops for which ONNX Runtime's result is not the one that kernel/ops/ builds. */
#include <float.h>

#include "backends/onnxruntime/parts.h"
#include "kernel/builder.h"

static fp_expr is_one(fp_exprs *x, fp_expr size)
{
    return fp_sub(x, fp_min(x, size, FP_ONE), fp_min(x, FP_ONE, fp_floordiv(x, size, FP_SMALL(2))));
}

/* 1 if only the operand for true runs along the result's last axis that is not 1; else 0. The
 * search for that axis ends where the other two operands do. */
static fp_expr runs_alone(const fp_op_builder *b)
{
    fp_exprs *x = b->k->x;
    fp_expr alone = FP_NOUGHT;
    int searched = b->shape.rank > 0;

    for (uint32_t slot = 0; slot <= 2; slot += 2)
        if (fp_operand_tensor(b, slot)->type->rank > searched)
            searched = fp_operand_tensor(b, slot)->type->rank;
    for (int back = searched; back > 0; back--) {
        fp_expr size = b->shape.dims[b->shape.rank - back], here = FP_ONE;

        for (uint32_t slot = 0; slot <= 2; slot += 2) {
            const fp_type *type = fp_operand_tensor(b, slot)->type;
            fp_expr own = back > type->rank ? FP_ONE : fp_dim(type, -back);

            here = fp_mul(x, here, own == size ? FP_NOUGHT : is_one(x, own));
        }
        alone = fp_add(x, here, fp_mul(x, is_one(x, size), fp_sub(x, alone, here)));
    }
    return alone;
}

/* Adding 0 turns -0 into 0, and adding -0 changes nothing. */
static const fp_array *unsigned_zero_if(fp_kernel *k, const fp_array *x, fp_expr condition)
{
    if (condition == FP_NOUGHT || condition == FP_ONE)
        return condition == FP_ONE ? fp_shifted(k, x, 0) : x;
    return FP_MAP2(k, ADD, x,
                   FP_WHERE(k, FP_MAP2(k, EQ, fp_i64(k, condition), fp_i64(k, FP_ONE)),
                            fp_f32(k, 0), fp_f32(k, -0.0)));
}

/* ONNX Runtime fills each side with zeros where it is not gathered, and merges the two by testing
 * one of them for 0. So that side loses the sign of its zeros. */
static const fp_array *build_where(fp_op_builder *b, const fp_array *test)
{
    const fp_array *then = fp_array_at(b, 1), *otherwise = fp_array_at(b, 2);
    fp_kernel *k = b->k;

    if (then->dtype == FP_DTYPE_F32 && !k->obstacle) {
        fp_expr alone = runs_alone(b);

        then = unsigned_zero_if(k, then, fp_sub(k->x, FP_ONE, alone));
        otherwise = unsigned_zero_if(k, otherwise, alone);
    }
    return FP_WHERE(k, test, fp_expand(k, then, &b->shape), fp_expand(k, otherwise, &b->shape));
}

/* A bound that is left out is finite. */
static const fp_array *build_clamp(fp_op_builder *b, const fp_array *x)
{
    if (x->dtype != FP_DTYPE_F32)
        return NULL;
    x = FP_MAP2(b->k, AT_LEAST, x,
                fp_operand_tensor(b, 1) ? fp_expanded(b, 1) : fp_f32(b->k, -FLT_MAX));
    return FP_MAP2(b->k, AT_MOST, x,
                   fp_operand_tensor(b, 2) ? fp_expanded(b, 2) : fp_f32(b->k, FLT_MAX));
}

const fp_array *fp_build_as_onnxruntime(fp_op_builder *b)
{
    enum { MASK = 3 };
    const fp_array *extreme;

    switch (b->node->op) {
    case FP_OP_WHERE:
        return build_where(b, fp_expanded(b, 0));
    case FP_OP_CLAMP:
        return build_clamp(b, fp_expanded(b, 0));
    case FP_OP_REM:
        /* Some versions take fmod through doubles, which do not hold every i64. */
        return ((const fp_rem_params *)b->node->params)->fmod
                   ? fp_no_array(b->k, "kernels lack this op")
                   : NULL;
    case FP_OP_REDUCE_MAX:
    case FP_OP_REDUCE_MIN:
        /* What it makes of a row with a NaN depends on where in memory that lies. */
        extreme = fp_build_rows(b);
        return extreme ? FP_MAP1(b->k, UNLESS_NAN, extreme) : NULL;
    case FP_OP_FLASH_ATTN:
        /* It pads a mask that is too short, and its versions differ on a fully masked row. */
        return fp_operand_tensor(b, MASK) ? fp_no_array(b->k, "kernels lack this op") : NULL;
    case FP_OP_CONV:
    case FP_OP_GLOBAL_AVERAGE_POOL:
        return fp_build_convolution(b);
    default:
        return fp_build_quantised(b);
    }
}
