#ifndef FP_IR_DTYPE_H
#define FP_IR_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
#define FP_DTYPE(id, name, bits, class) FP_DTYPE_##id,
#include "ir/dtypes.def"
#undef FP_DTYPE
    FP_DTYPE_COUNT
} fp_dtype;

typedef enum {
    FP_CLASS_FLOAT,
    FP_CLASS_SIGNED,
    FP_CLASS_UNSIGNED,
    FP_CLASS_BOOL,
    FP_CLASS_OTHER,
} fp_dtype_class;

const char *fp_dtype_name(fp_dtype dtype);
/* An unknown dtype, and a string, count as 32. */
unsigned fp_dtype_bits(fp_dtype dtype);
fp_dtype_class fp_dtype_class_of(fp_dtype dtype);
bool fp_dtype_is_float(fp_dtype dtype);
/* Integers and bool. */
bool fp_dtype_is_integral(fp_dtype dtype);
/* Ignores case. */
bool fp_dtype_parse(const char *name, size_t length, fp_dtype *dtype);

/* The nearest value of a float dtype of 16 bits or more; any other dtype leaves `value` as it is.
 */
double fp_dtype_round(fp_dtype dtype, double value);

/* The bits of that nearest value, in a float dtype of 16 bits or more. */
uint64_t fp_dtype_encode(fp_dtype dtype, double value);

/* Element `index` of packed little-endian data. False for a dtype that is not decoded: for
 * fp_dtype_load_int, all but integers and bool; for fp_dtype_load_real, all but those and floats of
 * 16 bits or more. */
bool fp_dtype_load_int(fp_dtype dtype, const void *data, uint64_t index, int64_t *value);
bool fp_dtype_load_real(fp_dtype dtype, const void *data, uint64_t index, double *value);
/* Stores the nearest value of a float dtype of 16 bits or more. */
void fp_dtype_store_real(fp_dtype dtype, void *data, uint64_t index, double value);

#endif
