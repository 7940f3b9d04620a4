/* Gives every node of a model's main graph its cost.
 *
 * Needs a sorted graph with inferred shapes. Changes no node or tensor; the result lives in the
 * model's arena. */
#ifndef FP_PASSES_ANNOTATE_H
#define FP_PASSES_ANNOTATE_H

#include "cost/pricer.h"
#include "cost/total.h"

typedef struct {
    fp_pricer *pricer;    /* for types with the bound sizes substituted */
    const fp_cost *nodes; /* by node id; add some of them up with an fp_tally */
    fp_total total;
    fp_expr parameter_count, parameter_bytes; /* of stored tensors, in bodies too */
    fp_expr peak_bytes; /* see cost/memory.h; FP_UNKNOWN while a size is symbolic */
} fp_annotation;

/* FP_ERR_OVERFLOW names the node whose count, or whose share of the total, is too large. */
fp_status fp_annotate(fp_model *model, const fp_pricer_options *options, fp_annotation *annotation,
                      fp_error *error);

#endif
