/* Memo keys: XXH3-128 over 64-bit words that hold no name or node id, so that equal layers have
 * equal keys. A key that must last into the next run spells everything out; any other takes the
 * address of what is interned, which is several times quicker. */
#ifndef FP_FUSION_KEY_H
#define FP_FUSION_KEY_H

#include "fusion/pricing.h"

/* Everything that the node's price depends on. */
fp_status fp_digest_node(fp_pricing *pricing, const fp_node *node, fp_memo_key *digest);

/* Everything that fp_price_group reads. */
fp_status fp_digest_group(fp_pricing *pricing, const fp_flow *flow, fp_priced_as as,
                          fp_memo_key *digest);

/* Everything that a back end reads of the same group. It is good for this run alone. */
fp_status fp_digest_kernel(fp_pricing *pricing, const fp_flow *flow, fp_memo_key *digest);

#endif
