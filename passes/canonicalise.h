/* Makes the canonical graph: arithmetic on sizes and constants, no-ops and dead nodes vanish, equal
 * nodes merge, and chains of reshapes and transposes compose.
 *
 * Needs a sorted model with inferred shapes, which it does not change. In a flat graph each
 * scope is simplified on its own; other bodies stay as they are. */
#ifndef FP_PASSES_CANONICALISE_H
#define FP_PASSES_CANONICALISE_H

#include "ir/canonical.h"

/* On success the caller releases canonical->model. */
fp_status fp_canonicalise(const fp_model *source, fp_canonical *canonical);

#endif
