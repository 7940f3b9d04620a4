/* The `fix` functions of operators.def. */
#ifndef FP_FORMATS_ONNX_FIXES_H
#define FP_FORMATS_ONNX_FIXES_H

#include "formats/onnx/reader.h"

/* fix_features.c */
fp_status fp_onnx_fix_string_normalizer(onnx_node *node);
fp_status fp_onnx_fix_tf_idf(onnx_node *node);
fp_status fp_onnx_fix_label_encoder(onnx_node *node);
fp_status fp_onnx_fix_one_hot_encoder(onnx_node *node);
fp_status fp_onnx_fix_regressor(onnx_node *node);
fp_status fp_onnx_fix_tree_ensemble(onnx_node *node);
fp_status fp_onnx_fix_classifier(onnx_node *node);
fp_status fp_onnx_fix_linear_classifier(onnx_node *node);
fp_status fp_onnx_fix_svm_classifier(onnx_node *node);

/* fix_operands.c */
fp_status fp_onnx_fix_axes_attribute(onnx_node *node);
fp_status fp_onnx_fix_split_attribute(onnx_node *node);
fp_status fp_onnx_fix_k_attribute(onnx_node *node);
fp_status fp_onnx_fix_dropout_attribute(onnx_node *node);
fp_status fp_onnx_fix_clip_attributes(onnx_node *node);
fp_status fp_onnx_fix_pad_attributes(onnx_node *node);
fp_status fp_onnx_fix_slice_attributes(onnx_node *node);
fp_status fp_onnx_fix_dft_attribute(onnx_node *node);
fp_status fp_onnx_fix_upsample(onnx_node *node);
fp_status fp_onnx_fix_upsample_attribute(onnx_node *node);
fp_status fp_onnx_fix_whole_scales(onnx_node *node);
fp_status fp_onnx_fix_positions_first(onnx_node *node);
fp_status fp_onnx_fix_loop(onnx_node *node);
fp_status fp_onnx_fix_constant(onnx_node *node);
fp_status fp_onnx_fix_fill_value(onnx_node *node);

/* fix_params.c */
fp_status fp_onnx_fix_dtype_f32(onnx_node *node);
fp_status fp_onnx_fix_stash_f32(onnx_node *node);
fp_status fp_onnx_fix_skip_norm(onnx_node *node);
fp_status fp_onnx_fix_leaky_relu(onnx_node *node);
fp_status fp_onnx_fix_quick_gelu(onnx_node *node);
fp_status fp_onnx_fix_attention(onnx_node *node);
fp_status fp_onnx_fix_causal(onnx_node *node);
fp_status fp_onnx_fix_flattening(onnx_node *node);
fp_status fp_onnx_fix_training_by_outputs(onnx_node *node);
fp_status fp_onnx_fix_batched_scan(onnx_node *node);
fp_status fp_onnx_fix_gelu(onnx_node *node);
fp_status fp_onnx_fix_trilu(onnx_node *node);
fp_status fp_onnx_fix_swiglu(onnx_node *node);
fp_status fp_onnx_fix_onesided(onnx_node *node);
fp_status fp_onnx_fix_channels_first(onnx_node *node);
fp_status fp_onnx_fix_optional(onnx_node *node);
fp_status fp_onnx_fix_range(onnx_node *node);
fp_status fp_onnx_fix_dropout_seed(onnx_node *node);
fp_status fp_onnx_fix_quantized_matmul(onnx_node *node);
fp_status fp_onnx_fix_causal_conv(onnx_node *node);
fp_status fp_onnx_fix_dilated_conv(onnx_node *node);
fp_status fp_onnx_fix_grouped_matmul(onnx_node *node);
fp_status fp_onnx_fix_gemm(onnx_node *node);
fp_status fp_onnx_fix_fused_conv(onnx_node *node);
fp_status fp_onnx_fix_fused_gemm(onnx_node *node);

#endif
