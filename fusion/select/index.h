/* The offers of a packing problem, listed by root in an order that ignores how they were given.
 *
 * Throughout this folder a plan is an array `picks`: for each node, the chosen offer that is rooted
 * there, or FP_NONE. */
#ifndef FP_FUSION_SELECT_INDEX_H
#define FP_FUSION_SELECT_INDEX_H

#include "fusion/packing.h"

typedef struct {
    fp_arena *arena; /* freed when selection ends */
    fp_dag dag;
    const fp_offer *offers;
    uint32_t offer_count;
    fp_lists rooted; /* by precedence, then larger first, then by members, then as given */
    uint32_t *marks; /* one set of nodes, for any short task: those whose entry equals `mark` */
    uint32_t mark;
} fp_offer_index;

fp_status fp_index_offers(fp_offer_index *index, fp_arena *arena,
                          const fp_packing_problem *problem);

void fp_clear_marks(fp_offer_index *index);

static inline bool fp_is_marked(const fp_offer_index *index, uint32_t node)
{
    return index->marks[node] == index->mark;
}

static inline void fp_mark(fp_offer_index *index, uint32_t node)
{
    index->marks[node] = index->mark;
}

static inline void fp_mark_members(fp_offer_index *index, const fp_offer *offer)
{
    for (uint32_t i = 0; i < offer->member_count; i++)
        fp_mark(index, offer->members[i]);
}

/* Whether no member is marked. */
static inline bool fp_fits(const fp_offer_index *index, const fp_offer *offer)
{
    for (uint32_t i = 0; i < offer->member_count; i++)
        if (fp_is_marked(index, offer->members[i]))
            return false;
    return true;
}

/* Leaves exactly the plan's nodes marked. */
void fp_mark_plan(fp_offer_index *index, const uint32_t *picks);
uint64_t fp_plan_saving(const fp_offer_index *index, const uint32_t *picks);

#endif
