/* Works out the group of each call that stands for a fusion (fp_node_extra.fusion), so that a
 * fused model costs what its plan said.
 *
 * A file says only which kind a call is. Patterns also look outside their own nodes, so the calls
 * are inlined, all at once, and the patterns are matched again on that graph. */
#ifndef FP_PASSES_RECOGNISE_H
#define FP_PASSES_RECOGNISE_H

#include "ir/model.h"

/* Takes over a sorted model with inferred shapes, and replaces it by a fork if it has such calls.
 * The caller releases `*model` also after a failure. */
fp_status fp_recognise_calls(fp_model **model);

#endif
