/* Proof that a table of sines or cosines has one entry for both values of a pair (L23). */
#ifndef FP_FUSION_PATTERNS_ROPE_TABLE_H
#define FP_FUSION_PATTERNS_ROPE_TABLE_H

#include "fusion/guard.h"

/* Of a table whose last axis has a known, even size: whether its rows run a b c a b c or, when
 * interleaved, a a b b c c. */
bool fp_proves_paired(fp_match *m, uint32_t table, bool interleaved);

#endif
