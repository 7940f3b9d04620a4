#include "kernel/primitive.h"

const fp_primitive_info fp_primitives[FP_PRIMITIVE_COUNT] = {
#define FP_PRIMITIVE(id, operands, result, cost, ...)                                              \
    [FP_DO_##id] = {operands, FP_LANES_##result, cost, {__VA_ARGS__}},
#include "kernel/primitives.def"
#undef FP_PRIMITIVE
};

bool fp_lanes_of(fp_dtype dtype, fp_lanes *lanes)
{
    *lanes = dtype == FP_DTYPE_F32    ? FP_LANES_REAL
             : dtype == FP_DTYPE_BOOL ? FP_LANES_TRUTH
                                      : FP_LANES_WHOLE;
    return *lanes != FP_LANES_WHOLE || dtype == FP_DTYPE_I64 || dtype == FP_DTYPE_I32;
}
