/* The part of a problem that prices alone do not settle.
 *
 * A node is in the core if a multi-exit offer has it, or if it is the root of an offer with a core
 * member. Any other node is folded away: an offer that covers it just pays its price. The core
 * falls into components, which share no offer and are solved one at a time. */
#ifndef FP_FUSION_SELECT_CORE_H
#define FP_FUSION_SELECT_CORE_H

#include "fusion/select/prices.h"

typedef struct {
    fp_offer_index *index;
    fp_prices prices;
    bool *has;
    uint32_t *parents; /* a union-find forest, whose roots are the components' lowest nodes */
} fp_core;

fp_status fp_core_find(fp_core *core, fp_offer_index *index);

/* The lowest node of the node's component. */
uint32_t fp_core_component(fp_core *core, uint32_t node);
void fp_core_unite(fp_core *core, uint32_t a, uint32_t b);

/* The saving after paying for the folded members. At 0 the offer cannot help. */
uint64_t fp_core_saving(const fp_core *core, const fp_offer *offer);

/* Packs a component from its last node down, giving each free node the offer that gains most among
 * those that fit. Returns the plan's core saving. */
uint64_t fp_core_read_out(fp_core *core, fp_ids component, uint32_t *picks);

/* Extends a plan for the core to the folded nodes. */
void fp_core_unfold(fp_core *core, uint32_t *picks);

#endif
