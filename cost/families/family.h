/* The `kernel` convention. Each op kind belongs to the family that ir/ops.def names, and a family
 * is one pure function that serves symbolic and concrete shapes alike. */
#ifndef FP_COST_FAMILIES_FAMILY_H
#define FP_COST_FAMILIES_FAMILY_H

#include "cost/traffic.h"
#include "cost/view.h"

/* A cheap operation is one FLOP, and a multiply-add two. */
enum { FP_TRANSCENDENTAL_FLOPS = 10 };

enum {
    FP_LAUNCH_NS = 50,
    FP_CONTRACTION_LAUNCH_NS = 100,
    FP_ATTENTION_LAUNCH_NS = 200,
};

typedef fp_formula fp_family(fp_exprs *x, const fp_node_view *n);

/* The formula of the kind's family. A count is FP_UNKNOWN where a shape that it needs is. */
fp_family fp_default_formula;
const char *fp_family_name(fp_op op);

/* A kernel that does `flops`, and moves its operands and results once. */
static inline fp_formula fp_kernel_formula(fp_exprs *x, const fp_node_view *n, fp_expr flops,
                                           uint32_t overhead_ns)
{
    return (fp_formula){flops, fp_traffic(x, n), overhead_ns};
}

/* The FLOPs that `count` gives the elementwise op `activation` on the kernel's result; none for
 * FP_OP_OPAQUE. */
fp_expr fp_activation_flops(fp_exprs *x, const fp_node_view *n, fp_op activation, fp_family *count);

/* elementwise.c */
fp_family fp_family_elementwise_unary, fp_family_elementwise_unary_transcendental,
    fp_family_elementwise_binary, fp_family_comparison, fp_family_where, fp_family_masked_fill,
    fp_family_scalar_op, fp_family_cast, fp_family_random, fp_family_dropout;

/* reduction.c */
fp_family fp_family_reduction, fp_family_reduce_to, fp_family_reduce_max_to_backward,
    fp_family_argindex, fp_family_softmax_last_dim, fp_family_norm_last_dim, fp_family_rope,
    fp_family_fused_softmax_cross_entropy;

/* movement.c */
fp_family fp_family_view, fp_family_concat, fp_family_shape_op, fp_family_indexing,
    fp_family_resize, fp_family_non_zero, fp_family_sequence;

/* contraction.c */
fp_family fp_family_matmul, fp_family_fused_linear, fp_family_qmatmul, fp_family_nf4_matmul,
    fp_family_scaled_matmul, fp_family_qlinear_conv, fp_family_conv2d, fp_family_conv_transpose2d,
    fp_family_causal_conv1d, fp_family_rnn, fp_family_einsum, fp_family_selective_scan,
    fp_family_ssd_chunk_scan;

/* attention.c */
fp_family fp_family_flash_attn, fp_family_flash_decoding_cuda, fp_family_paged_attn;

/* composite.c */
fp_family fp_family_composite;

#endif
