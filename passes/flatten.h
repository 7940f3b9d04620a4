/* Makes the flat graph of a model (ir/nesting.h).
 *
 * Needs a sorted model with inferred shapes, which it does not change. The numbers and names of the
 * nodes depend on the model alone, and not on which bodies are closed. */
#ifndef FP_PASSES_FLATTEN_H
#define FP_PASSES_FLATTEN_H

#include "ir/model.h"
#include "ir/nesting.h"

typedef struct {
    /* NULL, or by node of the flat graph: its bodies are to be closed. */
    const bool *closes;
    /* Also inlines the calls that stand for fusions. Such a graph is only for matching patterns: it
     * has no ordering edges, and its names may repeat. */
    bool inlines_fusions;
} fp_flatten_options;

/* `flat` is a fork for the caller to release, or NULL if the model has no body to flatten. Its
 * order goes scope by scope, with an inlined function's nodes in the place of its call. */
fp_status fp_flatten(const fp_model *model, fp_flatten_options options, fp_model **flat);

#endif
