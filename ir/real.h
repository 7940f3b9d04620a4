/* Floating-point numbers as text: exact, and the same in every locale. */
#ifndef FP_IR_REAL_H
#define FP_IR_REAL_H

#include "base/text.h"
#include "ir/dtype.h"

/* Reads a signed decimal number, `inf` or `nan`; a final `f` rounds to f32. Returns the bytes read,
 * 0 when there is no number. */
size_t fp_real_parse(const char *text, size_t size, double *value);

/* The fewest digits that give `value` again once rounded to `dtype`. Never looks like an integer.
 */
void fp_real_print(double value, fp_dtype dtype, fp_text *out);

/* The same for a double, but with the final `f` where that is exact and shorter. */
void fp_real_print_tersely(double value, fp_text *out);

#endif
