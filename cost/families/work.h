/* The arithmetic at the core of products and windows, on which both conventions agree. */
#ifndef FP_COST_FAMILIES_WORK_H
#define FP_COST_FAMILIES_WORK_H

#include "cost/view.h"

/* The right operand of a product, or a convolution's filters. */
const fp_type *fp_second_factor(const fp_node_view *n);
/* Of plain and quantised products. */
fp_expr fp_matmul_flops(fp_exprs *x, const fp_node_view *n);
/* The n k weights of a quantised product, however they are packed. */
fp_expr fp_quantised_weights(fp_exprs *x, const fp_node_view *n);
/* Of plain, transposed and causal convolutions (L30). */
fp_expr fp_conv_flops(fp_exprs *x, const fp_node_view *n);
fp_expr fp_pool_flops(fp_exprs *x, const fp_node_view *n);
fp_expr fp_rnn_flops(fp_exprs *x, const fp_node_view *n);
fp_expr fp_einsum_flops(fp_exprs *x, const fp_node_view *n);

#endif
