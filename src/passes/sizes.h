/* Binds a model's symbolic sizes to the numbers that the user gives.
 *
 * Needs: an inferred model, which it does not change. */
#ifndef FP_PASSES_SIZES_H
#define FP_PASSES_SIZES_H

#include "ir/model.h"

enum { FP_ASSUMED_BATCH = 1, FP_ASSUMED_SIZE = 128 };

typedef struct {
    const char *name; /* the symbol as the model spells it */
    uint64_t value;
    bool assumed;
} fp_bound_dim;

typedef struct {
    fp_subst subst;            /* the model's facts, and the numbers */
    FP_VEC(fp_bound_dim) dims; /* every symbol that now has a number, in the model's order */
} fp_sizes;

/* Both calls fail with FP_ERR_ARGUMENT on a name that the model lacks, and on numbers that
 * contradict each other, a declared type or the model's facts. Their results belong to the caller,
 * who releases the model; `sizes` lives in its arena, and stays valid in forks of it. */

/* For counting: a clone in which the given sizes are facts, inferred again so that its types know
 * as much as they can. Other sizes stay symbolic. */
fp_status fp_specialise(const fp_model *model, const fp_size_options *given, fp_model **specialised,
                        fp_sizes *sizes, fp_error *error);

/* For planning: a clone whose types stay symbolic, and a number for every symbol. One that is not
 * given is FP_ASSUMED_BATCH on the first axis of an input, else FP_ASSUMED_SIZE. Only an input that
 * was declared without a rank or a size takes that from `given`. */
fp_status fp_assume_sizes(const fp_model *model, const fp_size_options *given, fp_model **clone,
                          fp_sizes *sizes, fp_error *error);

#endif
