/* The page explains nothing itself: it quotes the text reports, and stores each paragraph once. */
#ifndef FP_REPORT_HTML_PROSE_H
#define FP_REPORT_HTML_PROSE_H

#include "fusion/explain.h"
#include "report/plan.h"

typedef struct {
    const fp_plan *plan;
    fp_arena *arena;
    fp_pool paragraphs;
    fp_id_vec heading, notes; /* ids of paragraphs */

    fp_survey survey;
    fp_id_vec *of_fusion; /* by candidate; empty until it is asked for */
    fp_text captured;
} fp_prose;

fp_status fp_prose_open(fp_prose *prose, const fp_plan *plan, fp_arena *arena);

/* Replaces `paragraphs` by what `fuseplan explain` says of one of the user's nodes. It is
 * `abridged` if that command would also try a neighbour, or time the best plan with an alternative.
 */
fp_status fp_prose_explain(fp_prose *prose, uint32_t node, fp_id_vec *paragraphs, bool *abridged);

/* Replaces `lines` by what `--dump-after kernels` prints of a generated fusion. */
fp_status fp_prose_kernel(fp_prose *prose, const fp_candidate *fusion, fp_id_vec *lines);

#endif
