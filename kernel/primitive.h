/* The operations that kernels are made of. */
#ifndef FP_KERNEL_PRIMITIVE_H
#define FP_KERNEL_PRIMITIVE_H

#include "ir/dtype.h"

/* What a vector holds. Every integer is widened to 64 bits. Wide reals are f64, and never stored.
 */
typedef enum {
    FP_LANES_REAL,
    FP_LANES_WHOLE,
    FP_LANES_TRUTH,
    FP_LANES_WIDE,
    FP_LANES_SAME
} fp_lanes;

typedef enum {
#define FP_PRIMITIVE(id, ...) FP_DO_##id,
#include "kernel/primitives.def"
#undef FP_PRIMITIVE
    FP_PRIMITIVE_COUNT
} fp_primitive;

typedef struct {
    uint8_t operand_count;
    uint8_t result; /* fp_lanes */
    uint8_t cost;
    const char *spellings[FP_LANES_SAME];
} fp_primitive_info;

extern const fp_primitive_info fp_primitives[FP_PRIMITIVE_COUNT];

typedef enum {
    FP_FOLD_SUM,
    FP_FOLD_PRODUCT,
    FP_FOLD_MAXIMUM,
    FP_FOLD_MINIMUM,
    FP_FOLD_PEAK,    /* a maximum that may miss a NaN: enough to steady a softmax */
    FP_FOLD_SQUARES, /* their sum */
} fp_folding_kind;

/* False for a dtype that kernels do not take. */
bool fp_lanes_of(fp_dtype dtype, fp_lanes *lanes);

#endif
