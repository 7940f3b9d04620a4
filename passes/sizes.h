/* Binds a model's symbolic sizes to the numbers that the user gives.
 *
 * Needs an inferred model, which it does not change. */
#ifndef FP_PASSES_SIZES_H
#define FP_PASSES_SIZES_H

#include "ir/model.h"

enum { FP_ASSUMED_BATCH = 1, FP_ASSUMED_SIZE = 128 };

typedef struct {
    const char *name; /* the symbol as the model spells it */
    uint64_t value;
    bool assumed;
} fp_bound_dim;

/* The lists are in the model's order, and leave out symbols that no size uses. */
typedef struct {
    fp_subst subst; /* the model's facts, and the numbers */
    FP_VEC(fp_bound_dim) dims;
    fp_id_vec open; /* the symbols that sizes are still written in */
} fp_sizes;

/* Both calls fail with FP_ERR_ARGUMENT on a name that the model lacks, and on numbers that
 * contradict each other, a declared type or the model's facts. They make a fork, which the caller
 * releases, also after a failure; `sizes` lives in its arena, and stays valid in forks of it. */

/* For counting: the given sizes become facts, and the fork is inferred again so that its types know
 * as much as they can. Other sizes stay symbolic. */
fp_status fp_specialise(const fp_model *model, const fp_size_options *given, fp_model **fork,
                        fp_sizes *sizes, fp_error *error);

/* For planning: types stay symbolic, and every symbol gets a number. One that is not given is
 * FP_ASSUMED_BATCH on the first axis of an input, else the number that it is broadcast with, else
 * FP_ASSUMED_SIZE; but a decoder gets one new token. An input that was declared without a rank
 * takes that from `given`, with new symbols for its sizes. */
fp_status fp_assume_sizes(const fp_model *model, const fp_size_options *given, fp_model **fork,
                          fp_sizes *sizes, fp_error *error);

#endif
