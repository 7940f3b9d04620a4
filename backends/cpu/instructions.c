/* The primitives over the vectors of runtime/. Integers are held in 64 bits, and bytes and
 * 16-bit floats as f32. */
#include "backends/cpu/schedule.h"

enum { F32, INTEGER, BOOL, F64, VECTOR_TYPES };

static const struct {
    int cost;
    const char *code[VECTOR_TYPES];
} instructions[FP_PRIMITIVE_COUNT] = {
    [FP_DO_ADD] = {1, {"$0 + $1", "$0 + $1", NULL, "f64_add($0, $1)"}},
    [FP_DO_SUB] = {1, {"$0 - $1", "$0 - $1", NULL, "f64_sub($0, $1)"}},
    [FP_DO_MUL] = {1, {"$0 * $1", "$0 * $1", NULL, "f64_mul($0, $1)"}},
    [FP_DO_MUL_ADD] = {1, {"multiply_add($0, $1, $2)"}},
    [FP_DO_DIV] = {6, {"$0 / $1", NULL, NULL, "f64_div($0, $1)"}},
    [FP_DO_QUOTIENT] = {60, {NULL, "QUOTIENT($0, $1, $n)"}},
    [FP_DO_NEG] = {1, {"-$0", "-$0"}},
    [FP_DO_ABS] = {1, {"magnitude($0)"}},
    [FP_DO_MAXIMUM] = {3, {"maximum($0, $1)"}},
    [FP_DO_MINIMUM] = {3, {"minimum($0, $1)"}},
    [FP_DO_AT_LEAST] = {1, {"at_least($0, $1)", "choose_i64(to_mask($0 < $1), $1, $0)"}},
    [FP_DO_AT_MOST] = {1, {"at_most($0, $1)", "choose_i64(to_mask($0 > $1), $1, $0)"}},
    [FP_DO_SQRT] = {10, {"square_root($0)", NULL, NULL, "f64_root($0)"}},
    [FP_DO_ROUND] = {6, {"nearest($0)"}},
    [FP_DO_FLOOR] = {9, {"round_down($0)"}},
    [FP_DO_EXP] = {18, {"vexp($0)"}},
    [FP_DO_EXPM1] = {18, {"vexpm1($0)"}},
    [FP_DO_DECAY] = {14, {"decay($0)"}},
    [FP_DO_LOG] = {30, {"vlog($0)"}},
    [FP_DO_ERF] = {20, {"verf($0)"}},
    [FP_DO_TANH] = {20, {"vtanh($0)"}},
    [FP_DO_SIGMOID] = {24, {"vsigmoid($0)"}},
    [FP_DO_SIN] = {24, {"vsin($0)"}},
    [FP_DO_COS] = {24, {"vcos($0)"}},
    [FP_DO_POW] = {200, {"vpow($0, $1, $n)"}},
    [FP_DO_LT] = {1, {"$0 < $1", "to_mask($0 < $1)"}},
    [FP_DO_LE] = {1, {"$0 <= $1", "to_mask($0 <= $1)"}},
    [FP_DO_EQ] = {1, {"$0 == $1", "to_mask($0 == $1)", "$0 == $1"}},
    [FP_DO_NE] = {1, {"$0 != $1", "to_mask($0 != $1)", "$0 ^ $1"}},
    [FP_DO_AND] = {1, {NULL, "$0 & $1", "$0 & $1"}},
    [FP_DO_OR] = {1, {NULL, "$0 | $1", "$0 | $1"}},
    [FP_DO_NOT] = {1, {NULL, "~$0", "~$0"}},
    [FP_DO_WHERE] = {1, {"choose($0, $1, $2)", "choose_i64($0, $1, $2)", "($0 & $1) | (~$0 & $2)"}},
    [FP_DO_CAST] = {2},
    [FP_DO_UNLESS_NAN] = {3, {"UNLESS_NAN($0)"}},
};

/* By result, then by operand. Only a size, which is the same in every lane, is cast to f64. */
static const char *const casts[VECTOR_TYPES][VECTOR_TYPES] = {
    [F32] = {"$0", "CONVERT($0, f32v)", "CONVERT(-$0, f32v)", "narrow($0)"},
    [INTEGER] = {NULL, "$0", "CONVERT(-$0, i64v)"},
    [F64] = {"widen($0)", "f64_all((double)$0[0])"},
};

static int vector_type(fp_dtype dtype)
{
    return fp_is_among(dtype, FP_INTEGERS) ? INTEGER
           : dtype == FP_DTYPE_BOOL        ? BOOL
           : dtype == FP_DTYPE_F64         ? F64
                                           : F32;
}

const char *fp_vector_type(fp_dtype dtype)
{
    return (const char *[]){"f32v", "i64v", "mask", "f64v"}[vector_type(dtype)];
}

const char *fp_vector_code(fp_primitive primitive, fp_dtype operand, fp_dtype result)
{
    if (primitive == FP_DO_CAST && fp_is_among(result, FP_HALVES))
        return operand != FP_DTYPE_F32  ? NULL
               : result == FP_DTYPE_F16 ? "round_to_f16($0)"
                                        : "round_to_bf16($0)";
    return primitive == FP_DO_CAST ? casts[vector_type(result)][vector_type(operand)]
                                   : instructions[primitive].code[vector_type(operand)];
}

int fp_vector_cost(fp_primitive primitive)
{
    return instructions[primitive].cost;
}

bool fp_check_instructions(fp_kernel *kernel)
{
    for (uint32_t id = 0; id < kernel->arrays.count && !kernel->obstacle; id++) {
        const fp_array *array = kernel->arrays.items[id];
        int count = array->kind == FP_ARRAY_MAP ? fp_primitives[array->primitive].operand_count : 0;

        /* The host has instructions that multiply them as they are, at twice our rate or more. */
        if (array->kind == FP_ARRAY_MATMUL && fp_first_array_of(kernel, FP_HALVES))
            fp_obstruct(kernel, "kernels for a CPU multiply no matrices beside 16-bit floats");
        /* Elsewhere ONNX Runtime rounds in other blocks, and lets pairs of products saturate. */
        if (array->kind == FP_ARRAY_QUANTISED && array->rounds_left &&
            fp_wanted_isa() < FP_ISA_AVX2)
            fp_obstruct(kernel, "kernels round activations to 8 bits only with AVX2 or AVX-512");
        if (array->kind == FP_ARRAY_QUANTISED && !array->block && fp_wanted_isa() < FP_ISA_VNNI)
            fp_obstruct(kernel, "kernels multiply bytes only with AVX-512 VNNI");
        if (count &&
            !fp_vector_code(array->primitive, array->parts[count - 1]->dtype, array->dtype))
            fp_obstruct(kernel, fp_vector_cost(array->primitive)
                                    ? "kernels lack one of its ops in that dtype"
                                    : "kernels lack this op");
        if (kernel->obstacle)
            kernel->node = array->node;
    }
    return !kernel->obstacle;
}
