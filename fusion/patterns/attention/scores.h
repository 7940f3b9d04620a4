/* What happens to attention's scores between their product and the softmax. */
#ifndef FP_FUSION_PATTERNS_ATTENTION_SCORES_H
#define FP_FUSION_PATTERNS_ATTENTION_SCORES_H

#include "fusion/guard.h"

/* The roles of a softmax with its guard, for patterns to number their own after. */
enum { FP_GUARDED = FP_ROOT, FP_NANS, FP_NAN_FILL, FP_SOFTMAX, FP_SCORES, FP_SOFTMAX_ROLES_END };

#define FP_GUARDED_SOFTMAX_RULES                                                                   \
    FP_ALIAS(FP_GUARDED, FP_SOFTMAX),                                                              \
        FP_RULE(FP_GUARDED, WHERE, FP_NANS, FP_NAN_FILL, FP_SOFTMAX),                              \
        FP_RULE(FP_NANS, IS_NAN, FP_SOFTMAX), FP_RULE(FP_SOFTMAX, SOFTMAX, FP_SCORES)

/* That the softmax runs over the last axis alone, and that a guard turns NaN into 0. */
fp_refusal fp_check_guarded_softmax(fp_match *m);

enum { FP_MAX_SCORE_STEPS = 12 };

typedef struct {
    const fp_node *node;
    uint32_t slot; /* of the scores among its operands */
} fp_score_step;

/* From the softmax backwards. */
typedef struct {
    fp_score_step items[FP_MAX_SCORE_STEPS];
    uint32_t count;
    const fp_node *product; /* where they start; NULL when they lead to none */
} fp_score_steps;

fp_score_steps fp_find_score_steps(const fp_match *m, uint32_t scores);

typedef struct {
    uint32_t tensor;
    const fp_type *scores; /* as they are shaped where it meets them */
    double value;          /* the factor of an additive mask, or the fill of a boolean one */
    bool hides;            /* of a boolean one: true means masked out */
} fp_mask;

/* The steps, with every scale moved in front of the masks (L22). */
typedef struct {
    double scale, softcap, floor;
    fp_mask masks[FP_MAX_ATTENTION_MASKS]; /* the last to apply comes first */
    uint32_t mask_count;
} fp_scoring;

fp_scoring fp_no_scoring(void);

/* Takes in the step that comes before those that `scoring` holds. */
fp_refusal fp_read_score_step(fp_match *m, fp_score_step step, fp_scoring *scoring);

/* The number by which a Mul or Div scales its operand `slot`, whose shape it keeps. */
fp_refusal fp_read_scale(fp_match *m, const fp_node *node, uint32_t slot, double *scale);

/* Of a Mul or Div: the slot that is not the constant. */
uint32_t fp_scaled_slot(const fp_match *m, const fp_node *node);

/* Whether their last two sizes are proven equal. */
bool fp_have_equal_matrices(const fp_type *a, const fp_type *b);

/* That a reshape regroups only the axes before the last two. */
fp_refusal fp_check_keeps_matrices(const fp_match *m, const fp_node *reshape);

#endif
