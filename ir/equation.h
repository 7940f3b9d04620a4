/* The terms of an Einsum's equation. */
#ifndef FP_IR_EQUATION_H
#define FP_IR_EQUATION_H

#include "ir/type.h"

enum { FP_LABEL_COUNT = 128, FP_NO_ELLIPSIS = -1 };

typedef struct {
    unsigned char labels[FP_MAX_RANK];
    int count;
    int ellipsis; /* how many labels come before it */
} fp_einsum_term;

/* Reads up to the next comma, arrow or end. NULL when the term is not valid. */
const char *fp_read_einsum_term(const char *at, fp_einsum_term *read);

#endif
