/* How a norm finds each row's deviation. Its gradient finds it the same way. */
#ifndef FP_FUSION_PATTERNS_NORM_H
#define FP_FUSION_PATTERNS_NORM_H

#include "fusion/patterns/statistic.h"

enum {
    INVERSE = FP_ROOT + 1, /* of the deviation */
    DEVIATION,
    BARE_DEVIATION, /* before an epsilon that comes too late */
    PADDED,         /* the variance and epsilon */
    EPSILON,
    LATE_EPSILON,
    ONE,
    TWO,
    HALF,
    MINUS_HALF,
    SQUARES,
    /* Each table has its own rules for these two. In an RMS norm both are X. */
    SQUARED,
    CENTRED,
    X,
    VARIANCE,
    MEAN = VARIANCE + FP_MEAN_ROLES,
    FP_NORM_ROLES = MEAN + FP_MEAN_ROLES,
};

/* clang-format off */
#define FP_DEVIATION_RULES                                                                         \
    FP_RULE(INVERSE, RSQRT, PADDED),                                                               \
    FP_RULE(INVERSE, RECIP, DEVIATION),                                                            \
    FP_RULE(INVERSE, DIV, ONE, DEVIATION),                                                         \
    FP_RULE(INVERSE, POW, PADDED, MINUS_HALF),                                                     \
    FP_RULE(DEVIATION, SQRT, PADDED),                                                              \
    FP_RULE(DEVIATION, POW, PADDED, HALF),                                                         \
    FP_RULE(DEVIATION, ADD, BARE_DEVIATION, LATE_EPSILON),                                         \
    FP_RULE(BARE_DEVIATION, SQRT, PADDED),                                                         \
    FP_RULE(PADDED, ADD, VARIANCE, EPSILON),                                                       \
    FP_ALIAS(PADDED, VARIANCE),                                                                    \
    FP_MEAN(VARIANCE, SQUARES),                                                                    \
    FP_RULE(SQUARES, POW, SQUARED, TWO),                                                           \
    FP_RULE(SQUARES, MUL, SQUARED, SQUARED),                                                       \
    FP_RULE(SQUARES, SQR, SQUARED),                                                                \
    FP_RULE(SQUARES, POWI, SQUARED),                                                               \
    FP_EXACTLY(ONE, 1),                                                                            \
    FP_EXACTLY(TWO, 2),                                                                            \
    FP_EXACTLY(HALF, 0.5),                                                                         \
    FP_EXACTLY(MINUS_HALF, -0.5)
/* clang-format on */

/* Checks what those rules matched. It sets the axes of `rows`, or checks them if they are set. */
fp_refusal fp_read_norm(fp_match *m, fp_rows *rows, fp_norm_params *params);

#endif
