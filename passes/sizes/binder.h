/* What the steps of binding sizes share. */
#ifndef FP_PASSES_SIZES_BINDER_H
#define FP_PASSES_SIZES_BINDER_H

#include "passes/sizes.h"

/* One number that the user gave, for a symbol or for one axis of an input. */
typedef struct {
    fp_expr size;
    uint64_t value;
    const char *name;
    int axis; /* -1 for a symbol */
} fp_equation;

typedef struct {
    fp_model *model;
    const fp_size_options *given;
    fp_sizes *sizes;
    FP_VEC(fp_equation) equations;
    fp_error *error;
} fp_binder;

/* ---- equations.c ----------------------------------------------------------------------------- */

/* NULL when there is none. */
fp_tensor *fp_input_named(const fp_graph *graph, const char *name);
/* Unless `all_known` is NULL, a name that is no symbol clears it and is no error. */
fp_status fp_list_equations(fp_binder *b, bool *all_known);
/* Sets b->sizes->subst to the model's facts and the equations' solution. */
fp_status fp_solve_equations(const fp_binder *b);

/* ---- assume.c -------------------------------------------------------------------------------- */

/* Gives a number to each symbol that has none yet, and says by symbol which those were. */
fp_status fp_assume_the_rest(const fp_binder *b, const bool **assumed_symbols);

/* ---- decoder.c ------------------------------------------------------------------------------- */

/* If the inputs hold a KV cache, binds those of its lengths that are open to one step of decoding:
 * one new token after FP_ASSUMED_SIZE, and their sum as the total. */
void fp_assume_one_new_token(const fp_binder *b);

/* ---- symbols.c ------------------------------------------------------------------------------- */

/* By symbol. Inference leaves behind symbols that it has since explained, and annotations bring
 * their own. NULL when out of memory. */
bool *fp_symbols_in_use(const fp_binder *b);
/* Fills the lists of b->sizes. `assumed` is by symbol, or NULL. */
fp_status fp_list_sizes(const fp_binder *b, const bool *assumed);

#endif
