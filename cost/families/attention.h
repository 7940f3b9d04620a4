/* The sizes of an attention kernel, whichever way its operands hold them. */
#ifndef FP_COST_FAMILIES_ATTENTION_H
#define FP_COST_FAMILIES_ATTENTION_H

#include "cost/view.h"

typedef struct {
    fp_expr queries;    /* over every batch and head */
    fp_expr keys;       /* that one query meets, cached ones included */
    fp_expr widths;     /* of one head's key plus its value */
    int masks;          /* and biases, added to each score */
    fp_expr projection; /* the FLOPs that it spends on making its queries, keys and values */
} fp_attention_work;

fp_attention_work fp_attention_work_of(fp_exprs *x, const fp_node_view *n);

/* The projection, and for each score `per_width` times the widths plus `per_score` and the masks.
 */
fp_expr fp_attention_flops(fp_exprs *x, const fp_attention_work *work, int per_width,
                           int per_score);

/* The cache positions that a decoding kernel reads. */
fp_expr fp_filled_length(fp_exprs *x, const fp_node_view *n);

#endif
