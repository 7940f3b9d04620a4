/* Which nodes one generated kernel can hold.
 *
 * Elementwise and movement ops always fit: they only compute an element, or where to find it. A row
 * reduction needs its whole row at once, so the kernel loops over rows. That works while every
 * reduction has the same rows, and what follows a reduction stays within its row, up to the order
 * in which the kernel finally writes. A "frame" stands for one way of laying those rows out. */
#ifndef FP_FUSION_GENERIC_FIT_H
#define FP_FUSION_GENERIC_FIT_H

#include "fusion/state.h"

/* Other frames are the id of the view or transpose that starts them. */
#define FP_FRAME_OF_OUTPUTS (FP_NONE - 1)
#define FP_FRAME_MIXED FP_NONE /* the value is read across rows */

/* The rows of a group's reductions. Zero is a group that has none yet. */
typedef struct {
    const fp_type *type;
    fp_axes kept; /* those that tell the rows apart */
    uint32_t frame;
} fp_group_rows;

/* Why no generic group can hold the node; FP_ACCEPT if one can. */
fp_refusal fp_check_fusable(const fp_planner *planner, uint32_t id);

/* The frame in which a member that is in `frame` reads one of its operands. */
uint32_t fp_operand_frame(const fp_planner *planner, uint32_t id, uint32_t slot, uint32_t frame);

/* Whether a fusable node can join a group in which its readers are in `frame`. If it reduces, and
 * can, it sets the group's rows. */
fp_refusal fp_join_rows(const fp_planner *planner, uint32_t id, uint32_t frame,
                        fp_group_rows *rows);

#endif
