/* One number for each row, such as its sum, in the shape that broadcasts back over the row. */
#ifndef FP_FUSION_PATTERNS_STATISTIC_H
#define FP_FUSION_PATTERNS_STATISTIC_H

#include "fusion/guard.h"

/* A statistic takes up several roles in a row. These count from its own. */
enum {
    FP_REDUCED = 1, /* before any reshape that restores the reduced axes */
    FP_STATISTIC_ROLES,
    FP_SUM = FP_STATISTIC_ROLES, /* of a mean that is a sum and a division */
    FP_DIVISOR = FP_SUM + FP_STATISTIC_ROLES,
    FP_MEAN_ROLES,
};

/* clang-format off */
#define FP_STATISTIC(role, reduction, operand)                                                     \
    FP_ALIAS(role, role + FP_REDUCED),                                                             \
    FP_RULE(role, RESHAPE, role + FP_REDUCED),                                                     \
    FP_RULE(role + FP_REDUCED, reduction, operand)

#define FP_MEAN(role, operand)                                                                     \
    FP_STATISTIC(role, REDUCE_MEAN, operand),                                                      \
    FP_RULE(role + FP_REDUCED, DIV, role + FP_SUM, role + FP_DIVISOR),                             \
    FP_RULE(role + FP_REDUCED, MUL, role + FP_SUM, role + FP_DIVISOR),                             \
    FP_STATISTIC(role + FP_SUM, REDUCE_SUM, operand)
/* clang-format on */

/* What the statistics of one match must agree on. */
typedef struct {
    const fp_type *whole; /* the tensor that the rows are of */
    fp_axes axes;         /* 0 until the first statistic is checked */
} fp_rows;

/* That the statistic of `role` reduces these rows and keeps their axes (L12, L13). A role that this
 * spelling lacks passes. */
fp_refusal fp_check_statistic(fp_match *m, int role, fp_rows *rows);

/* That `tensor` is the length of a row, or its inverse. */
fp_refusal fp_check_row_length(fp_match *m, uint32_t tensor, const fp_rows *rows, bool inverse);

/* The first of the rows' axes, if they are the last ones; else -1. */
int fp_trailing_axis(const fp_rows *rows);

/* The params of a softmax over these rows. */
fp_refusal fp_read_softmax_axis(const fp_rows *rows, uint32_t statistic, fp_softmax_params *params);

#endif
