/* The values that a rotary embedding cuts out of a tensor's last axis. */
#ifndef FP_FUSION_PATTERNS_ROPE_PART_H
#define FP_FUSION_PATTERNS_ROPE_PART_H

#include "fusion/guard.h"

/* `count` of the `width` elements in each row of `source`: start, start + step, and so on. */
typedef struct {
    uint32_t source;
    int64_t width, start, step, count;
} fp_part;

/* Takes in the slice, split or gather that makes `tensor`, with the views that cut rows into pairs.
 * False when it is no part of anything. */
bool fp_take_part(fp_match *m, uint32_t tensor, fp_part *part);

/* Takes in the reshape that makes `tensor`, and returns its operand; else returns `tensor`. */
uint32_t fp_take_view(fp_match *m, uint32_t tensor);

/* The size of the last axis, or 0 when it is not a number. */
int64_t fp_width_of(const fp_exprs *x, const fp_type *type);

#endif
