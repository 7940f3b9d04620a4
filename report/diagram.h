/* A plan as a drawing: boxes in rows, from the inputs down to the outputs. */
#ifndef FP_REPORT_DIAGRAM_H
#define FP_REPORT_DIAGRAM_H

#include "fusion/plan.h"

typedef enum { FP_BOX_INPUT, FP_BOX_NODE, FP_BOX_FUSION, FP_BOX_OUTPUT } fp_box_kind;

/* Horizontal positions are signed, in hundredths of the distance between neighbouring boxes. */
enum { FP_COLUMN_PITCH = 100 };

typedef struct {
    fp_box_kind kind;
    uint32_t id; /* of its tensor; or of its canonical node, which for a fusion is the root */
    uint32_t row;
    int32_t x;
    /* Its edges share one lane through the rows below it. An edge to a box beyond the lane's end is
     * not drawn: a mask that every layer reads would cross the whole drawing. */
    int32_t *lane;
    uint32_t lane_length;
    bool is_extra; /* it is in the first run of a repeat, and some later run lacks it */
} fp_box;

/* `count` runs of `period` rows each. Every later run has only boxes like those of the first. */
typedef struct {
    uint32_t first_row, period, count;
} fp_repeat;

typedef struct {
    fp_box *boxes;
    uint32_t box_count, row_count;
    const uint32_t *box_of; /* by canonical node */
    fp_lists producers, consumers;
    fp_lists rows;
    FP_VEC(fp_repeat) repeats;
} fp_diagram;

/* The diagram lives in `arena`. */
fp_status fp_draw_plan(const fp_fusion_plan *plan, fp_arena *arena, fp_diagram *diagram);

/* The chosen fusion that a box stands for, or NULL. */
const fp_candidate *fp_box_fusion(const fp_fusion_plan *plan, const fp_box *box);
/* Its canonical nodes, the root first. Valid as long as the box is. */
fp_ids fp_box_members(const fp_fusion_plan *plan, const fp_box *box);

/* The tensors that a canonical node has edges from, or FP_NONE for one that is omitted; false past
 * the last. A body is drawn above its node, which reads the body's outputs. */
bool fp_drawn_input(const fp_canonical *canonical, const fp_node *node, uint32_t index,
                    uint32_t *tensor);

/* ---- The steps after the boxes are linked ---------------------------------------------------- */

fp_status fp_place_boxes(fp_diagram *diagram, fp_arena *arena);
/* `likeness` is by box, and equal for boxes that do the same work. */
fp_status fp_find_repeats(fp_diagram *diagram, const uint32_t *likeness, fp_arena *arena);

#endif
