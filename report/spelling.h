/* Prints each expression once, however many nodes share it. */
#ifndef FP_REPORT_SPELLING_H
#define FP_REPORT_SPELLING_H

#include "ir/expr.h"

/* Start from (fp_speller){exprs, arena}. */
typedef struct {
    const fp_exprs *exprs;
    fp_arena *arena;
    fp_pool seen;
    FP_VEC(const char *) spellings;
} fp_speller;

/* A Python expression that lives in the arena; NULL for one that is not known. */
const char *fp_spell(fp_speller *speller, fp_expr e);

#endif
