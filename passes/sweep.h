/* Finds the sizes at which a decision changes, without trying every size. */
#ifndef FP_PASSES_SWEEP_H
#define FP_PASSES_SWEEP_H

#include "base/vec.h"

/* Sets `digest` to something that is equal for equal decisions. */
typedef fp_status fp_decide(void *context, uint64_t size, uint64_t *digest);

typedef FP_VEC(uint64_t) fp_size_vec;

/* Fills `starts` with `first`, and then each size up to `last` whose decision differs from that of
 * the size before it. Samples lie an eighth apart, so every size up to 16 is one; a change that is
 * undone between two of them goes unseen. */
fp_status fp_find_flips(uint64_t first, uint64_t last, fp_decide *decide, void *context,
                        fp_arena *arena, fp_size_vec *starts);

#endif
