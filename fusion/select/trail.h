/* Sets of offers that share their parts, so that each of many partial plans costs one cell.
 *
 * A trail is FP_NONE for no offers, an offer's id for that one, or else a cell that joins two
 * trails. Cells count their references and are reused. */
#ifndef FP_FUSION_SELECT_TRAIL_H
#define FP_FUSION_SELECT_TRAIL_H

#include "fusion/select/index.h"

typedef struct {
    uint32_t parts[2];
    uint32_t references; /* in a free cell, the next free cell's trail */
} fp_trail_cell;

/* Start from (fp_trails){.arena = arena, .index = index, .free = FP_NONE}. */
typedef struct {
    fp_arena *arena;
    const fp_offer_index *index;
    FP_VEC(fp_trail_cell) cells;
    uint32_t free;
    fp_id_vec pending;
} fp_trails;

/* `joined` gets a new reference; those to the two parts stay with the caller. */
fp_status fp_trail_join(fp_trails *trails, uint32_t a, uint32_t b, uint32_t *joined);
void fp_trail_drop(fp_trails *trails, uint32_t trail);
/* Enters the trail's offers in a plan. */
fp_status fp_trail_pick(fp_trails *trails, uint32_t trail, uint32_t *picks);

#endif
