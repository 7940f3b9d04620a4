/* Makes candidates of a grown group and of its parts. */
#ifndef FP_FUSION_GENERIC_OFFER_H
#define FP_FUSION_GENERIC_OFFER_H

#include "fusion/generic/grow.h"
#include "fusion/generic/shortlist.h"

typedef struct {
    fp_grower *grower;
    const fp_kernel_spec *spec;
    fp_shortlist shortlist;
    uint32_t *owner_of;     /* see generic/exclusive.h */
    uint32_t room;          /* how many more parts this root may offer */
    bool capped;            /* at this root */
    FP_VEC(uint64_t) seen;  /* hashes of the groups offered at this root */
    FP_VEC(uint64_t) needs; /* by member: the cuts that it lies behind, its own included */
    FP_VEC(uint64_t) parts; /* sets of cuts that are not made */
    FP_VEC(bool) leading;   /* by member: in the current part, it is a view of an outside value */
    fp_id_vec members;
} fp_offerer;

/* Offers the last growth whole, without anything behind a cut, and then, smallest first and while
 * there is room, the parts in between. Each part holds the growth's required nodes. */
fp_status fp_offer_parts(fp_offerer *offerer, const fp_growth *growth);

#endif
