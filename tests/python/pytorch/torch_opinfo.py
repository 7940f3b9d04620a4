"""Turns PyTorch's own OpInfo samples into programs, with elementwise ops around each operator."""

import functools
import os
import random
import warnings
from dataclasses import dataclass

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

# Between them they reach every operator that the backend lowers or expands, and a few whose strides
# are traced wrongly. All of an OpInfo's variants are taken.
_PLAIN = """
    __radd__ __rdiv__ __rmul__ __rpow__ __rsub__ _softmax_backward_data abs add addcdiv addcmul
    addmm amax amin arange bfloat16 bitwise_and bitwise_not bitwise_or bmm bool broadcast_to byte
    cat ceil cfloat chunk clamp clamp_max clamp_min clone constant_pad_nd contiguous copysign cos
    div double eq erf exp expand flatten float floor floor_divide fmod full full_like gather ge gt
    half index_copy index_put index_select int isinf isnan le lerp log log_softmax logical_and
    logical_not logical_or logical_xor long lt masked_fill matmul maximum mean minimum mm mul
    native_dropout_backward native_layer_norm ne neg new_full new_ones new_zeros ones ones_like
    permute pow reciprocal remainder repeat reshape roll round rsqrt rsub scalar_tensor select
    sigmoid sin slice softmax split split_with_sizes sqrt square squeeze stack std sub sum t tanh to
    torch.ops.aten._safe_softmax.default transpose tril triu unbind unsqueeze var var_mean view
    view_as_complex view_as_real where zeros zeros_like
"""
_FUNCTIONAL = """
    avg_pool2d batch_norm conv1d conv2d conv3d conv_transpose1d conv_transpose2d cross_entropy
    dropout elu embedding gelu group_norm hardsigmoid hardswish hardtanh layer_norm leaky_relu
    linear max_pool2d mish nll_loss relu relu6 rms_norm scaled_dot_product_attention selu silu
    softplus threshold
"""
NAMES = [*_PLAIN.split(), *(f"nn.functional.{name}" for name in _FUNCTIONAL.split())]
DTYPES = [
    *(torch.float32, torch.int64, torch.int32, torch.bool),  # Those of kernels.
    *(torch.float64, torch.float16, torch.bfloat16, torch.int16, torch.int8, torch.uint8),
    *(torch.uint16, torch.uint32, torch.uint64, torch.complex32, torch.complex64, torch.complex128),
    *(torch.float8_e4m3fn, torch.float8_e5m2),
]
_SPECIAL = [0.0, -0.0, 1.0, -1.0, 3.0, -3.0, 20.0, -95.0, 1e-40, 1e-20, 1e19, -3e38]


@functools.cache
def opinfos(name):
    from torch.testing._internal.common_methods_invocations import op_db

    return [info for info in op_db if info.name == name and "triton" not in info.variant_test_name]


def _unchanged(value):
    """An elementwise op that a kernel can take."""
    if not isinstance(value, torch.Tensor) or value.dtype not in DTYPES[:10]:
        return value
    return value & value if value.dtype == torch.bool else value * 1


@dataclass
class Case:
    """One call of an operator. It is a function of the tensors among its arguments."""

    operator: object
    leaves: list
    structure: object

    @property
    def tensors(self):
        return [each for each in self.leaves if isinstance(each, torch.Tensor)]

    def __call__(self, tensors):
        remaining = iter(tensors)
        leaves = [
            _unchanged(next(remaining)) if isinstance(each, torch.Tensor) else each
            for each in self.leaves
        ]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return [_unchanged(each) for each in pytree.tree_leaves(self.operator(*args, **kwargs))]

    def __str__(self):
        def brief(each):
            if not isinstance(each, torch.Tensor):
                return each
            return f"{each.dtype}{list(each.shape)} strides {each.stride()}"

        return str(pytree.tree_unflatten(list(map(brief, self.leaves)), self.structure))

    def varied(self, change):
        leaves = [change(x) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        return Case(self.operator, leaves, self.structure)


def _in_another_order(rng, tensor):
    order = rng.sample(range(tensor.dim()), tensor.dim())
    if tensor.dim() == 4 and rng.random() < 0.5:
        order = [0, 2, 3, 1]
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)


def _with_special_values(tensor):
    if tensor.dtype != torch.float32:
        return tensor
    special = torch.tensor([*_SPECIAL, torch.nan, torch.inf, -torch.inf])
    return special[torch.randint(len(special), (64, *tensor.shape))]


def _with_numbers(case):
    """Puts a number in the place of each tensor but the first."""
    first = case.tensors[0]
    return case.varied(lambda x: x if x is first or not x.numel() else x.flatten()[0].item())


def _may_overflow(case):
    """A GPU's kernel sums a broadcast's gradient in its own order, which decides that."""
    is_broadcast = len({each.shape for each in case.tensors}) > 1
    return is_broadcast and "FUSEPLAN_TEST_DEVICE" in os.environ


def _is_elementwise(info):
    return type(info).__name__ in {"UnaryUfuncInfo", "BinaryUfuncInfo"} or info.name == "clamp"


def _operator_of(info):
    """Some are wrapped so as to set the seed, which Dynamo cannot trace."""
    name = info.name.removeprefix("nn.functional.")
    is_wrapped = name in {"dropout", "scaled_dot_product_attention"}
    return getattr(torch.nn.functional, name) if is_wrapped else info.op


def _runs(case):
    try:
        case([each.clone() for each in case.tensors])
    except Exception:  # noqa: BLE001 - a variation need not suit the operator.
        return False
    return True


def cases_of(name, dtype):
    """Every sample as it is, again in other layouts, and elementwise ones on special values."""
    rng, cases = random.Random(name), []
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        for info in opinfos(name):
            for sample in (
                info.sample_inputs("cpu", dtype) if info.supports_dtype(dtype, "cpu") else ()
            ):
                given = (sample.input, *sample.args), sample.kwargs
                case = Case(_operator_of(info), *pytree.tree_flatten(given))
                cases.append(case)
                if dtype == torch.float32 and any(each.dim() > 1 for each in case.tensors):
                    cases.append(case.varied(functools.partial(_in_another_order, rng)))
                if _is_elementwise(info):
                    own = [case, _with_numbers(case)] if len(case.tensors) > 1 else [case]
                    cases += own[1:]
                    if dtype == torch.float32:
                        cases += [
                            c.varied(_with_special_values) for c in own if not _may_overflow(c)
                        ]
        return list(filter(_runs, cases))


def is_differentiable(name, dtype):
    return any(
        info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
        for info in opinfos(name)
    )


class OperatorsSeen(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        self.seen |= {operator, operator.overloadpacket}
        return operator(*args, **(kwargs or {}))
