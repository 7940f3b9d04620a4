/* Keys and values that come from a cache. These extend a sketch of attention on the whole keys and
 * values, and give FP_IGNORE when there is no such cache. */
#ifndef FP_FUSION_PATTERNS_ATTENTION_CACHE_H
#define FP_FUSION_PATTERNS_ATTENTION_CACHE_H

#include "fusion/guard.h"

/* concat(past, new), which the kernel then writes too. */
fp_refusal fp_take_growing_cache(fp_match *m, fp_sketch *sketch);

/* The blocks that a table picks out of a pool. */
fp_refusal fp_take_paged_cache(fp_match *m, fp_sketch *sketch);

#endif
