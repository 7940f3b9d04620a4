/* Adds a form's nodes to the graph being written. */
#ifndef FP_PASSES_REWRITE_WRITE_FORM_H
#define FP_PASSES_REWRITE_WRITE_FORM_H

#include "passes/rewrite/rewriter.h"

/* Writes nothing, and warns, if the weights cannot be folded after all. A form that starts a
 * function goes to r->body. */
fp_status fp_write_form(fp_rewriter *r, const fp_candidate *fusion, const fp_form *form,
                        fp_ids after, bool *written);

#endif
