"""The operators that are known only to queue work on a GPU: they never wait for it."""

import operator

import torch
from torch import fx

from fuseplan._torch.nodes import PLAIN_VIEWS, arguments, aten, fake, is_builtin, packet
from fuseplan._torch.operators import rule_of

# Besides pointwise operators and those that the IR has, there are these.
_OTHERS = """
    _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _fused_rms_norm _fused_rms_norm_backward
    _native_batch_norm_legit_functional _safe_softmax _scaled_dot_product_cudnn_attention_backward
    _scaled_dot_product_efficient_attention_backward all any argmax argmin avg_pool2d_backward
    baddbmm convolution_backward cumsum embedding_dense_backward empty empty_like empty_strided flip
    full_like hardsigmoid_backward hardswish_backward hardtanh_backward lift_fresh_copy
    max_pool2d_with_indices_backward native_batch_norm_backward native_dropout
    native_dropout_backward native_group_norm_backward native_layer_norm_backward new_ones new_zeros
    index_add index_copy
    nll_loss_backward ones ones_like rand rand_like randn randn_like roll select select_backward
    slice_backward slice_scatter select_scatter split split_with_sizes stack unbind zeros zeros_like
"""
_KNOWN = {getattr(aten, name, None) for name in _OTHERS.split()} - {None}


def only_queues(node: fx.Node) -> bool:
    """Say whether the node is one. None of them asserts on the device when it is given zeros."""
    if node.op != "call_function" or node.target is operator.getitem or node.target in PLAIN_VIEWS:
        return True
    # The second reads its value on the host.
    if (
        not is_builtin(node)
        or node.target is aten.masked_fill.Tensor
        or node.kwargs.get("generator")
    ):
        return False
    if packet(node) in {aten.index, aten.index_put}:  # A mask has to be counted, and sums sorted.
        dtypes = {fake(each).dtype for each in arguments(node).indices if each}
        return dtypes <= {torch.int64, torch.int32} and not getattr(
            arguments(node), "accumulate", False
        )
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or rule_of(node) is not None or packet(node) in _KNOWN
