"""Every private name of PyTorch's that the backend uses, so that a new release breaks one file.

ATen's operators are apart: traced graphs hold them, whatever their names.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx
from torch.autograd import forward_ad

from fuseplan._errors import DependencyError

OLDEST_PYTORCH = (2, 6)

if tuple(int(part) for part in torch.__version__.split(".")[:2]) < OLDEST_PYTORCH:
    raise DependencyError(
        f"fuseplan needs PyTorch {OLDEST_PYTORCH[0]}.{OLDEST_PYTORCH[1]} or newer, and this is "
        f"{torch.__version__}; run `pip install --upgrade torch`",
        name="torch",
    )

try:
    from torch._C import DispatchKey
    from torch._C import _DisableAutocast as no_autocast
    from torch._C import _dispatch_keys as dispatch_keys
    from torch._C import _is_alias_of as is_alias_of  # type: ignore[attr-defined]
    from torch._C._dynamo.guards import TensorGuards
    from torch._C._dynamo.guards import (  # type: ignore[attr-defined]
        _empty_strided_cpu as empty_strided_cpu,
    )
    from torch._C._dynamo.guards import (  # type: ignore[attr-defined]
        _empty_strided_cuda as empty_strided_cuda,
    )
    from torch._dispatch.python import enable_python_dispatcher, no_python_dispatcher
    from torch._dynamo import config as dynamo_config
    from torch._dynamo.backends.common import aot_autograd
    from torch._dynamo.callback import callback_handler
    from torch._dynamo.exc import RestartAnalysis
    from torch._dynamo.guards import GuardBuilder, install_guard, match_on_id_for_tensor
    from torch._dynamo.guards import _get_closure_vars as guard_names
    from torch._dynamo.source import GlobalStateSource, is_constant_source
    from torch._functorch import compile_utils, partitioners
    from torch._functorch import config as functorch_config
    from torch._functorch._aot_autograd.utils import make_boxed_func
    from torch._functorch.partitioners import must_recompute
    from torch._guards import Guard, Source, TracingContext, detect_fake_mode
    from torch._ops import OpOverload
    from torch._prims_common import suggest_memory_format
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import statically_known_true
    from torch.utils import _pytree as pytree
    from torch.utils._python_dispatch import _disable_current_modes as no_modes
    from torch.utils._python_dispatch import is_traceable_wrapper_subclass
    from torch.utils._sympy import functions as size_functions
except ImportError as error:
    raise DependencyError(
        f"fuseplan does not know PyTorch {torch.__version__} ({error}); upgrade fuseplan, or "
        "install an older PyTorch",
        name="torch",
    ) from error

__all__ = [
    "DispatchKey",
    "GlobalStateSource",
    "Guard",
    "GuardBuilder",
    "OpOverload",
    "RestartAnalysis",
    "Source",
    "TensorGuards",
    "TracingContext",
    "aot_autograd",
    "callback_handler",
    "detect_fake_mode",
    "dispatch_keys",
    "dynamo_config",
    "empty_strided_cpu",
    "empty_strided_cuda",
    "enable_python_dispatcher",
    "functorch_config",
    "guard_names",
    "install_guard",
    "is_alias_of",
    "is_constant_source",
    "is_traceable_wrapper_subclass",
    "make_boxed_func",
    "make_fx",
    "match_on_id_for_tensor",
    "must_recompute",
    "no_autocast",
    "no_modes",
    "no_python_dispatcher",
    "pytree",
    "size_functions",
    "statically_known_true",
    "suggest_memory_format",
]

NATIVE_LIBRARY = torch._C.__file__


def schema_of(op: OpOverload) -> torch.FunctionSchema:
    """Return an operator's signature."""
    return op._schema


def is_zero_tensor(tensor: torch.Tensor) -> bool:
    """Say whether a tensor stands for zeros, and has no memory."""
    return tensor._is_zerotensor()


def raw_stream_getter() -> Callable[[int], int]:
    """Return what gives a GPU's current stream. Only a PyTorch for CUDA has it."""
    return torch._C._cuda_getCurrentRawStream


def cudnn_flags() -> tuple[object, ...]:
    """Return the settings that choose a convolution's kernel, and that Dynamo does not guard."""
    precision = getattr(torch._C, "_get_fp32_precision_getter", None)
    uses_tf32 = precision("cuda", "conv") if precision else torch._C._get_cudnn_allow_tf32()
    return uses_tf32, torch._C._get_cudnn_enabled(), torch._C._get_cudnn_deterministic()


def stop_allocating_to(device: int, pool: Any) -> None:
    """Tell CUDA's allocator that a capture into that pool has ended, unless it knows."""
    names = "_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"
    with contextlib.suppress(RuntimeError):
        next(getattr(torch._C, name) for name in names if hasattr(torch._C, name))(device, pool)


def copy_each(targets: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
    """Copy many tensors in few launches."""
    if targets:
        torch._foreach_copy_(targets, sources)


def is_in_forward_mode() -> bool:
    """Say whether forward-mode differentiation is at work."""
    return forward_ad._current_level >= 0


def uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    """Return the module that `torch.compile` was given, or this one."""
    return getattr(module, "_orig_mod", module)


def sources_of_attributes(module: fx.GraphModule) -> dict[str, Source]:
    """Return where Dynamo found each attribute of its graph."""
    return getattr(module, "_param_name_to_source", None) or {}


def mark_boxed(function: Any) -> None:
    """Have AOTAutograd pass a function its inputs as one list."""
    function._boxed_call = True


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def tracing_with(must_run: Callable[[fx.Node], bool], *, takes_gradients: bool) -> Iterator[None]:
    """Have AOTAutograd keep the nodes that must run, though nothing reads them."""
    # This pass refuses a random op in a checkpoint, even where no gradient is taken.
    name = "remat_using_tags_for_fwd_loss_bwd_graph"
    changes = {name: False} if hasattr(functorch_config, name) and not takes_gradients else {}
    is_impure = fx.Node.is_impure

    def is_kept(node: fx.Node, *args: Any, **kwargs: Any) -> bool:
        return must_run(node) or is_impure(node, *args, **kwargs)

    with functorch_config.patch(changes), _replaced(fx.Node, "is_impure", is_kept):
        yield


@contextlib.contextmanager
def partitioner_with(
    unmerged: list[fx.Node],
    save: Callable[[fx.Graph, set[fx.Node], list[fx.Node]], list[fx.Node]],
    reorder: Callable[[fx.GraphModule], fx.GraphModule] | None,
) -> Iterator[Callable[..., Any]]:
    """Give PyTorch's partitioner, with three changes.

    It merges no equal calls of the operators of `unmerged`. `save` takes the joint graph, its
    forward nodes and those chosen to be saved, and has the last word. `reorder`, if there is one,
    orders the backward pass.
    """
    choose = partitioners.choose_saved_values_set
    own_order = partitioners.reordering_to_mimic_autograd_engine
    operators = [*compile_utils.rand_ops, *map(compile_utils.get_aten_target, unmerged)]

    def choose_saved(graph: fx.Graph, info: Any, *args: Any, **kwargs: Any) -> list[fx.Node]:
        return save(graph, set(info.required_fw_nodes), choose(graph, info, *args, **kwargs))

    with (
        _replaced(compile_utils, "rand_ops", operators),
        _replaced(partitioners, "choose_saved_values_set", choose_saved),
        _replaced(partitioners, "reordering_to_mimic_autograd_engine", reorder or own_order),
    ):
        yield partitioners.min_cut_rematerialization_partition
