/* A softmax with the scales and masks before it, and the guard against NaN after it. */
#include "fusion/patterns/attention/scores.h"

static const fp_rule rules[] = {FP_GUARDED_SOFTMAX_RULES};

/* Takes in the steps that only the softmax reads, as far back as they are scales and masks. */
static fp_scoring take_steps(fp_match *m)
{
    fp_score_steps steps = fp_find_score_steps(m, m->values[FP_SCORES]);
    fp_scoring scoring = fp_no_scoring();
    fp_match_counts taken = m->counts;

    for (uint32_t i = 0; i < steps.count; i++) {
        const fp_node *node = steps.items[i].node;

        if (m->flow->tensors[node->outputs[0]].uses != 1 ||
            fp_read_score_step(m, steps.items[i], &scoring).reason != FP_ACCEPTED)
            break;
        fp_include_node(m, node);
        /* A view at the start belongs to whatever makes the scores. */
        if (node->op != FP_OP_RESHAPE)
            taken = m->counts;
    }
    m->counts = taken;
    return scoring;
}

static fp_refusal guard(fp_match *m)
{
    if (fp_check_guarded_softmax(m).reason != FP_ACCEPTED)
        return FP_IGNORE;

    fp_scoring scoring = take_steps(m);

    return scoring.scale != 1 || scoring.mask_count > 0 || fp_has(m, FP_NANS) ? FP_ACCEPT
                                                                              : FP_IGNORE;
}

const fp_pattern fp_pattern_masked_softmax = {"masked_softmax", FP_RULES(rules), .guard = guard};
